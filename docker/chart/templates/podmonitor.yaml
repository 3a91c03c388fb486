{{- if .Values.monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "laketail.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "laketail.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
