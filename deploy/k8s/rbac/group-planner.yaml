# Writes PodGroups.
apiVersion: v1
kind: ServiceAccount
metadata: {name: readygate-group-planner, namespace: readygate-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: readygate-group-planner}
rules:
- apiGroups: [readygate.dev]
  resources: [podgroups]
  verbs: [get, create, delete]
- apiGroups: [readygate.dev]
  resources: [podgroups/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: readygate-group-planner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: readygate-group-planner}
subjects:
- {kind: ServiceAccount, name: readygate-group-planner, namespace: readygate-system}
