{{- if and .Values.secret.existing .Values.secret.files }}
{{- fail "give secret.existing or secret.files, not both" }}
{{- end }}
{{- /* It is made even when empty, so that the first secret does not change the pods. */}}
{{- if not .Values.secret.existing }}
apiVersion: v1
kind: Secret
metadata: {{- include "laketail.metadata" . | nindent 2 }}
{{- with .Values.secret.files }}
data:
  {{- range $key, $value := . }}
  {{ quote $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
{{- end }}
