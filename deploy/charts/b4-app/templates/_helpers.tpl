{{- define "b4.selector" -}}
{{- toJson (dict "app.kubernetes.io/name" .Chart.Name "app.kubernetes.io/instance" .Release.Name) }}
{{- end }}

{{- define "b4.metadata" -}}
name: {{ quote .Release.Name }}
namespace: {{ quote .Release.Namespace }}
labels: {{ include "b4.selector" . }}
{{- end }}

{{- define "b4.account" -}}
{{- .Values.serviceAccount.name | default (ternary .Release.Name "default" .Values.serviceAccount.create) | quote }}
{{- end }}

{{- define "b4.image" -}}
{{- $repository := required "image.repository is required: the image built from the server bundle." .repository }}
{{- if .digest }}
{{- printf "%s@%s" $repository .digest | quote }}
{{- else }}
{{- printf "%s:%s" $repository (required "image.tag or image.digest is required." .tag) | quote }}
{{- end }}
{{- end }}

{{- define "b4.database" -}}
{name: B4_DATABASE_URL, valueFrom: {secretKeyRef: {name: {{ quote .secretName }}, key: {{ quote .key }}}}}
{{- end }}
