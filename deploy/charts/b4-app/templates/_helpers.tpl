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

{{- /* Not empty if the values name a gate, or say that none is wanted. `env` wins over `secrets`, as in the Pod. */}}
{{- define "b4.gate" -}}
{{- $variables := mergeOverwrite (dict) .Values.secrets .Values.env }}
{{- if or .Values.gate (trim (get $variables "B4_API_KEY")) (eq (get $variables "B4_ALLOW_OPEN") "true") }}yes{{ end }}
{{- end }}
