"""kube-scheduler's InterPodAffinity: required affinity."""

from collections.abc import Iterator

from readygate.scheduling.cluster import Cluster
from readygate.scheduling.filters.base import Tally, selects
from readygate.scheduling.types import Node, Pod, Refusal


class Attraction(Tally):
    """Only a pod that matches ALL terms counts, terminating or not."""

    def __init__(self, pod: Pod, cluster: Cluster) -> None:
        super().__init__(pod, cluster)
        terms = pod.shape.affinity
        self.keys = tuple(term.topology_key for term in terms)
        self._matches_itself = bool(self.keys_for(pod))
        wanted = " and ".join(f"{term.selector} in the same {term.topology_key}" for term in terms)
        self._refusal = Refusal("PodAffinity", f"it needs a pod with {wanted}")
        for other, node in cluster.pods_matching(terms[0].selector):
            self.add(self.keys_for(other), node, 1)

    @property
    def is_first(self) -> bool:
        """The first of a set of pods that want each other may go to any node that has the labels."""
        return self._matches_itself and not self.counts

    def keys_for(self, other: Pod) -> tuple[str, ...]:
        wanted = all(selects(term, self.pod.namespace, other, self.cluster) for term in self.pod.shape.affinity)
        return self.keys if wanted else ()

    def __call__(self, node: Node) -> Refusal | None:
        for key in self.keys:
            value = node.labels.get(key)
            if value is None or not ((key, value) in self.counts or self.is_first):
                return self._refusal
        return None


def prepare(pod: Pod, cluster: Cluster) -> Iterator[Tally]:
    if pod.shape.affinity:
        yield Attraction(pod, cluster)
