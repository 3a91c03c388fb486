{{- if and .Values.serviceAccount.existing .Values.serviceAccount.annotations }}
{{- fail "give serviceAccount.existing or serviceAccount.annotations, not both" }}
{{- end }}
{{- if not .Values.serviceAccount.existing }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "laketail.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
