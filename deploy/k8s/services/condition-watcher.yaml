# What the services have in common is in ../patches.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: readygate-condition-watcher
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: condition-watcher}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: condition-watcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: condition-watcher}
    spec:
      serviceAccountName: readygate-condition-watcher
      containers:
      - name: service
        image: readygate
        args: [run, condition-watcher]
        env:
        - name: READYGATE_NATS_PASSWORD
          valueFrom:
            secretKeyRef: {name: readygate-nats-passwords, key: NATS_PASSWORD_CONDITION_WATCHER}
        ports: []
        resources:
          requests: {cpu: 100m, memory: 256Mi}
          limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: readygate-condition-watcher, namespace: readygate-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: condition-watcher}
