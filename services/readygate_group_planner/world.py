"""Takes in facts, and notes which groups they concern."""

from collections.abc import Iterator
from itertools import chain

from readygate.decisions.gates import Policies, wait_keys
from readygate.events.facts import GroupFact, NamespaceFact, PodFact, PolicyFact, TenantFact
from readygate.events.verdicts import PodVerdict
from readygate_group_planner.group import Group
from readygate_group_planner.ledger import Ledger
from readygate_group_planner.room import Room
from readygate_group_planner.volumes import Volumes


class World:
    """Facts may come in any order. Each setter takes None for an object that is gone."""

    def __init__(self, gate_prefixes: tuple[str, ...]) -> None:
        self.room = Room()
        self.volumes = Volumes(self.room.cluster)
        self.ledger = Ledger()
        self.groups: dict[str, Group] = {}
        self.policies = Policies((), gate_prefixes)
        self.verdicts: dict[str, PodVerdict] = {}
        self.dirty: set[str] = set()  # groups to look at again
        self._pods: dict[str, PodFact] = {}
        self._uncharged: set[str] = set()
        self._namespaces: dict[str, NamespaceFact] = {}
        self._tenants: dict[str, TenantFact] = {}
        self._tenancies_changed = False
        self._policies: dict[str, PolicyFact] = {}
        self._waiters: dict[str, set[str]] = {}  # groups, by the key of a verdict

    def set_pod(self, key: str, pod: PodFact | None) -> None:
        old = self._pods.pop(key, None)
        if old and (group := self._group_of(old)):
            del group.members[old.uid]
        if old and (pod is None or pod.finished or (pod.uid, pod.group) != (old.uid, old.group)):
            self.room.remove(old.uid)
        if pod:
            self._pods[key] = pod
            if group := self._group_of(pod):
                group.members[pod.uid] = pod
            if pod.node_name and not pod.finished:
                self.room.put(pod, pod.node_name)
        self._uncharged.add(key)

    def set_group(self, key: str, fact: GroupFact | None, certain: bool = False) -> None:
        if self._group(key).learn(fact, certain):
            self.dirty.add(key)

    def set_namespace(self, name: str, namespace: NamespaceFact | None) -> None:
        old = self._namespaces.pop(name, None)
        if namespace:
            self._namespaces[name] = namespace
            self.room.cluster.set_namespace(name, namespace.labels)
        else:
            self.room.cluster.remove_namespace(name)
        self._tenancies_changed = True
        for group in self.groups.values():
            if group.namespace == name:
                self.dirty.add(group.key)
            if old and namespace and group.query:  # an affinity may select namespaces by label
                group.query.forget_miss()
                self.dirty.add(group.key)

    def set_tenant(self, name: str, tenant: TenantFact | None) -> None:
        self._tenants.pop(name, None)
        if tenant:
            self._tenants[name] = tenant
        self._tenancies_changed = True

    def set_policy(self, name: str, policy: PolicyFact | None) -> None:
        self._policies.pop(name, None)
        if policy:
            self._policies[name] = policy
        self.policies = Policies(self._policies.values(), self.policies.prefixes)
        self.dirty.update(key for key, group in self.groups.items() if group.roster.gated)

    def set_verdict(self, key: str, verdict: PodVerdict | None) -> None:
        self.verdicts.pop(key, None)
        if verdict:
            self.verdicts[key] = verdict
        self.dirty.update(self._waiters.get(key, ()))

    def serves(self, group: Group) -> bool:
        namespace = self._namespaces.get(group.namespace)
        return namespace is not None and namespace.served

    def members_of_groups(self) -> Iterator[str]:
        return chain.from_iterable(group.members for group in self.groups.values() if group.fact)

    def follow_verdicts(self, group: Group) -> None:
        wanted = {key for pod in group.members.values() if pod.gates for key in wait_keys(pod, self.policies)}
        for key in group.wait_keys - wanted:
            self._waiters[key].discard(group.key)
            if not self._waiters[key]:
                del self._waiters[key]
        for key in wanted:
            self._waiters.setdefault(key, set()).add(group.key)
        group.wait_keys = wanted

    def settle(self, now: float) -> None:
        """Works out what follows from a batch of facts."""
        self.room.judge_nodes(now)
        if self._tenancies_changed and self.ledger.reopen(self._namespaces, list(self._tenants.values())):
            self._uncharged.update(self._pods)
            self.dirty.update(self.groups)
        for key in self._uncharged:
            self.ledger.charge(key, self._pods.get(key), now)
        self.ledger.end_graces(now)
        self._uncharged, self._tenancies_changed = set(), False

    def _group_of(self, pod: PodFact) -> Group | None:
        if not pod.group or pod.native_group:
            return None
        key = f"{pod.namespace}/{pod.group}"
        self.dirty.add(key)
        return self._group(key)

    def _group(self, key: str) -> Group:
        return self.groups.get(key) or self.groups.setdefault(key, Group(key))
