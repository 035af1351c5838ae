# What the services have in common is in ../patches.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: readygate-gate-releaser
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: gate-releaser}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: gate-releaser}
  template:
    metadata:
      labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: gate-releaser}
    spec:
      serviceAccountName: readygate-gate-releaser
      containers:
      - name: service
        image: readygate
        args: [run, gate-releaser]
        env:
        - name: READYGATE_NATS_PASSWORD
          valueFrom:
            secretKeyRef: {name: readygate-nats-passwords, key: NATS_PASSWORD_GATE_RELEASER}
        ports: []
        resources:
          requests: {cpu: 100m, memory: 256Mi}
          limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: readygate-gate-releaser, namespace: readygate-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: gate-releaser}
