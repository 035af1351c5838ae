"""What kube-scheduler keeps in its cache: nodes, the pods on them, namespaces, volumes and devices."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from readygate.scheduling.budget import Budget
from readygate.scheduling.daemon_sets import DaemonSet, DaemonSets
from readygate.scheduling.devices.state import Devices, claim_keys
from readygate.scheduling.indexes import DomainIndex, LabelIndex
from readygate.scheduling.selector_sets import SelectorIndex
from readygate.scheduling.selectors import NodeTerm, Selector
from readygate.scheduling.storage import Storage, Volume, VolumeClaim
from readygate.scheduling.types import AffinityTerm, HostPort, Node, Pod, PodShape


def demand(shape: PodShape) -> tuple[tuple[str, int], ...]:
    """What one pod is sure to take from `Cluster.free`: its requests, its own devices, and one of `pods`."""
    return (*shape.requests, *shape.device_counts, ("pods", 1))


class Cluster:
    """A mutable view, kept current one change at a time. No update costs more in a larger cluster.

    Changes may come in any order: a pod can be set before its node, and stays when the node is removed.
    Set every pod that takes room (bound and not finished, even if terminating), and remove it when it finishes.
    What the readers return is live: do not change it, and copy it before you update the cluster in a loop over it.
    """

    def __init__(self, claims_outlive_pods: bool = True) -> None:
        """Without `claims_outlive_pods`, a device claim has its devices only while one of the pods here uses it."""
        self._nodes: dict[str, Node] = {}
        self.unsettled_devices = Devices(self._nodes, claims_outlive_pods)  # for its setters; read `devices`
        self._domains = DomainIndex(self._nodes)
        self._namespaces: dict[str, Mapping[str, str]] = {}
        self.storage = Storage()
        self.daemon_sets = DaemonSets()
        self.nominated: dict[str, Pod] = {}  # by UID
        self._pods: dict[str, Pod] = {}
        self._labels = LabelIndex(self._pods)
        self._node_of: dict[str, str] = {}
        self._pods_on: dict[str, dict[str, Pod]] = {}
        self._free: dict[str, dict[str, int]] = {}
        self._ports: dict[str, list[HostPort]] = {}
        self._anti_affinities: dict[tuple[AffinityTerm, str], Counter[str]] = {}
        self._anti_affinity_index: SelectorIndex[tuple[AffinityTerm, str]] = SelectorIndex()

    def set_node(self, node: Node) -> None:
        old = self._nodes.get(node.name)
        self._nodes[node.name] = node
        self._domains.update(old, node)
        if self.daemon_sets.by_key:
            self.daemon_sets.stale.add(node.name)
        if old is None or old.allocatable != node.allocatable:
            self._count_free(node)
            if self.unsettled_devices.catalog.classes:
                self.unsettled_devices.stale.add(node.name)

    def remove_node(self, name: str) -> None:
        self._domains.update(self._nodes.pop(name, None), None)
        self._free.pop(name, None)
        if self.daemon_sets.by_key:
            self.daemon_sets.stale.add(name)
        if name in self.unsettled_devices.totals:
            self.unsettled_devices.stale.add(name)

    def set_pod(self, pod: Pod, node_name: str | None = None) -> None:
        """Put the pod on `node_name` (a reservation), or on its own node, in place of any pod with its uid.

        With neither it takes no room, so an earlier reservation is dropped.
        """
        self.remove_pod(pod.uid)
        name = node_name or pod.node_name
        if not name:
            return
        self._pods[pod.uid] = self._pods_on.setdefault(name, {})[pod.uid] = pod
        self._node_of[pod.uid] = name
        self._labels.add(pod)
        self._charge(pod, name, 1)
        self._note_pod(pod, name, True)
        if pod.shape.host_ports:
            self._ports.setdefault(name, []).extend(pod.shape.host_ports)
        for term in pod.shape.anti_affinity:
            nodes = self._anti_affinities.setdefault((term, pod.namespace), Counter())
            if not nodes:
                self._anti_affinity_index.add(term.selector, (term, pod.namespace))
            nodes[name] += 1

    def remove_pod(self, uid: str) -> str | None:
        """Returns the node on which room was freed, or None if the pod was on none."""
        pod = self._pods.pop(uid, None)
        if pod is None:
            return None
        name = self._node_of.pop(uid)
        self._labels.remove(pod)
        self._charge(pod, name, -1)
        self._note_pod(pod, name, False)
        for port in pod.shape.host_ports:
            self._ports[name].remove(port)
        for term in pod.shape.anti_affinity:
            nodes = self._anti_affinities[term, pod.namespace]
            nodes[name] -= 1
            if not nodes[name]:
                del nodes[name]
            if not nodes:
                del self._anti_affinities[term, pod.namespace]
                self._anti_affinity_index.remove((term, pod.namespace))
        del self._pods_on[name][uid]
        if not self._pods_on[name]:
            del self._pods_on[name]
            self._ports.pop(name, None)
        return name

    def set_namespace(self, name: str, labels: Mapping[str, str]) -> None:
        self._namespaces[name] = {**labels, "kubernetes.io/metadata.name": name}

    def remove_namespace(self, name: str) -> None:
        self._namespaces.pop(name, None)

    def set_claim(self, namespace: str, name: str, node_affinity: tuple[NodeTerm, ...] = ()) -> None:
        """Record a BOUND claim, with its volume's `parse_node_affinity`. `storage` takes all the rest."""
        key = f"{namespace}/{name}"  # which no real volume has as its name
        self.storage.set_claim(key, VolumeClaim(volume=key))
        self.storage.set_volume(key, Volume(node_affinity=node_affinity))

    def remove_claim(self, namespace: str, name: str) -> None:
        self.storage.set_claim(f"{namespace}/{name}", None)
        self.storage.set_volume(f"{namespace}/{name}", None)

    def set_daemon_set(self, key: str, daemon_set: DaemonSet | None) -> None:
        self.daemon_sets.set(key, daemon_set, self._nodes)

    def set_nomination(self, uid: str, pod: Pod | None) -> None:
        """Give it every pod that has a `nominated_node`, and the same pod or None once it has not."""
        self.nominated.pop(uid, None)
        if pod and pod.nominated_node:
            self.nominated[uid] = pod

    def without(self, uids: Iterable[str], budget: Budget | None = None) -> AbstractContextManager[None]:
        """Inside the block, the cluster is as if these pods were gone. Make no other update there, and never await."""
        return self.assuming([(self._pods[uid], None) for uid in uids if uid in self._pods], budget)

    @contextmanager
    def assuming(self, moves: Iterable[tuple[Pod, str | None]], budget: Budget | None = None) -> Iterator[None]:
        """Inside the block, each pod is on the node given, or with None is gone. The same rules as for `without`."""
        before: list[tuple[str, Pod | None, str | None]] = []
        devices, vacated = self.unsettled_devices, set[str]()
        try:
            for pod, name in moves:
                if budget:  # this pays for the way back too, which must not fail
                    budget.spend(6 + len(pod.shape.host_ports) + 12 * len(pod.shape.anti_affinity))
                before.append((pod.uid, self._pods.get(pod.uid), self.remove_pod(pod.uid)))
                if name:
                    self.set_pod(pod, name)
                elif pod.device_claims:
                    vacated.update(key for key in claim_keys(pod) if key not in devices.assumed_gone)
            devices.assume_gone(vacated, True)
            yield
        finally:
            devices.assume_gone(vacated, False)
            for uid, old, name in reversed(before):
                self.remove_pod(uid)
                if old is not None:
                    self.set_pod(old, name)

    def copy(self) -> "Cluster":
        """An independent snapshot, on which another thread may plan while this cluster changes."""
        snapshot = Cluster()
        snapshot._nodes.update(self._nodes)  # in place, because the indexes refer to these two
        snapshot._pods.update(self._pods)
        snapshot.unsettled_devices = self.devices.copy(snapshot._nodes)
        snapshot._namespaces, snapshot.storage = self._namespaces.copy(), self.storage.copy()
        snapshot.daemon_sets, snapshot.nominated = self.daemon_sets.copy(), self.nominated.copy()
        snapshot._node_of = self._node_of.copy()
        snapshot._pods_on = {name: pods.copy() for name, pods in self._pods_on.items()}
        snapshot._free = {name: free.copy() for name, free in self._free.items()}
        snapshot._ports = {name: ports.copy() for name, ports in self._ports.items()}
        snapshot._anti_affinities = {term: nodes.copy() for term, nodes in self._anti_affinities.items()}
        snapshot._anti_affinity_index = self._anti_affinity_index.copy()
        return snapshot

    def emptied(self) -> "Cluster":
        """A copy with no pods, to ask whether something could ever fit. It does not follow later updates."""
        empty = Cluster()
        empty._namespaces, empty.storage = dict(self._namespaces), self.storage.emptied()
        empty._nodes.update(self._nodes)
        empty.unsettled_devices = self.devices.emptied(empty._nodes)
        self.daemon_sets.recount(self._nodes, self._pods_on)
        empty.daemon_sets = self.daemon_sets.emptied()
        empty._free = {name: node.allocatable.copy() for name, node in self._nodes.items()}
        for name, amounts in self.devices.totals.items():
            empty._free[name].update(amounts)
        return empty

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self._nodes

    def domains(self, keys: Iterable[str], budget: Budget | None = None) -> Mapping[Any, Mapping[str, Node]]:
        """The nodes that have all these labels, by `Domain` or its plain tuple. With no keys, `()` has every node."""
        return self._domains.by(tuple(keys), budget)

    def node_of(self, uid: str) -> str | None:
        """Where the pod is bound or reserved."""
        return self._node_of.get(uid)

    def pods_on(self, node_name: str) -> Collection[Pod]:
        return self._pods_on.get(node_name, {}).values()

    def free(self, node_name: str) -> Mapping[str, int]:
        """A known node's `allocatable` less what its pods take. Negative where it is overcommitted."""
        if self.unsettled_devices.stale:
            self._settle_devices()
        return self._free[node_name]

    @property
    def free_by_node(self) -> Mapping[str, Mapping[str, int]]:
        if self.unsettled_devices.stale:
            self._settle_devices()
        return self._free

    def allocatable(self, node_name: str) -> Mapping[str, int]:
        """The node's own, and its DRA devices as `Devices.amounts` counts them."""
        own, devices = self._nodes[node_name].allocatable, self.devices.totals.get(node_name)
        return own | devices if devices else own

    def device_count(self, node_name: str, device_class: str) -> int:
        """How many DRA devices of the class the node itself has, whether free, allocated or tainted."""
        return self.unsettled_devices.catalog.count(node_name, device_class)

    @property
    def devices(self) -> Devices:
        if self.unsettled_devices.stale:
            self._settle_devices()
        return self.unsettled_devices

    def ports(self, node_name: str) -> Collection[HostPort]:
        return self._ports.get(node_name, ())

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        return self._namespaces.get(name) or {"kubernetes.io/metadata.name": name}

    def claim(self, namespace: str, name: str) -> tuple[NodeTerm, ...] | None:
        """The node affinity of a bound claim, `()` if it has none, and None if the claim is not bound."""
        if not (volume := self.storage.volume_of(f"{namespace}/{name}")):
            return None
        return self.storage.volumes[volume].node_affinity if volume in self.storage.volumes else ()

    @property
    def missing_daemons(self) -> Mapping[str, tuple[str, ...]]:
        """By node, the DaemonSets that should have a pod there and have none."""
        if self.daemon_sets.stale:
            self.daemon_sets.recount(self._nodes, self._pods_on)
        return self.daemon_sets.missing

    def pods_matching(self, selector: Selector) -> Iterator[tuple[Pod, Node]]:
        """The pods of any namespace that match and are on a known node."""
        for pod in self._labels.matching(selector):
            if node := self._nodes.get(self._node_of[pod.uid]):
                yield pod, node

    def pods_that_may_match(self, selectors: Iterable[Selector], budget: Budget) -> Collection[Pod]:
        """All pods that match one of the selectors, and maybe others. Their nodes may be unknown."""
        return self._labels.candidates(selectors, budget)

    def anti_affinities_that_may_match(self, labels: Collection[tuple[str, str]]) -> list[tuple[AffinityTerm, str]]:
        """The keys of `anti_affinities` that select a pod with some of these labels, and maybe others."""
        return self._anti_affinity_index.candidates(labels)

    def anti_affinities(self) -> Mapping[tuple[AffinityTerm, str], Mapping[str, int]]:
        """For each distinct anti-affinity term and its pods' namespace, how many such pods are on each node."""
        return self._anti_affinities

    def _note_pod(self, pod: Pod, node_name: str, has_come: bool) -> None:
        if pod.claims:
            self.storage.note_pod(pod, node_name, has_come)
        if pod.device_claims or self.unsettled_devices.catalog.served:
            self.unsettled_devices.note_pod(pod, node_name, has_come)
        if pod.namespace in self.daemon_sets.namespaces:
            self.daemon_sets.stale.add(node_name)

    def _settle_devices(self) -> None:
        devices = self.unsettled_devices
        for node in devices.recount(self._pods_on):
            self._count_free(node)
            self._free[node.name].update(devices.amounts(node, only_free=True) if node.name in devices.totals else {})

    def _count_free(self, node: Node) -> None:
        self._free[node.name] = dict(node.allocatable)
        for pod in self.pods_on(node.name):
            self._charge(pod, node.name, 1)

    def _charge(self, pod: Pod, node_name: str, count: int) -> None:
        free = self._free.get(node_name)
        if free is not None:
            for resource, amount in demand(pod.shape):
                free[resource] = free.get(resource, 0) - count * amount
