image:
  # Required, with a tag or a digest. The digest wins.
  repository: ""
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one needs Postgres.
replicaCount: 1

# A Secret of yours with the database's URL. Without it the app uses SQLite on a volume.
# An empty URL stops the Pod.
postgres:
  secretName: ""
  key: B4_DATABASE_URL

# The volume for SQLite. It outlives the release.
persistence:
  size: 5Gi
  # Empty is the cluster's default class.
  storageClass: ""
  existingClaim: ""
  # With Postgres, each Pod has a /data of its own, which is lost with it. So an app that has a workspace/
  # starts only with one of these two. sharedClaim is a ReadWriteMany claim of yours, with working file
  # locks, which becomes every Pod's /data. allowTemporary accepts the loss.
  sharedClaim: ""
  allowTemporary: false

# Variables, as NAME: text. Quote numbers. $(NAME) is not expanded.
env: {}
# A Secret of yours, whose keys all become variables. Restart the Deployment after you change it.
# HOST, PORT, B4_DATA_DIR, B4_DRAIN_SECONDS, B4_ALLOW_OPEN and B4_STORE in it have no effect.
secretName: ""
# Variables to keep in a Secret that the chart makes, as NAME: text. A change replaces the Pods.
# Helm's history holds them too.
secrets: {}
envFrom: []

# A gate that the chart cannot see: "key" if a Secret of yours holds B4_API_KEY, or "app" if the app has
# Config(auth=), middleware or a thread policy. An Ingress, or a Service that is not ClusterIP, needs this,
# or B4_API_KEY in `secrets`, or B4_ALLOW_OPEN: "true" in `env`. The server checks again as it starts.
gate: ""

# A Pod that is told to stop serves for preStopSeconds, while the cluster stops routing to it.
# Its runs then have drainSeconds to finish, and the app has cleanupSeconds to close.
# The Pod's grace period is the sum of the three. drainSeconds sets B4_DRAIN_SECONDS.
preStopSeconds: 5
drainSeconds: 25
cleanupSeconds: 10
# How long the app may take to start.
startupSeconds: 120

serviceAccount:
  create: true
  # Empty is the release's name.
  name: ""
  annotations: {}
# KubernetesSandbox needs the token.
automountServiceAccountToken: false

service:
  type: ClusterIP
  port: 80
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  annotations: {}

# Needs Postgres.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70

# Made when there can be several replicas.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}

# The image's user is 1000.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
extraVolumes: []
extraVolumeMounts: []
