apiVersion: apps/v1
kind: Deployment
metadata: { name: agent-spaces, namespace: agent-spaces }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: agent-spaces }
  template:
    metadata:
      labels: { app.kubernetes.io/name: agent-spaces }
    spec:
      serviceAccountName: agent-spaces
      enableServiceLinks: false
      # The pod's first process then reaps what MCP servers leave behind.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: agent-spaces }
      containers:
        - name: server
          image: agent-spaces
          args:
            - serve
            - --host=0.0.0.0
            - --allow-host=agent-spaces.agent-spaces
            - --allow-host=agent-spaces.agent-spaces.svc
            - --allow-host=agent-spaces.agent-spaces.svc.cluster.local
            - --backend=kubernetes
            - --image=$(SPACE_IMAGE)
            - --kubernetes=$(KUBERNETES_OPTIONS)
          envFrom:
            - configMapRef: { name: agent-spaces }
          # By name, so that a missing one stops the pod. Without the URL, each replica would open SQLite.
          env:
            - name: AGENT_SPACES_DATABASE_URL
              valueFrom: { secretKeyRef: { name: agent-spaces, key: database-url } }
            - name: AGENT_SPACES_API_KEY
              valueFrom: { secretKeyRef: { name: agent-spaces, key: api-key } }
            - name: AGENT_SPACES_DATA_KEY
              valueFrom: { secretKeyRef: { name: agent-spaces, key: data-key } }
          ports:
            - { name: http, containerPort: 7878 }
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          # Not /health: a restart would not bring back a database that is down, and would end every run.
          livenessProbe:
            httpGet: { path: /openapi.json, port: http }
            periodSeconds: 20
            timeoutSeconds: 10
          lifecycle:
            # Until the Service has stopped sending it requests.
            preStop: { sleep: { seconds: 5 } }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: agent-spaces }
        - name: tmp
          emptyDir: {}
---
# Skills, snapshots and the records of spaces' disks, which all replicas share.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: agent-spaces, namespace: agent-spaces }
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata: { name: agent-spaces, namespace: agent-spaces }
spec:
  selector: { app.kubernetes.io/name: agent-spaces }
  ports:
    - { name: http, port: 7878, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: agent-spaces, namespace: agent-spaces }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: agent-spaces }
