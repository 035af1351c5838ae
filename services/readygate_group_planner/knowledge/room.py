"""The cluster as the planner sees it: what is bound, what is assigned, and where room has appeared."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from readygate.decisions.holds import is_down, unfit_by
from readygate.events.facts import NodeFact, PodFact, RuleFact
from readygate.scheduling.budget import Budget, OutOfSteps
from readygate.scheduling.cluster import Cluster
from readygate.scheduling.devices.catalog import NETWORK
from readygate.scheduling.domain import Domain
from readygate.scheduling.filters import admits
from readygate.scheduling.filters.resources import how_many_fit
from readygate.scheduling.packing import holds
from readygate.scheduling.types import Amounts, Node, Pod, PodShape
from readygate.scheduling.wakeups import ClusterChanges

CHECK_STEPS = 200_000  # a plain member takes about 11


@dataclass(slots=True)
class RoomChanges:
    """What has happened since the last look."""

    cluster: ClusterChanges = field(default_factory=ClusterChanges)
    freed: bool = False
    freed_on: set[str] = field(default_factory=set)  # nodes
    reserved_in: set[str] = field(default_factory=set)  # pools whose reservations have changed
    may_help_any: bool = False  # what was freed, whatever those nodes and pools are
    narrowed: set[str] = field(default_factory=set)  # nodes that may take less than before
    node_labels: set[tuple[str, str]] = field(default_factory=set)  # of the nodes that changed, before and after
    lasting: bool = False  # `Room.lasting` has changed

    def __bool__(self) -> bool:
        cluster = self.cluster
        return (
            self.freed
            or self.lasting
            or bool(self.narrowed or cluster.namespaces or cluster.claims or cluster.device_claims)
        )


class Room:
    def __init__(self) -> None:
        self.cluster = Cluster()
        # The cluster as it would be once all work has ended: with only DaemonSets and what we do not manage.
        self.lasting = Cluster(claims_outlive_pods=False)
        self.cluster.storage.is_complete = self.lasting.storage.is_complete = True
        self.nodes: dict[str, NodeFact] = {}
        self.unfit: set[str] = set()  # down, or held by a rule
        self.assigned: dict[str, tuple[PodFact, str]] = {}  # unbound pods by UID, with the nodes kept for them
        self.changes = RoomChanges()
        self.version = 0  # goes up with every change
        self.lasting_version = 0
        self.nodes_version = 0
        self.touched: set[str] = set()  # for the pools to empty: nodes on which anything has changed
        self.freed_version = 0  # the version at which room last appeared
        self._freed_at: dict[str, int] = {}  # the same for each node, the latest last
        self._pods: dict[str, PodFact] = {}
        self._rules: dict[str, RuleFact] = {}
        self._unjudged: set[str] = set()
        self._totals: dict[tuple[tuple[str, ...], Domain], Counter[str]] = {}

    def set_node(self, name: str, node: NodeFact | None) -> None:
        old = self.nodes.pop(name, None)
        if node is None:
            self.cluster.remove_node(name)
            self.lasting.remove_node(name)
            self.unfit.discard(name)
        else:
            self.nodes[name] = node
            self.cluster.set_node(node)
            self._unjudged.add(name)
        if old is None or node is None or _schedulable_part(old) != _schedulable_part(node):
            if node:
                self.lasting.set_node(node)
            self._node_changed(name, filter(None, (old, node)))
        if node is None:
            self._freed_at.pop(name, None)

    def set_rule(self, name: str, rule: RuleFact | None) -> None:
        self._rules.pop(name, None)
        if rule:
            self._rules[name] = rule
        self._unjudged.update(self.nodes)

    def set_namespace(self, name: str, labels: Mapping[str, str] | None) -> None:
        for cluster in (self.cluster, self.lasting):
            if labels is None:
                cluster.remove_namespace(name)
            else:
                cluster.set_namespace(name, labels)
        self.changes.cluster.namespaces = True

    def note_claim_changed(self, key: str) -> None:
        self.changes.cluster.claims.add(key)
        self._lasting_changed()

    def note_storage_changed(self) -> None:
        self.changes.cluster.storage = True
        self._lasting_changed()

    def set_nomination(self, uid: str, pod: PodFact | None) -> None:
        versions = (self.cluster.nominated.get(uid), pod)
        self.cluster.set_nomination(uid, pod)
        self.note_nodes_changed({each.nominated_node for each in versions if each and each.nominated_node}, ())

    def note_nodes_changed(self, names: Collection[str], in_lasting: Collection[str]) -> None:
        """These nodes may take more than before, or less, though they and their pods are the same."""
        if names:
            self.note_freed(names)
            self.changes.narrowed.update(names)
        if in_lasting:
            self.nodes_version += 1
            self._lasting_changed()

    def put(self, pod: PodFact, node: str, lasts: bool = False) -> None:
        """The pod is bound to the node, or is to have room kept there. `lasts`: it is not expected to end."""
        old, old_node = self._pods.get(pod.uid), self.cluster.node_of(pod.uid)
        is_same = old is not None and old_node == node and _footprint(old) == _footprint(pod)
        if lasts != (self.lasting.node_of(pod.uid) is not None) or (lasts and not is_same):
            self.lasting.remove_pod(pod.uid)
            if lasts:
                self.lasting.set_pod(pod, node)
            self._lasting_changed()
        if old is pod and old_node == node:
            return
        self._pods[pod.uid] = pod
        self.touched.add(node)
        self.cluster.set_pod(pod, node)
        if pod.node_name:
            self.assigned.pop(pod.uid, None)
        else:
            self.assigned[pod.uid] = pod, node
        if is_same:
            return
        if not pod.node_name:
            self._totals.clear()
        if old and old_node:
            self._pod_moved(old)
            self.note_freed([old_node], is_local=True)
        self._pod_moved(pod)
        self.changes.narrowed.add(node)

    def remove(self, uid: str) -> None:
        if node := self.cluster.remove_pod(uid):
            self.assigned.pop(uid, None)
            self._pod_moved(pod := self._pods.pop(uid))
            may_free_more = pod.device_claims and NETWORK in self.cluster.unsettled_devices.catalog.nodes
            self.note_freed(self.nodes if may_free_more else [node], is_local=True)
            if self.lasting.remove_pod(uid):
                self._lasting_changed()

    def pods_on(self, name: str) -> list[PodFact]:
        return [self._pods[pod.uid] for pod in self.cluster.pods_on(name)]

    def note_freed(self, names: Iterable[str], is_local: bool = False, reserved_in: Iterable[str] = ()) -> None:
        """`is_local`: it does nothing for work that must keep off these nodes, unless in a pool of `reserved_in`."""
        self.version = self.freed_version = self.version + 1
        self.changes.freed = True
        self.changes.may_help_any |= not is_local
        self.changes.reserved_in.update(reserved_in)
        self._totals.clear()
        for name in names:
            self.changes.freed_on.add(name)
            self.touched.add(name)
            if name in self.nodes:
                self._freed_at.pop(name, None)
                self._freed_at[name] = self.version

    def freed_since(self, version: int) -> Iterator[Node]:
        for name, freed_at in reversed(self._freed_at.items()):
            if freed_at <= version:
                return
            yield self.nodes[name]

    def total_free(self, domain: Domain) -> Mapping[str, int]:
        """At least what the domain has free: pods that were bound since may not be counted."""
        if (domain.keys, domain) not in self._totals:
            total = self._totals[domain.keys, domain] = Counter()
            for name in self.cluster.domains(domain.keys).get(domain, {}).keys() - self.unfit:
                for resource, amount in self.cluster.free(name).items():
                    total[resource] += max(amount, 0)
        return self._totals[domain.keys, domain]

    def takes(
        self,
        members: Sequence[Pod],
        nodes: Mapping[str, str],
        domain: Domain,
        cluster: Cluster,
        narrower: Mapping[str, Domain] | None = None,
    ) -> bool:
        """Whether the members can go to these nodes of `cluster`, which is one of our two. See `holds`.

        Affinity and spread that are too costly to check are taken to hold, as they did when the nodes were chosen.
        """
        for name, is_exempt in {(nodes[member.uid], member.shape.topology_exempt) for member in members}:
            if name not in self.nodes or name in self.unfit or not (is_exempt or domain.contains(self.nodes[name])):
                return False
        if narrower and not all(
            narrower[pod.uid].contains(self.nodes[nodes[pod.uid]]) for pod in members if pod.uid in narrower
        ):
            return False
        try:
            return holds(cluster, members, nodes, domain.keys, Budget(CHECK_STEPS), narrower)
        except OutOfSteps:
            plain = [
                replace(each, shape=replace(each.shape, affinity=(), anti_affinity=(), spread=())) for each in members
            ]
        try:
            return holds(cluster, plain, nodes, domain.keys, Budget(CHECK_STEPS))
        except OutOfSteps:
            return True

    def most_ever_on(self, name: str, shape: PodShape, each: Amounts) -> int:
        """How many such pods the node takes once all work has ended, by amounts, selectors and tolerations alone."""
        count = how_many_fit(each, self.lasting.free(name))
        return count if count and admits(shape, self.nodes[name]) else 0

    def is_lost(self, domain: Domain) -> bool:
        return all(is_down(self.nodes[name]) for name in self.cluster.domains(domain.keys).get(domain, {}))

    def judge_nodes(self, now: float) -> None:
        for name in sorted(self._unjudged & self.nodes.keys()):
            node = self.nodes[name]
            if (is_down(node) or unfit_by(self._rules.values(), node, now) is not None) != (name in self.unfit):
                self.unfit ^= {name}
                self._node_changed(name, [node])
        self._unjudged.clear()

    def take_changes(self) -> RoomChanges:
        changes, self.changes = self.changes, RoomChanges()
        return changes

    def _node_changed(self, name: str, versions: Iterable[Node]) -> None:
        self.note_freed([name])
        self._lasting_changed()
        self.nodes_version += 1
        self.changes.cluster.nodes = True
        self.changes.cluster.pods += self.cluster.pods_on(
            name
        )  # they count for affinity and spread where the node does
        self.changes.narrowed.add(name)
        for node in versions:
            self.changes.node_labels.update(node.labels.items())

    def _lasting_changed(self) -> None:
        self.lasting_version += 1
        self.changes.lasting = True

    def _pod_moved(self, pod: PodFact) -> None:
        self.version += 1
        self.changes.cluster.pods.append(pod)


def _schedulable_part(node: NodeFact) -> object:
    return node.labels, node.taints, node.unschedulable, node.allocatable, is_down(node)


def _footprint(pod: PodFact) -> object:
    """All of a pod that matters to other pods. Its release changes none of it."""
    return pod.shape.requests, pod.labels, pod.deleted_at is None, pod.device_claims
