"""kube-scheduler's NodePorts."""

from collections.abc import Collection, Iterator

from readygate.scheduling.cluster import Cluster
from readygate.scheduling.filters.base import Check
from readygate.scheduling.types import ANY_ADDRESS, HostPort, Node, Pod, Refusal


def first_taken(wanted: Collection[HostPort], used: Collection[HostPort]) -> HostPort | None:
    for mine in wanted:
        for theirs in used:
            if (mine.port, mine.protocol) == (theirs.port, theirs.protocol) and (
                mine.address == theirs.address or ANY_ADDRESS in (mine.address, theirs.address)
            ):
                return mine
    return None


def prepare(pod: Pod, cluster: Cluster) -> Iterator[Check]:
    def check(node: Node) -> Refusal | None:
        taken = first_taken(pod.shape.host_ports, cluster.ports(node.name))
        return None if taken is None else Refusal("HostPortTaken", f"host port {taken.port}/{taken.protocol} is taken")

    if pod.shape.host_ports:
        yield check
