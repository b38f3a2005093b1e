namespace:
  # Where sandboxes run. Install the release itself in another namespace. `helm uninstall` keeps this one.
  name: b4-sandboxes
  # False uses a namespace that exists, whose Pod Security labels are then yours to set.
  create: true
  podSecurity: restricted

orchestrator:
  # The service accounts of the apps that run sandboxes, each {name, namespace}.
  # The namespace defaults to the release's. Each gets the Role b4-orchestrator, which covers Pods, exec,
  # volume claims and network policies.
  subjects:
    - name: b4-app

networkPolicy:
  defaultDenyEgress: true
  defaultDenyIngress: true
  # What sandboxes with network="allow" may still reach: port 53 of kube-system, and these
  # NetworkPolicy egress rules. Those with network="deny" get neither.
  allowDns: true
  egress: []

resourceQuota:
  enabled: true
  hard:
    pods: "50"
    requests.cpu: "16"
    requests.memory: 32Gi
    limits.cpu: "50"
    limits.memory: 64Gi
    persistentvolumeclaims: "200"
    requests.storage: 400Gi

# For containers that state no resources of their own.
limitRange:
  enabled: true
  default: {cpu: "1", memory: 512Mi, ephemeral-storage: 1Gi}
  defaultRequest: {cpu: 100m, memory: 128Mi, ephemeral-storage: 64Mi}

# Deletes the volumes of sandboxes that have had no Pod for ttlHours. It cannot tell whether a
# thread still exists, so one that comes back later has lost its files.
# Each run marks the volumes that no Pod mounts, and using a sandbox clears its mark. It runs in the
# release's namespace, and touches only claims labelled app.kubernetes.io/managed-by=b4.
reaper:
  enabled: false
  schedule: "17 * * * *"
  ttlHours: 168
  image: python:3.13-slim
  imagePullSecrets: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {cpu: 500m, memory: 256Mi}
