# Karpenter must know that the taint of ../gpu-driver/rule.yaml goes by itself. Otherwise it takes a held node for
# useless, and starts another for the same pods. Key, value and effect are the rule's.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  template:
    metadata:
      labels: {pool: gpu}
    spec:
      startupTaints:
      - {key: readiness.k8s.io/gpu-driver, value: pending, effect: NoSchedule}
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: karpenter.k8s.aws/instance-gpu-manufacturer, operator: In, values: [nvidia]}
