# Reads what admission needs, and writes its own certificate and its record of resizes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: readygate-admission-webhook}
rules:
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods]  # to count a tenant's use when one of its pods grows
  verbs: [list]
- apiGroups: [""]
  resources: [nodes]  # the same, in a pool
  verbs: [get, list]
- apiGroups: [readygate.dev]
  resources: [capacitypools]
  verbs: [list]
- apiGroups: [scheduling.k8s.io]
  resources: [podgroups]  # to tell whether a pod's own is a gang
  verbs: [get]
- apiGroups: [readiness.node.x-k8s.io]
  resources: [nodereadinessrules]
  verbs: [list, watch]
- apiGroups: [readygate.dev]
  resources: [gatepolicies, tenants]
  verbs: [list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [readygate]
  verbs: [get, list, watch, patch]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: readygate-resizes, namespace: {{ quote .Release.Namespace }}}  # the webhook fills it
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: readygate-admission-webhook, namespace: {{ quote .Release.Namespace }}}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]  # an admission policy confines it to the one below
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [readygate-webhook-tls]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [readygate-resizes]
  verbs: [get, patch]
{{ include "readygate.account" (list . "admission-webhook" "ClusterRole" "Role") }}
