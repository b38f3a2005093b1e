{{- if .Values.networkPolicy.defaultDenyEgress }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: b4-deny-egress
  namespace: {{ quote .Values.namespace.name }}
spec:
  podSelector: {}
  policyTypes: [Egress]
{{- if or .Values.networkPolicy.allowDns .Values.networkPolicy.egress }}
---
# Policies add up, so this one must leave out the sandboxes that asked for no network.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: b4-open-egress
  namespace: {{ quote .Values.namespace.name }}
spec:
  podSelector:
    matchLabels: {b4.run/network: allow}
  policyTypes: [Egress]
  egress:
    {{- if .Values.networkPolicy.allowDns }}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    {{- end }}
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
{{- if .Values.networkPolicy.defaultDenyIngress }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: b4-deny-ingress
  namespace: {{ quote .Values.namespace.name }}
spec:
  podSelector: {}
  policyTypes: [Ingress]
{{- end }}
