"""kube-scheduler's VolumeBinding, for claims that are bound already."""

from collections.abc import Iterator
from functools import partial

from readygate.scheduling.cluster import Cluster
from readygate.scheduling.filters.base import Check
from readygate.scheduling.selectors import NodeTerm
from readygate.scheduling.types import Node, Pod, Refusal


def prepare(pod: Pod, cluster: Cluster) -> Iterator[Check]:
    for claim in pod.claims:
        if terms := cluster.claim(pod.namespace, claim):
            refusal = Refusal("VolumeNodeAffinity", f"the volume of claim {claim} cannot be reached from the node")
            yield partial(_check, terms, refusal)


def _check(terms: tuple[NodeTerm, ...], refusal: Refusal, node: Node) -> Refusal | None:
    # The scheduler shows a volume's terms only the node's labels, so matchFields pass on every node.
    for term in terms:
        if (term.labels or term.fields) and all(each.accepts(node.labels.get(each.key)) for each in term.labels):
            return None
    return refusal
