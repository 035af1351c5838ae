# What the services have in common is in ../patches.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: readygate-rule-evaluator
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: rule-evaluator}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: rule-evaluator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: rule-evaluator}
    spec:
      serviceAccountName: readygate-rule-evaluator
      containers:
      - name: service
        image: readygate
        args: [run, rule-evaluator]
        env:
        - name: READYGATE_NATS_PASSWORD
          valueFrom:
            secretKeyRef: {name: readygate-nats-passwords, key: NATS_PASSWORD_RULE_EVALUATOR}
        ports: []
        resources:
          requests: {cpu: 100m, memory: 256Mi}
          limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: readygate-rule-evaluator, namespace: readygate-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: rule-evaluator}
