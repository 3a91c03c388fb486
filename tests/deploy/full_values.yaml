# Each of the chart's values, away from its default. An `existing` would rule out its neighbour.
image: { repository: registry.example.com/data/laketail, tag: "7", pullPolicy: Always }
imagePullSecrets: [{ name: registry }]
replicas: 5
config: |
  name = "warehouse"
  brokers = ["kafka:9092"]
  catalog = "https://catalog.example.com"
  slots = 2

  [properties]
  credential = "${file:/etc/laketail/secret/catalog-credential}"

  [kafka]
  "client.id" = "${POD_NAME}"

  [[tables]]
  table = "sales.orders"
  key = ["id"]
  poll = "100ms"
secret:
  files: { catalog-credential: "follower:secret-5d02" }
resources:
  requests: { cpu: 1, memory: 1.5Gi }
  limits: { cpu: 4, memory: 2Gi }
spill: { size: 200Gi, storageClass: fast }
livenessProbe: false
serviceAccount:
  annotations: { example.com/role: lake-reader }
monitoring:
  podMonitor: true
  alerts: true
  labels: { release: prometheus }
env:
  - name: POD_NAME
    valueFrom:
      fieldRef: { fieldPath: metadata.name }
envFrom:
  - configMapRef: { name: proxy }
volumes:
  - name: authorities
    configMap: { name: authorities }
volumeMounts:
  - { name: authorities, mountPath: /etc/authorities, readOnly: true }
podLabels: { team: data }
podAnnotations: { example.com/owner: data }
nodeSelector: { kubernetes.io/arch: amd64 }
tolerations:
  - { key: batch, operator: Exists }
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{ key: disk, operator: In, values: [ssd] }]
