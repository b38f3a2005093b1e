{{- if .Values.reaper.enabled }}
{{- /* It runs in the release's namespace, where the sandboxes' quota and network policies cannot stop it. */}}
{{- $name := printf "%s-reaper" .Release.Name }}
{{- if gt (len $name) 52 }}
{{- $name = printf "%s-%s-reaper" (trunc 36 .Release.Name | trimSuffix ".") (sha256sum .Release.Name | trunc 8) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $name }}
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: b4-reaper
  namespace: {{ quote .Values.namespace.name }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: b4-reaper
  namespace: {{ quote .Values.namespace.name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: b4-reaper}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ quote $name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  schedule: {{ quote .Values.reaper.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 900
      template:
        spec:
          serviceAccountName: {{ quote $name }}
          restartPolicy: Never
          imagePullSecrets: {{ toJson .Values.reaper.imagePullSecrets }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: reaper
              image: {{ quote .Values.reaper.image }}
              command: [python, -uc, {{ .Files.Get "files/reaper.py" | toJson }}]
              args:
                - {{ quote .Values.namespace.name }}
                - {{ quote .Values.reaper.ttlHours }}
                - /var/run/secrets/kubernetes.io/serviceaccount
              resources: {{ toJson .Values.reaper.resources }}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
{{- end }}
