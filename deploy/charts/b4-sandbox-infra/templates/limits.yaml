{{- if .Values.resourceQuota.enabled }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: b4-sandboxes
  namespace: {{ quote .Values.namespace.name }}
spec:
  hard: {{ toJson .Values.resourceQuota.hard }}
{{- end }}
{{- if .Values.limitRange.enabled }}
---
apiVersion: v1
kind: LimitRange
metadata:
  name: b4-sandboxes
  namespace: {{ quote .Values.namespace.name }}
spec:
  limits:
    - type: Container
      default: {{ toJson .Values.limitRange.default }}
      defaultRequest: {{ toJson .Values.limitRange.defaultRequest }}
{{- end }}
