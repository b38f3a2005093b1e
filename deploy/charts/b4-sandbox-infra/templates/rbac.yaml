apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: b4-orchestrator
  namespace: {{ quote .Values.namespace.name }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, get, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: b4-orchestrator
  namespace: {{ quote .Values.namespace.name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: b4-orchestrator}
subjects:
  {{- range .Values.orchestrator.subjects }}
  - kind: ServiceAccount
    name: {{ quote .name }}
    namespace: {{ .namespace | default $.Release.Namespace | quote }}
  {{- end }}
