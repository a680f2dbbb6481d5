# kubectl create secret generic watchman-guard --from-literal=redis-password=$(openssl rand -hex 24)
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [guard.yaml, redis.yaml]
images:
  # Name the image that you built from deploy/Dockerfile and pushed.
  - {name: watchman-guard, newName: registry.example.com/watchman-guard, newTag: 0.2.0}
configMapGenerator:
  - name: watchman-guard
    literals: [WATCHMAN_UPSTREAM=https://api.openai.com/v1]
  - name: watchman-guard-policy
    files: [policy/policy.yaml]
  - name: watchman-guard-redis
    files: [redis.conf]
