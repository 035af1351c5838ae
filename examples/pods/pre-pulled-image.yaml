# Servers wait until two nodes that they may use have their large image. Readygate pulls nothing: the DaemonSet does.
# A node lists only its 50 largest images, unless the kubelet's nodeStatusMaxImages says otherwise.
apiVersion: readygate.dev/v1alpha1
kind: GatePolicy
metadata: {name: pre-pulled}
spec:
  owner: inference-platform
  podSelector:
    matchLabels: {needs: pre-pulled}
  requirements:
  - images: {minNodes: 2}
  timeout: 20m
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: model-server-puller}
spec:
  selector:
    matchLabels: {app: model-server-puller}
  template:
    metadata:
      labels: {app: model-server-puller}
    spec:
      nodeSelector: {pool: gpu}
      containers:
      - {name: keep, image: registry.example.com/model-server:7, command: [sleep, infinity]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: model-server}
spec:
  replicas: 2
  selector:
    matchLabels: {app: model-server}
  template:
    metadata:
      labels: {app: model-server, needs: pre-pulled}
    spec:
      nodeSelector: {pool: gpu}
      containers:
      - {name: server, image: registry.example.com/model-server:7}
