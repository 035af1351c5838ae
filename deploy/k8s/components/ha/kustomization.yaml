# Three NATS servers, three copies of each stream, and two replicas of each service.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [routes.yaml]
configMapGenerator:
- {name: readygate-nats, namespace: readygate-system, behavior: merge, files: [cluster.conf]}
patches:
- path: nats.yaml
  target: {kind: StatefulSet}
- target: {kind: Deployment}
  patch: |
    - {op: replace, path: /spec/replicas, value: 2}
- target: {kind: Deployment, labelSelector: app.kubernetes.io/component!=admission-webhook}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: READYGATE_STREAM_REPLICAS, value: "3"}
labels:
- pairs: {readygate.dev/shipped: "true"}
