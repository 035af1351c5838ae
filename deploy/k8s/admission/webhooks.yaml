# The admission-webhook fills in each caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: readygate}
webhooks:
# Fails closed: a pod that got past it would never be gated. Label a namespace `draining` to let its pods through.
- name: pods.readygate.dev
  clientConfig:
    service: {name: readygate-admission-webhook, namespace: readygate-system, path: /pods}
  rules:
  - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  namespaceSelector:
    matchExpressions:
    - {key: readygate.dev/managed, operator: In, values: ["true"]}
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, readygate-system]}
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 10
  sideEffects: None
  admissionReviewVersions: [v1]
# Fails open: a cluster must be able to grow while Readygate is down. The taint-writer then adds the taints.
- name: nodes.readygate.dev
  clientConfig:
    service: {name: readygate-admission-webhook, namespace: readygate-system, path: /nodes}
  rules:
  - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [nodes]}
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 3
  sideEffects: None
  admissionReviewVersions: [v1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: readygate}
webhooks:
# These fail open, so that a rule or policy can be paused or repaired while Readygate is down.
- name: rules.readygate.dev
  clientConfig:
    service: {name: readygate-admission-webhook, namespace: readygate-system, path: /rules}
  rules:
  - operations: [CREATE, UPDATE]
    apiGroups: [readiness.node.x-k8s.io]
    apiVersions: [v1alpha1]
    resources: [nodereadinessrules]
  matchConditions:
  - {name: spec-changed, expression: "oldObject == null || object.spec != oldObject.spec"}
  failurePolicy: Ignore
  timeoutSeconds: 3
  sideEffects: None
  admissionReviewVersions: [v1]
- name: policies.readygate.dev
  clientConfig:
    service: {name: readygate-admission-webhook, namespace: readygate-system, path: /policies}
  rules:
  - {operations: [CREATE, UPDATE], apiGroups: [readygate.dev], apiVersions: [v1alpha1], resources: [gatepolicies]}
  matchConditions:
  - {name: spec-changed, expression: "oldObject == null || object.spec != oldObject.spec"}
  failurePolicy: Ignore
  timeoutSeconds: 3
  sideEffects: None
  admissionReviewVersions: [v1]
