# Every service but the admission-webhook. The URL comes first, where components/existing-nats replaces it.
- op: add
  path: /spec/template/spec/containers/0/env/0
  value: {name: READYGATE_NATS_URL, value: "nats://$(NATS_SERVICE_HOST):$(NATS_SERVICE_PORT)"}
- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: READYGATE_NATS_USER
    valueFrom:
      fieldRef: {fieldPath: "metadata.labels['app.kubernetes.io/component']"}
- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: READYGATE_IDENTITY
    valueFrom:
      fieldRef: {fieldPath: metadata.name}
