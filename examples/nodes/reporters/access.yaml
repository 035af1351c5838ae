# A namespace for reporters, and the only permission that they need.
# RBAC cannot say "its own node" or "this condition": admission-policy.yaml does.
apiVersion: v1
kind: Namespace
metadata:
  name: node-reporters
  labels:
    pod-security.kubernetes.io/enforce: privileged # the checks read host paths and use the host's network
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpu-driver, namespace: node-reporters}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cni, namespace: node-reporters}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: node-reporter}
rules:
- apiGroups: [""]
  resources: [nodes/status]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: node-reporter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-reporter}
subjects:
- {kind: ServiceAccount, name: gpu-driver, namespace: node-reporters}
- {kind: ServiceAccount, name: cni, namespace: node-reporters}
