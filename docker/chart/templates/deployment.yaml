{{- $name := include "laketail.name" . }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if not .Values.monitoring.podMonitor }}
{{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9464") }}
{{- end }}
{{- $resources := deepCopy .Values.resources }}
{{- if not .Values.spill.storageClass }}
{{- $resources = merge $resources (dict "requests" (dict "ephemeral-storage" .Values.spill.size)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "laketail.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # A stopped table makes its worker unready, so a rollout must go on with one that is.
    rollingUpdate: { maxUnavailable: 1, maxSurge: 1 }
  selector:
    matchLabels: {{- include "laketail.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "laketail.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations: {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.existing | default $name | quote }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The image's group, which can then read the secret and write to a volume for spills.
      securityContext: { fsGroup: 65532 }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "laketail.selector" . | nindent 14 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: laketail
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          env:
            - { name: LAKETAIL_CONFIG, value: /etc/laketail/config/laketail.toml }
            - { name: LAKETAIL_LISTEN, value: "0.0.0.0:9464" }
            - { name: LAKETAIL_MEMORY, value: {{ include "laketail.memory" . }} }
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - { name: metrics, containerPort: 9464 }
          {{- if .Values.livenessProbe }}
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          {{- end }}
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          resources: {{- toYaml $resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            # Whole folders, since Kubernetes never updates a file that is mounted by `subPath`.
            - { name: config, mountPath: /etc/laketail/config, readOnly: true }
            - { name: secret, mountPath: /etc/laketail/secret, readOnly: true }
            - { name: spill, mountPath: /tmp }
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ $name }} }
        - name: secret
          secret: { secretName: {{ .Values.secret.existing | default $name | quote }}, defaultMode: 0440 }
        - name: spill
          {{- if .Values.spill.storageClass }}
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                storageClassName: {{ quote .Values.spill.storageClass }}
                resources:
                  requests: { storage: {{ .Values.spill.size }} }
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
