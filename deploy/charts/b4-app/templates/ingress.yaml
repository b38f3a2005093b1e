{{- if .Values.ingress.enabled }}
{{- $host := required "ingress.host is required with ingress.enabled." .Values.ingress.host | quote }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "b4.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecretName }}
  tls:
    - {secretName: {{ quote . }}, hosts: [{{ $host }}]}
  {{- end }}
  rules:
    - host: {{ $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ quote .Release.Name }}, port: {name: http}}
{{- end }}
