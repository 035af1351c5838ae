# The services insist on TLS, and trust the authority ca.crt of the Secret readygate-nats-tls.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, labelSelector: app.kubernetes.io/component!=admission-webhook}
  patch: |
    - op: add
      path: /spec/template/spec/volumes/-
      value:
        name: nats-ca
        secret: {secretName: readygate-nats-tls, items: [{key: ca.crt, path: ca.crt}]}
    - op: add
      path: /spec/template/spec/containers/0/volumeMounts/-
      value: {name: nats-ca, mountPath: /etc/nats-tls, readOnly: true}
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: READYGATE_NATS_CA_FILE, value: /etc/nats-tls/ca.crt}
