# TLS on the bundled NATS. The Secret readygate-nats-tls holds ca.crt, tls.crt and tls.key.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../nats-ca]
configMapGenerator:
- {name: readygate-nats, namespace: readygate-system, behavior: merge, files: [listen.conf]}
patches:
- target: {kind: StatefulSet}
  patch: |
    - op: add
      path: /spec/template/spec/volumes/-
      value: {name: tls, secret: {secretName: readygate-nats-tls}}
    - op: add
      path: /spec/template/spec/containers/0/volumeMounts/-
      value: {name: tls, mountPath: /etc/nats-tls, readOnly: true}
- target: {kind: Deployment, labelSelector: app.kubernetes.io/component!=admission-webhook}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: READYGATE_NATS_TLS_NAME, value: nats.readygate-system.svc}
