# A StatefulSet, so that a node comes back with its id and its disk, and replays only the tail of
# each changelog. The autoscaler owns the number of replicas.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: brooklet
  labels:
    app.kubernetes.io/name: brooklet
spec:
  serviceName: brooklet-nodes
  podManagementPolicy: Parallel
  # In a rolling update, time for a node to take its tasks back before the next one stops.
  minReadySeconds: 20
  persistentVolumeClaimRetentionPolicy:
    whenScaled: Delete
    whenDeleted: Retain
  selector:
    matchLabels:
      app.kubernetes.io/name: brooklet
  template:
    metadata:
      labels:
        app.kubernetes.io/name: brooklet
    spec:
      automountServiceAccountToken: false
      # Or the Service would set BROOKLET_PORT and the like.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: brooklet
      containers:
        - name: brooklet
          image: brooklet
          ports:
            - name: http
              containerPort: 7070
          envFrom:
            - configMapRef:
                name: brooklet
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: BROOKLET_ADVERTISE
              value: $(POD_NAME).brooklet-nodes:7070
            - name: BROOKLET_KAFKA_CONFIG
              value: /etc/brooklet/kafka.properties
            - name: BROOKLET_DATABASE
              valueFrom:
                secretKeyRef: { name: brooklet, key: database }
            - name: BROOKLET_TOKEN
              valueFrom:
                secretKeyRef: { name: brooklet, key: token }
            - name: BROOKLET_READ_TOKEN
              valueFrom:
                secretKeyRef: { name: brooklet, key: read-token, optional: true }
          # A node waits up to a minute for its database before it answers.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: a restart would not bring Kafka or Postgres back.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 8
          resources:
            requests: { cpu: "2", memory: 2Gi }
            # Room for compiling a large module. No CPU limit, as throttling delays commits.
            limits: { memory: 6Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: data, mountPath: /var/lib/brooklet }
            - { name: secrets, mountPath: /etc/brooklet, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: secrets
          secret: { secretName: brooklet, defaultMode: 288 } # 0440
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
