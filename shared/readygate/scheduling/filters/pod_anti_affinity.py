"""kube-scheduler's InterPodAffinity: required anti-affinity, in both directions. Terminating pods count."""

from collections.abc import Iterable, Iterator

from readygate.scheduling.cluster import Cluster
from readygate.scheduling.filters.base import Tally, selects
from readygate.scheduling.types import Node, Pod, Refusal


class Repulsion(Tally):
    """Closes every domain that has a pod counted. A node without the label is in no domain, and stays open."""

    reason: str
    message: str

    def __init__(self, pod: Pod, cluster: Cluster) -> None:
        super().__init__(pod, cluster)
        self._refusals: dict[str, Refusal] = {}

    def add(self, keys: Iterable[str], node: Node, count: int) -> None:
        for key in keys:
            if key not in self._refusals:
                self._refusals[key] = Refusal(self.reason, self.message.format(key))
        super().add(keys, node, count)

    def __call__(self, node: Node) -> Refusal | None:
        for key, refusal in self._refusals.items():
            if (key, node.labels.get(key)) in self.counts:
                return refusal
        return None

    def _keys_between(self, owner: Pod, other: Pod) -> tuple[str, ...]:
        terms = owner.shape.anti_affinity
        return tuple(term.topology_key for term in terms if selects(term, owner.namespace, other, self.cluster))


class _ItsOwn(Repulsion):
    reason = "PodAntiAffinity"
    message = "its anti-affinity forbids a pod that is in the same {}"

    def __init__(self, pod: Pod, cluster: Cluster) -> None:
        super().__init__(pod, cluster)
        for term in pod.shape.anti_affinity:
            for other, node in cluster.pods_matching(term.selector):
                if selects(term, pod.namespace, other, cluster):
                    self.add((term.topology_key,), node, 1)

    def keys_for(self, other: Pod) -> tuple[str, ...]:
        return self._keys_between(self.pod, other)


class _OfOthers(Repulsion):
    reason = "ExistingPodAntiAffinity"
    message = "the anti-affinity of a pod in the same {} forbids it"

    def __init__(self, pod: Pod, cluster: Cluster) -> None:
        super().__init__(pod, cluster)
        for (term, namespace), node_names in cluster.anti_affinities().items():
            if selects(term, namespace, pod, cluster):
                for name in node_names:
                    if node := cluster.nodes.get(name):
                        self.add((term.topology_key,), node, 1)

    def keys_for(self, other: Pod) -> tuple[str, ...]:
        return self._keys_between(other, self.pod)


def prepare(pod: Pod, cluster: Cluster) -> Iterator[Tally]:
    if pod.shape.anti_affinity:
        yield _ItsOwn(pod, cluster)
    yield _OfOthers(pod, cluster)
