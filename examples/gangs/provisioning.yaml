# Asks cluster-autoscaler for room for all 16 members in one zone, when no zone has it.
apiVersion: readygate.dev/v1alpha1
kind: PodGroup
metadata: {name: pretrain}
spec:
  schedulingPolicy: {gang: {minCount: 16}}
  schedulingConstraints:
    topology: [{key: topology.kubernetes.io/zone}]
  provisioning: {className: best-effort-atomic-scale-up.autoscaling.x-k8s.io}
