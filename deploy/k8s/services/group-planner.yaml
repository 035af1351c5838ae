# What the services have in common is in ../patches.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: readygate-group-planner
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: group-planner}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: group-planner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: group-planner}
    spec:
      serviceAccountName: readygate-group-planner
      containers:
      - name: service
        image: readygate
        args: [run, group-planner]
        env:
        - name: READYGATE_NATS_PASSWORD
          valueFrom:
            secretKeyRef: {name: readygate-nats-passwords, key: NATS_PASSWORD_GROUP_PLANNER}
        ports: []
        resources:
          requests: {cpu: 100m, memory: 256Mi}
          limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: readygate-group-planner, namespace: readygate-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: group-planner}
