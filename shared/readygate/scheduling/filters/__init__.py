"""kube-scheduler's filters, one in each module."""

from readygate.scheduling.filters import cordon, node_affinity, taint_toleration
from readygate.scheduling.types import Node, PodShape, Refusal

__all__ = ["Refusal", "may_use"]

STATIC_FILTERS = (cordon.check, taint_toleration.check, node_affinity.check)


def may_use(shape: PodShape, node: Node) -> Refusal | None:
    """Why the pod could not go to the node even if it were empty and large enough, or None if it could."""
    for check in STATIC_FILTERS:
        if refusal := check(shape, node):
            return refusal
    return None
