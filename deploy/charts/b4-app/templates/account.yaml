{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "b4.account" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "b4.selector" . }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- end }}
