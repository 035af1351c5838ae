# What the services have in common is in ../patches.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: readygate-taint-writer
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: taint-writer}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: taint-writer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: taint-writer}
    spec:
      serviceAccountName: readygate-taint-writer
      containers:
      - name: service
        image: readygate
        args: [run, taint-writer]
        env:
        - name: READYGATE_NATS_PASSWORD
          valueFrom:
            secretKeyRef: {name: readygate-nats-passwords, key: NATS_PASSWORD_TAINT_WRITER}
        ports: []
        resources:
          requests: {cpu: 50m, memory: 128Mi}
          limits: {memory: 512Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: readygate-taint-writer, namespace: readygate-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: taint-writer}
