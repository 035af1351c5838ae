# Writes the status of rules and policies, and the finalizer of rules.
apiVersion: v1
kind: ServiceAccount
metadata: {name: readygate-rule-evaluator, namespace: readygate-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: readygate-rule-evaluator}
rules:
# An admission policy confines the patch to the finalizer.
- apiGroups: [readiness.node.x-k8s.io]
  resources: [nodereadinessrules]
  verbs: [get, patch]
- apiGroups: [readiness.node.x-k8s.io]
  resources: [nodereadinessrules/status]
  verbs: [patch]
- apiGroups: [readygate.dev]
  resources: [gatepolicies]
  verbs: [get]
- apiGroups: [readygate.dev]
  resources: [gatepolicies/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: readygate-rule-evaluator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: readygate-rule-evaluator}
subjects:
- {kind: ServiceAccount, name: readygate-rule-evaluator, namespace: readygate-system}
