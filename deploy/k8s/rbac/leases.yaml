# The Leases by which replicas share their work. An admission policy keeps each service to its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: readygate-leases, namespace: readygate-system}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readygate-leases, namespace: readygate-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: readygate-leases}
subjects:
- {kind: ServiceAccount, name: readygate-condition-watcher, namespace: readygate-system}
- {kind: ServiceAccount, name: readygate-rule-evaluator, namespace: readygate-system}
- {kind: ServiceAccount, name: readygate-taint-writer, namespace: readygate-system}
- {kind: ServiceAccount, name: readygate-group-planner, namespace: readygate-system}
- {kind: ServiceAccount, name: readygate-gate-releaser, namespace: readygate-system}
