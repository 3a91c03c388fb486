# laketail beside a service, keeping one table in a SQLite file that the service reads. It needs no Kafka.
# Each pod has a copy of its own, which is loaded before the service starts.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: orders }
  template:
    metadata:
      labels: { app.kubernetes.io/name: orders }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      # One user for all containers, since a reader of SQLite also writes to the files beside the database.
      securityContext: { runAsUser: 65532, runAsGroup: 65532 }
      initContainers:
        - name: load
          image: &image registry.example.com/laketail:0.1.0
          args: [run, sales.orders, --once]
          env: &env
            - { name: LAKETAIL_INTO, value: "sqlite:////var/lib/laketail/copy.db" }
            - { name: LAKETAIL_CATALOG, value: "https://catalog.example.com" }
            - { name: LAKETAIL_MEMORY, value: 256MiB }
            - name: CATALOG_CREDENTIAL
              valueFrom:
                secretKeyRef: { name: laketail, key: catalog-credential }
            - { name: LAKETAIL_PROPERTY, value: credential=$(CATALOG_CREDENTIAL) }
          resources: &resources
            requests: { cpu: 100m, memory: 384Mi, ephemeral-storage: 4Gi }
            limits: { cpu: "1", memory: 384Mi }
          securityContext: &security
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts: &mounts
            - { name: copy, mountPath: /var/lib/laketail }
            - { name: spill, mountPath: /tmp }

      containers:
        - name: orders
          image: registry.example.com/orders:1.0.0
          env:
            # The table is `sales_orders` there.
            - { name: ORDERS_DATABASE, value: /var/lib/laketail/copy.db }
          volumeMounts:
            - { name: copy, mountPath: /var/lib/laketail }

        - name: laketail
          image: *image
          args: [run, sales.orders, --listen, "0.0.0.0:9464"]
          env: *env
          ports:
            - { name: metrics, containerPort: 9464 }
          # No readiness probe: while the catalog is away, the service still reads the copy that it has.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          resources: *resources
          securityContext: *security
          volumeMounts: *mounts
      volumes:
        # WAL mode needs a local disk, so not a volume that pods share.
        - name: copy
          emptyDir: {}
        - name: spill
          emptyDir: {}
