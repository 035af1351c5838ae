# Keeps pods off a GPU node while its driver does not work. The driver's own DaemonSet must tolerate the taint:
# `readygate impact -f rule.yaml` lists those that do not.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: gpu-driver
spec:
  nodeSelector:
    matchLabels:
      pool: gpu
  conditions:
  - type: example.com/DriverReady
    requiredStatus: "True"
  enforcementMode: continuous
  taint:
    key: readiness.k8s.io/gpu-driver
    value: pending
    effect: NoSchedule
  safeguards:
    maxAge: 15m # three missed heartbeats: the reporter is dead
    releaseAfter: 30s # a driver that crashes in a loop is up for moments
    maxHeld: 30% # one bad rollout cannot take the whole pool
    deadline: 20m
    rearmOnReboot: true
