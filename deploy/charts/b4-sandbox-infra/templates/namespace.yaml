{{- if eq .Values.namespace.name .Release.Namespace }}
{{- fail "namespace.name is the release's own namespace. Whoever may create Pods in a namespace can read its Secrets, so give sandboxes another." }}
{{- end }}
{{- if .Values.namespace.create }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote .Values.namespace.name }}
  labels:
    {{- range list "enforce" "warn" "audit" }}
    pod-security.kubernetes.io/{{ . }}: {{ quote $.Values.namespace.podSecurity }}
    {{- end }}
  annotations:
    # Deleting the namespace would delete every thread's files.
    helm.sh/resource-policy: keep
{{- end }}
