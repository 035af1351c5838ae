"""The cluster as the planner sees it: what is bound, what is reserved, and where room has appeared."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from readygate.decisions.holds import is_down, unfit_by
from readygate.events.facts import NodeFact, PodFact, RuleFact
from readygate.scheduling.cluster import Cluster
from readygate.scheduling.indexes import Domain
from readygate.scheduling.types import AffinityTerm, Node


@dataclass(slots=True)
class Changes:
    """What has happened since the last look."""

    freed: bool = False
    narrowed: set[str] = field(default_factory=set)  # nodes that may take less than before
    node_labels: set[tuple[str, str]] = field(default_factory=set)  # of the nodes that changed, before and after
    pod_labels: list[Mapping[str, str]] = field(default_factory=list)  # of the pods that came or went
    repulsions: set[AffinityTerm] = field(default_factory=set)  # the anti-affinities of those pods
    nodes_changed: bool = False


class Room:
    def __init__(self) -> None:
        self.cluster = Cluster()
        self.nodes: dict[str, NodeFact] = {}
        self.unfit: set[str] = set()  # down, or held by a rule
        self.reserved: dict[str, tuple[PodFact, str]] = {}  # unbound members by UID, with their nodes
        self.version = 0  # goes up with every change
        self.freed_version = 0  # the version at which room last appeared
        self._freed_at: dict[str, int] = {}  # the same for each node, the latest last
        self._pods: dict[str, PodFact] = {}
        self._changes = Changes()
        self._rules: dict[str, RuleFact] = {}
        self._unjudged: set[str] = set()
        self._totals: dict[tuple[tuple[str, ...], Domain], Counter[str]] = {}

    def set_node(self, name: str, node: NodeFact | None) -> None:
        old = self.nodes.pop(name, None)
        if node is None:
            self.cluster.remove_node(name)
            self.unfit.discard(name)
        else:
            self.nodes[name] = node
            self.cluster.set_node(node)
            self._unjudged.add(name)
        if old is None or node is None or _schedulable_part(old) != _schedulable_part(node):
            self._node_changed(name, filter(None, (old, node)))
        if node is None:
            self._freed_at.pop(name, None)

    def set_rule(self, name: str, rule: RuleFact | None) -> None:
        self._rules.pop(name, None)
        if rule:
            self._rules[name] = rule
        self._unjudged.update(self.nodes)

    def put(self, pod: PodFact, node: str) -> None:
        """The pod is bound to the node, or is to have room kept there."""
        old, old_node = self._pods.get(pod.uid), self.cluster.node_of(pod.uid)
        if old is pod and old_node == node:
            return
        self._pods[pod.uid] = pod
        self.cluster.set_pod(pod, node)
        if pod.node_name:
            self.reserved.pop(pod.uid, None)
        else:
            self.reserved[pod.uid] = pod, node
            self._totals.clear()
        if old and old_node == node and _footprint(old) == _footprint(pod):
            return
        if old and old_node:
            self._pod_moved(old)
            self.note_freed([old_node])
        self._pod_moved(pod)
        self._changes.narrowed.add(node)

    def remove(self, uid: str) -> None:
        if node := self.cluster.remove_pod(uid):
            self.reserved.pop(uid, None)
            self._pod_moved(self._pods.pop(uid))
            self.note_freed([node])

    def note_freed(self, names: Iterable[str]) -> None:
        self.version = self.freed_version = self.version + 1
        self._changes.freed = True
        self._totals.clear()
        for name in names:
            if name in self.nodes:
                self._freed_at.pop(name, None)
                self._freed_at[name] = self.version

    def freed_since(self, version: int) -> Iterator[Node]:
        for name, freed_at in reversed(self._freed_at.items()):
            if freed_at <= version:
                return
            yield self.nodes[name]

    def total_free(self, keys: tuple[str, ...], domain: Domain) -> Mapping[str, int]:
        """At least what the domain has free: pods that were bound since may not be counted."""
        if (keys, domain) not in self._totals:
            total = self._totals[keys, domain] = Counter()
            for name in self.cluster.domains(keys).get(domain, {}).keys() - self.unfit:
                for resource, amount in self.cluster.free(name).items():
                    total[resource] += max(amount, 0)
        return self._totals[keys, domain]

    def is_lost(self, domain: Mapping[str, str]) -> bool:
        members = self.cluster.domains(domain).get(tuple(domain.values()), {})
        return all(is_down(self.nodes[name]) for name in members)

    def judge_nodes(self, now: float) -> None:
        for name in self._unjudged & self.nodes.keys():
            node = self.nodes[name]
            if (is_down(node) or unfit_by(self._rules.values(), node, now) is not None) != (name in self.unfit):
                self.unfit ^= {name}
                self._node_changed(name, [node])
        self._unjudged.clear()

    @property
    def has_freed(self) -> bool:
        return self._changes.freed

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        return changes

    def _node_changed(self, name: str, versions: Iterable[Node]) -> None:
        self.note_freed([name])
        self._changes.nodes_changed = True
        self._changes.narrowed.add(name)
        for node in versions:
            self._changes.node_labels.update(node.labels.items())

    def _pod_moved(self, pod: PodFact) -> None:
        self.version += 1
        self._changes.pod_labels.append(pod.labels)
        self._changes.repulsions.update(pod.shape.anti_affinity)


def _schedulable_part(node: NodeFact) -> object:
    return node.labels, node.taints, node.unschedulable, node.allocatable, is_down(node)


def _footprint(pod: PodFact) -> object:
    """All of a pod that matters to other pods. Its release changes none of it."""
    return pod.shape.requests, pod.labels, pod.deleted_at is None
