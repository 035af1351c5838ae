# Writes taints. An admission policy confines it to readiness taints and their annotations.
apiVersion: v1
kind: ServiceAccount
metadata: {name: readygate-taint-writer, namespace: readygate-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: readygate-taint-writer}
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: readygate-taint-writer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: readygate-taint-writer}
subjects:
- {kind: ServiceAccount, name: readygate-taint-writer, namespace: readygate-system}
