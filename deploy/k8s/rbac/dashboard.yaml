# Reads the services' Leases, to show their health. All else that it shows comes from the bus.
apiVersion: v1
kind: ServiceAccount
metadata: {name: readygate-dashboard, namespace: readygate-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: readygate-dashboard, namespace: readygate-system}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readygate-dashboard, namespace: readygate-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: readygate-dashboard}
subjects:
- {kind: ServiceAccount, name: readygate-dashboard, namespace: readygate-system}
