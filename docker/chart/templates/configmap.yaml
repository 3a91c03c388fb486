apiVersion: v1
kind: ConfigMap
metadata: {{- include "laketail.metadata" . | nindent 2 }}
data: {{- dict "laketail.toml" .Values.config | toYaml | nindent 2 }}
