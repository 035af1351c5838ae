# cluster-autoscaler knows two prefixes, so these rules need no flag on it. To keep a key under readiness.k8s.io/
# for a bootstrap-only rule, start it with --startup-taint-prefix=readiness.k8s.io/.
#
# A node with a startup taint counts as still starting: no second one is added for the same pods.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: gpu-startup
spec:
  nodeSelector:
    matchLabels: {pool: gpu}
  conditions:
  - {type: example.com/DriverReady, requiredStatus: "True"}
  enforcementMode: bootstrap-only
  taint: {key: startup-taint.cluster-autoscaler.kubernetes.io/gpu-driver, effect: NoSchedule}
  safeguards: {deadline: 15m}
---
# It also counts as unready, and at 45% unready nodes cluster-autoscaler halts. So a continuous rule takes a status
# taint: the node counts as ready, and another is added for the pods that it cannot take.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: gpu-health
spec:
  nodeSelector:
    matchLabels: {pool: gpu}
  conditions:
  - {type: example.com/DriverReady, requiredStatus: "True"}
  enforcementMode: continuous
  taint: {key: status-taint.cluster-autoscaler.kubernetes.io/gpu-driver, effect: NoSchedule}
  safeguards: {maxAge: 15m, maxHeld: 30%}
