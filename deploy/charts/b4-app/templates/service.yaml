apiVersion: v1
kind: Service
metadata:
  {{- include "b4.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ quote .Values.service.type }}
  selector: {{ include "b4.selector" . }}
  ports:
    - {name: http, port: {{ int .Values.service.port }}, targetPort: http}
