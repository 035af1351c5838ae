"""kube-scheduler's NodeUnschedulable."""

from readygate.scheduling.taints import tolerates
from readygate.scheduling.types import Node, PodShape, Refusal, Taint

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_CORDONED = Refusal("NodeCordoned", "the node is cordoned")


def check(shape: PodShape, node: Node) -> Refusal | None:
    return _CORDONED if node.unschedulable and not tolerates(shape.tolerations, _CORDON) else None
