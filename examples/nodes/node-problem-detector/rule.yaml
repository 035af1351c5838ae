# Keeps new pods off a node on which Node Problem Detector has found a lasting problem. It needs no reporter.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: node-problems
spec:
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
  conditions:
  # These name a problem, so False is healthy. A node that the detector has not reached yet counts as healthy too.
  - {type: KernelDeadlock, requiredStatus: "False", defaultStatus: "False"}
  - {type: ReadonlyFilesystem, requiredStatus: "False", defaultStatus: "False"}
  enforcementMode: continuous
  taint:
    key: readiness.k8s.io/node-problem
    effect: NoSchedule
  safeguards:
    maxAge: 15m # the detector writes a heartbeat every 5 minutes
    onStale: FailOpen # a dead detector is no broken node, for the first hour
    failOpenFor: 1h
    releaseAfter: 5m # a restarted detector says "healthy" until it has read the logs again
    maxHeld: 10%
