# One Redis on a persistent volume. While it restarts, requests with an id get a 503.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: watchman-guard-redis
spec:
  serviceName: watchman-guard-redis
  selector:
    matchLabels: {app.kubernetes.io/name: watchman-guard-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: watchman-guard-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8-alpine
          args: [redis-server, /etc/redis/redis.conf, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: watchman-guard, key: redis-password}
          ports:
            - {name: redis, containerPort: 6379}
          resources:
            # Rewriting the append-only file can take as much again as maxmemory.
            requests: {cpu: 250m, memory: 1280Mi}
            limits: {memory: 2560Mi}
          readinessProbe:
            exec: {command: [sh, -c, redis-cli ping | grep -q PONG]}
            periodSeconds: 5
            timeoutSeconds: 4
          # A server that is still loading its data answers too. Only one that hangs is restarted.
          livenessProbe:
            exec: {command: [sh, -c, "redis-cli ping | grep -qE 'PONG|LOADING'"]}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/redis, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: watchman-guard-redis}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: watchman-guard-redis
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: watchman-guard-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: watchman-guard-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: watchman-guard-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: watchman-guard}
      ports:
        - port: 6379
