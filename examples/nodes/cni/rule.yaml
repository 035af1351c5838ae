# Holds a new worker until its network agent is ready, and then leaves it alone.
# The agent and kube-proxy must tolerate the taint.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: network
spec:
  nodeSelector:
    matchExpressions:
    - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  conditions:
  - type: example.com/NetworkReady
    requiredStatus: "True"
  enforcementMode: bootstrap-only
  taint:
    key: readiness.k8s.io/network
    value: pending
    effect: NoSchedule
  safeguards:
    deadline: 10m
