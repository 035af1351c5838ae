- op: add
  path: /spec/template/spec/containers/0/env/-
  value: {name: READYGATE_STARTUP_WAIT, value: 5m}  # NATS may still be pulling its image
- op: add
  path: /spec/template/spec/volumes
  value:
  - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 8Mi}}
- op: add
  path: /spec/template/spec/containers/0/volumeMounts
  value:
  - {name: tmp, mountPath: /tmp}
- op: add
  path: /spec/template/spec/containers/0/env/-
  value: {name: READYGATE_HOST, value: 0.0.0.0}
- op: add
  path: /spec/template/spec/containers/0/ports/-
  value: {name: metrics, containerPort: 8080}
- op: add
  path: /spec/template/spec/containers/0/readinessProbe
  value:
    httpGet: {path: /readyz, port: metrics}
    periodSeconds: 3
    timeoutSeconds: 3
- op: add
  path: /spec/template/spec/containers/0/livenessProbe
  value:
    httpGet: {path: /healthz, port: metrics}
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 6  # reading a large cluster keeps a process busy, and a restart would begin it again
