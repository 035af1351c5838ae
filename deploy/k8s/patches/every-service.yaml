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
