"""kube-scheduler's NodeResourcesFit."""

from collections.abc import Iterator, Mapping

from readygate.scheduling.cluster import Cluster, demand
from readygate.scheduling.filters.base import Check
from readygate.scheduling.quantity import format_amount
from readygate.scheduling.types import Amounts, Node, Pod, Refusal


def how_many_fit(each: Amounts, free: Mapping[str, int]) -> int:
    """How many pods with this `demand` the free room takes. What they do not request may be overcommitted."""
    most = 2**63
    for resource, amount in each:
        count = free.get(resource, 0) // amount
        if count <= 0:
            return 0
        if count < most:
            most = count
    return most


def prepare(pod: Pod, cluster: Cluster) -> Iterator[Check]:
    wanted = [(name, amount, f"{format_amount(name, amount)} {name}") for name, amount in pod.shape.requests]
    each = demand(pod.shape)

    def check(node: Node) -> Refusal | None:
        free = cluster.free(node.name)
        if how_many_fit(each, free):
            return None
        if lacking := [text for name, amount, text in wanted if amount > free.get(name, 0)]:
            return Refusal("InsufficientResources", f"the node does not have {' or '.join(lacking)} free")
        return Refusal("TooManyPods", "the node has as many pods as it allows")

    yield check
