# Leaves the bundled NATS out. List it after the other components, and replace READYGATE_NATS_URL: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {labelSelector: app.kubernetes.io/component=nats}
  patch: |
    $patch: delete
    apiVersion: v1
    kind: Any
    metadata: {name: any}
