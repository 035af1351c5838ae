# A Service for each server gives it an address that the others know without DNS.
apiVersion: v1
kind: Service
metadata:
  name: nats-0
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
spec:
  selector: {statefulset.kubernetes.io/pod-name: nats-0}
  publishNotReadyAddresses: true
  ports:
  - {name: routes, port: 6222}
---
apiVersion: v1
kind: Service
metadata:
  name: nats-1
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
spec:
  selector: {statefulset.kubernetes.io/pod-name: nats-1}
  publishNotReadyAddresses: true
  ports:
  - {name: routes, port: 6222}
---
apiVersion: v1
kind: Service
metadata:
  name: nats-2
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
spec:
  selector: {statefulset.kubernetes.io/pod-name: nats-2}
  publishNotReadyAddresses: true
  ports:
  - {name: routes, port: 6222}
