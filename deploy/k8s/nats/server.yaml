# The Secret readygate-nats-passwords is not in this tree, so that there is no default password: see docs/install.md.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
spec:
  replicas: 1
  serviceName: nats
  podManagementPolicy: Parallel  # in a cluster, no server works before a second has started
  minReadySeconds: 5
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
    spec:
      automountServiceAccountToken: false
      containers:
      - name: nats
        image: nats:2.11.8-alpine
        args: [--config, /etc/nats/nats.conf]
        envFrom:
        - secretRef: {name: readygate-nats-passwords}
        env:
        - {name: GOMEMLIMIT, value: 1700MiB}
        - name: NATS_SERVER_NAME
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        ports:
        - {name: clients, containerPort: 4222}
        - {name: routes, containerPort: 6222}
        - {name: health, containerPort: 8222}
        readinessProbe:
          httpGet: {path: "/healthz?js-server-only=true", port: health}
          periodSeconds: 3
          timeoutSeconds: 3
        livenessProbe:
          httpGet: {path: "/healthz?js-enabled-only=true", port: health}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
        resources:
          requests: {cpu: 100m, memory: 256Mi}
          limits: {memory: 2Gi}
        volumeMounts:
        - {name: config, mountPath: /etc/nats, readOnly: true}
        - {name: data, mountPath: /data}
      volumes:
      - {name: config, configMap: {name: readygate-nats}}
      # No PersistentVolume: a rule may hold the storage driver, and the services fill an empty bus again.
      - {name: data, emptyDir: {sizeLimit: 2Gi}}
---
# Pods get a Service's address in variables that start with its name. Named readygate-…, they would look like settings.
apiVersion: v1
kind: Service
metadata:
  name: nats
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
spec:
  selector: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
  ports:
  - {name: clients, port: 4222}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nats
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nats
  namespace: readygate-system
  labels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports: [{port: 4222}]
    from:
    - podSelector:
        matchLabels: {app.kubernetes.io/name: readygate}
  - ports: [{port: 6222}]
    from:
    - podSelector:
        matchLabels: {app.kubernetes.io/name: readygate, app.kubernetes.io/component: nats}
  egress:
  - ports: [{port: 6222}]
