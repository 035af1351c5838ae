"""kube-scheduler's PodTopologySpread, for `whenUnsatisfiable: DoNotSchedule`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy

from readygate.scheduling.cluster import Cluster
from readygate.scheduling.filters import node_affinity
from readygate.scheduling.filters.base import Tally
from readygate.scheduling.taints import blocking_taint
from readygate.scheduling.types import Node, Pod, Refusal, Spread


class Skew(Tally):
    """One constraint. Unlike the other tallies it keeps zeros, for an empty domain sets the minimum."""

    _domains_with: Counter[int]  # how many domains have each count, which keeps the minimum cheap
    _least: int

    def __init__(self, spread: Spread, pod: Pod, cluster: Cluster) -> None:
        super().__init__(pod, cluster)
        self.spread = spread
        key = spread.topology_key
        self._itself = int(spread.selector.matches(pod.labels))
        self._unlabelled = Refusal("TopologySpread", f"the node lacks the label {key}, over which it must spread")
        self._skewed = Refusal(
            "TopologySpread", f"pods with {spread.selector} would exceed maxSkew {spread.max_skew} over {key}"
        )
        # What each node that takes part has now.
        self._on_node = {node.name: 0 for node in cluster.nodes.values() if self._takes_part(node)}
        for other, node in cluster.pods_matching(spread.selector) if spread.selector.requirements else ():
            if node.name in self._on_node and self.keys_for(other):
                self._on_node[node.name] += 1
        self._count(cluster.nodes.values())

    def keys_for(self, other: Pod) -> tuple[str, ...]:
        selector = self.spread.selector
        counted = other.namespace == self.pod.namespace and other.deleted_at is None and selector.matches(other.labels)
        # The scheduler counts no pod at all for an empty selector.
        return (self.spread.topology_key,) if counted and selector.requirements else ()

    def within(self, nodes: Iterable[Node]) -> "Skew":
        if not self.spread.honor_node_affinity:
            return self
        narrowed = copy(self)
        narrowed._count(nodes)
        return narrowed

    def add(self, keys: Iterable[str], node: Node, count: int) -> None:
        """Takes one pod at a time: `count` is 1 or -1."""
        if node.name not in self._on_node:
            return
        for key in keys:
            before = self.counts[key, node.labels[key]]
            self.counts[key, node.labels[key]] = after = before + count
            self._domains_with[before] -= 1
            self._domains_with[after] += 1
            if after < self._least or not self._domains_with[self._least]:
                self._least = after

    @property
    def has_enough_domains(self) -> bool:
        """With fewer than `minDomains`, the minimum counts as zero."""
        return len(self.counts) >= self.spread.min_domains

    def __call__(self, node: Node) -> Refusal | None:
        key = self.spread.topology_key
        value = node.labels.get(key)
        if value is None:
            return self._unlabelled
        skew = self.counts.get((key, value), 0) + self._itself - (self._least if self.has_enough_domains else 0)
        return self._skewed if skew > self.spread.max_skew else None

    def _takes_part(self, node: Node) -> bool:
        shape = self.pod.shape
        return (
            all(each.topology_key in node.labels for each in shape.spread)
            and not (self.spread.honor_node_affinity and node_affinity.check(shape, node))
            and not (self.spread.honor_taints and blocking_taint(shape.tolerations, node.taints))
        )

    def _count(self, nodes: Iterable[Node]) -> None:
        key = self.spread.topology_key
        self.counts = {}
        for node in nodes:
            if (count := self._on_node.get(node.name)) is not None:
                self.counts[key, node.labels[key]] = self.counts.get((key, node.labels[key]), 0) + count
        self._domains_with = Counter(self.counts.values())
        self._least = min(self._domains_with, default=0)


def prepare(pod: Pod, cluster: Cluster) -> Iterator[Tally]:
    for spread in pod.shape.spread:
        yield Skew(spread, pod, cluster)
