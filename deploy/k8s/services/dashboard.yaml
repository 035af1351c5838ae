# It has no login, so it listens on its pod's loopback address: only a port-forward reaches it. See also ../patches.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: readygate-dashboard
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: dashboard}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: dashboard}
  template:
    metadata:
      labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: dashboard}
    spec:
      serviceAccountName: readygate-dashboard
      containers:
      - name: service
        image: readygate
        args: [run, dashboard]
        env:
        - name: READYGATE_NATS_PASSWORD
          valueFrom:
            secretKeyRef: {name: readygate-nats-passwords, key: NATS_PASSWORD_DASHBOARD}
        readinessProbe:
          exec:
            command: [python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/readyz')"]
          periodSeconds: 15
          timeoutSeconds: 10
        livenessProbe:
          exec:
            command: [python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/healthz')"]
          periodSeconds: 30
          timeoutSeconds: 10
        resources:
          requests: {cpu: 50m, memory: 256Mi}
          limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: readygate-dashboard, namespace: readygate-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: dashboard}
