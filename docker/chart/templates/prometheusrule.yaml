{{- if .Values.monitoring.alerts }}
{{- $rules := .Files.Get "alerts.yaml" | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "laketail.monitoringMetadata" . | nindent 2 }}
spec:
  groups: {{- required "the chart's alerts.yaml must be a link to ../monitoring/alerts.yaml, or a copy of it" $rules.groups | toYaml | nindent 4 }}
{{- end }}
