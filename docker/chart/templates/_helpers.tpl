{{/* The name of each object. A release's name has at most 53 characters, so this fits in a label. */}}
{{- define "laketail.name" -}}
{{ .Release.Name }}{{ if not (contains "laketail" .Release.Name) }}-laketail{{ end }}
{{- end }}

{{- define "laketail.selector" -}}
app.kubernetes.io/name: laketail
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "laketail.labels" -}}
{{ include "laketail.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "laketail.metadata" -}}
name: {{ include "laketail.name" . }}
namespace: {{ quote .Release.Namespace }}
labels: {{- include "laketail.labels" . | nindent 2 }}
{{- end }}

{{/* The metadata of an object that Prometheus selects by its labels. */}}
{{- define "laketail.monitoringMetadata" -}}
{{ merge (include "laketail.metadata" . | fromYaml) (dict "labels" (.Values.monitoring.labels | default dict)) | toYaml }}
{{- end }}

{{/* --memory. The last quarter of the limit is for what lies outside its shares, and for the files' cache. */}}
{{- define "laketail.memory" -}}
{{- $limit := .Values.resources.limits.memory }}
{{- $mebibytes := mul (regexFind "[0-9]+" $limit) (hasSuffix "Gi" $limit | ternary 1024 1) }}
{{- if lt $mebibytes 86 }}
{{- fail "resources.limits.memory must be at least 86Mi, since laketail needs 64MiB and gets three quarters of it" }}
{{- end }}
{{- div (mul $mebibytes 3) 4 }}MiB
{{- end }}
