# Two replicas, since pods in managed namespaces cannot be created without one. See also ../patches.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: readygate-admission-webhook
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: admission-webhook}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: admission-webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: admission-webhook}
    spec:
      serviceAccountName: readygate-admission-webhook
      containers:
      - name: service
        image: readygate
        args: [run, admission-webhook]
        env: []
        ports:
        - {name: https, containerPort: 8443}
        lifecycle:
          preStop:
            sleep: {seconds: 5}  # the API server calls a pod for a moment after it has left the Service
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          limits: {memory: 512Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: readygate-admission-webhook, namespace: readygate-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: admission-webhook}
---
apiVersion: v1
kind: Service
metadata: {name: readygate-admission-webhook, namespace: readygate-system}
spec:
  selector: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: admission-webhook}
  ports:
  - {name: https, port: 443, targetPort: https}
