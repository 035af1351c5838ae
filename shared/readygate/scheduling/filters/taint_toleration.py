"""kube-scheduler's TaintToleration."""

from readygate.scheduling.taints import blocking_taint
from readygate.scheduling.types import Node, PodShape, Refusal


def check(shape: PodShape, node: Node) -> Refusal | None:
    taint = blocking_taint(shape.tolerations, node.taints) if node.taints else None
    return None if taint is None else Refusal("UntoleratedTaint", f"the taint {taint} is not tolerated")
