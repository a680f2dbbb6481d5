apiVersion: apps/v1
kind: Deployment
metadata:
  name: watchman-guard
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: watchman-guard}
  template:
    metadata:
      labels: {app.kubernetes.io/name: watchman-guard}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      # A Service named `watchman` would otherwise set WATCHMAN_PORT.
      enableServiceLinks: false
      # The pause before SIGTERM, then 120 seconds for streams to end.
      terminationGracePeriodSeconds: 135
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: watchman-guard}
      containers:
        - name: guard
          image: watchman-guard
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - configMapRef: {name: watchman-guard}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: watchman-guard, key: redis-password}
            - {name: WATCHMAN_STORE, value: "redis://:$(REDIS_PASSWORD)@watchman-guard-redis:6379"}
            - {name: WATCHMAN_POLICY, value: /etc/watchman/policy.yaml}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 1
            failureThreshold: 60
          # Liveness does not depend on the store: restarting the guard would not mend Redis.
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
          lifecycle:
            # New requests keep arriving until every node has heard that the pod is going.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/watchman, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: policy
          configMap: {name: watchman-guard-policy}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: watchman-guard
spec:
  selector: {app.kubernetes.io/name: watchman-guard}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: watchman-guard
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: watchman-guard}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: watchman-guard
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: watchman-guard}
