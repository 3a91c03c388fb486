image:
  # No image is published, so name the one that you built.
  repository: registry.example.com/laketail
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 3

# The text of the config file: --set-file config=laketail.toml. Running workers take up a change.
# The chart sets `listen` and `memory`, and those win over the file's.
config: |
  name = "warehouse"
  brokers = "kafka:9092"
  catalog = "https://catalog.example.com"

  [[tables]]
  table = "sales.*"

# Each key is a file, which the config reads as "${file:/etc/laketail/secret/KEY}". Give one of these two.
secret:
  # The name of a Secret of your own.
  existing: ""
  # The keys and values of a Secret that the chart makes. Helm keeps them in its record of the release.
  files: {}

resources:
  requests: { cpu: 500m }
  # The memory is in whole Mi or Gi. laketail's --memory is three quarters of it.
  limits: { cpu: "2", memory: 1Gi }

# Each worker's disk for sorts and wide files that exceed memory. It goes with its pod.
spill:
  size: 10Gi
  # With a class, the disk is a volume of its own. With none, the room is requested on the node's disk.
  storageClass: ""

# Turn it off for a mirror in which one statement can take 10 minutes.
livenessProbe: true

serviceAccount:
  # The name of an account of your own. With none, the chart makes one.
  existing: ""
  # For the account that the chart makes, such as a cloud role.
  annotations: {}

# Both need the Prometheus Operator.
monitoring:
  # Scrapes the workers as one job. Without it, the pods have `prometheus.io` annotations.
  podMonitor: false
  # The rules cover every pipeline that Prometheus scrapes, so turn them on in one release only.
  alerts: false
  # The labels by which your Prometheus selects those two.
  labels: {}

# These are passed on as Kubernetes defines them.
env: []
envFrom: []
volumes: []
volumeMounts: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
