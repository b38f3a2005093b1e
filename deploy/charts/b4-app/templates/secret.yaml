{{- with .Values.secrets }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ printf "%s-env" $.Release.Name | quote }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{ include "b4.selector" $ }}
data:
  {{- range $name, $value := . }}
  {{ quote $name }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
