"""What the filters have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from readygate.scheduling.cluster import Cluster
from readygate.scheduling.types import AffinityTerm, Node, Pod, Refusal

Check = Callable[[Node], Refusal | None]  # one filter, prepared for one pod


class Tally(ABC):
    """A check that rests on how many related pods are in each domain. Packing moves the counts as it tries nodes."""

    def __init__(self, pod: Pod, cluster: Cluster) -> None:
        self.pod = pod
        self.cluster = cluster
        self.counts: dict[tuple[str, str], int] = {}  # by topology key and value, without zeros

    @abstractmethod
    def __call__(self, node: Node) -> Refusal | None: ...

    @abstractmethod
    def keys_for(self, other: Pod) -> tuple[str, ...]:
        """The topology keys under which that pod counts; empty if it is unrelated."""

    def add(self, keys: Iterable[str], node: Node, count: int) -> None:
        for key in keys:
            if (value := node.labels.get(key)) is not None:
                self.counts[key, value] = total = self.counts.get((key, value), 0) + count
                if not total:
                    del self.counts[key, value]

    def within(self, nodes: Iterable[Node]) -> "Tally":
        """The check as it would be if the pod's node selector allowed only these nodes."""
        return self


def selects(term: AffinityTerm, own_namespace: str, other: Pod, cluster: Cluster) -> bool:
    """Whether the term, on a pod in `own_namespace`, is about the other pod."""
    if not term.selector.matches(other.labels):
        return False
    if term.namespace_selector is None:
        return other.namespace in (term.namespaces or (own_namespace,))
    return other.namespace in term.namespaces or term.namespace_selector.matches(
        cluster.namespace_labels(other.namespace)
    )
