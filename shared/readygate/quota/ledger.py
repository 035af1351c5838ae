"""What each tenant uses, kept current one change at a time."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from readygate.events.facts import NamespaceFact, PodFact, PoolFact, TenantFact
from readygate.quota.amounts import Demand, Usage, demand_of
from readygate.quota.pools import Pool, Pools
from readygate.quota.tenancy import Tenancies, Tenancy
from readygate.scheduling.types import Node
from readygate.subscriptions import Subscriptions
from readygate.timers import Timers


def is_active(pod: PodFact, gate_prefixes: tuple[str, ...], now: float) -> bool:
    """Whether it counts toward its tenant: it has none of our gates, and has not ended.

    A pod past its deletion grace has ended, so that one which stays Terminating on a lost node uses no quota.
    """
    return pod.is_live(now) and not (pod.gates and any(gate.startswith(gate_prefixes) for gate in pod.gates))


@dataclass(eq=False)
class Account:
    """One tenant's use."""

    tenancy: Tenancy
    used: Usage = field(default_factory=Usage)  # by active pods, and by pods that are assumed to be
    in_flight: set[str] = field(default_factory=set)  # those of them that are not bound yet, by key
    unschedulable: set[str] = field(default_factory=set)  # those for which the scheduler has found no node

    @property
    def name(self) -> str:
        return self.tenancy.name

    @property
    def is_overdrawn(self) -> bool:
        return self.is_overdrawn_in(tuple(self.used.amounts.items()))

    def is_overdrawn_in(self, demand: Demand) -> bool:
        """Whether a ceiling that the demand counts toward is broken already."""
        return bool(self.used.exceeded_by(tuple((name, 0) for name, _ in demand), self.tenancy.limits))


class _Charge(NamedTuple):
    account: Account
    demand: Demand


class _Assumption(NamedTuple):
    uid: str
    since: float
    node: str
    pool: str  # if it has no node


class Ledger:
    """Facts may come in any order. Each setter takes None for an object that is gone. Call `settle` before reading."""

    def __init__(self, gate_prefixes: tuple[str, ...], now: float) -> None:
        self.tenancies = Tenancies(now)
        self.pools = Pools()  # change them through `set_pool` and `set_node`
        self.accounts: dict[str, Account] = {}  # by tenant
        self.changed: set[Account] = set()  # until `forget_changes`
        self.redefined: set[Account] = set()  # the same: those whose limits or namespaces have changed
        self.landed: set[Account] = set()  # the same: those that use as much as before, with fewer pods in flight
        self.grown: set[Account] = set()  # the same: those whose use has grown other than by `assume`
        self._prefixes = gate_prefixes
        self._account_of: dict[str, Account] = {}  # by served namespace
        self._pods: dict[str, dict[str, PodFact]] = {}  # by namespace, then by key
        self._charges: dict[str, _Charge] = {}
        self._assumed: dict[str, _Assumption] = {}
        self._nodes = Subscriptions()  # pods that ask for a pool's resource follow their nodes
        self._protected: set[str] = set()  # members whose group another member protects
        self._unsettled: dict[str, None] = {}
        self._timers = Timers()

    @classmethod
    def of(
        cls,
        namespaces: Iterable[NamespaceFact],
        tenants: Iterable[TenantFact],
        pods: Iterable[PodFact],
        gate_prefixes: tuple[str, ...],
        now: float,
        pools: Iterable[PoolFact] = (),
        nodes: Iterable[Node] = (),
    ) -> "Ledger":
        """For one look at a cluster. Most pods are bound, and for speed those are only added up: set none again."""
        ledger = cls(gate_prefixes, now)
        for namespace in namespaces:
            ledger.tenancies.set_namespace(namespace.name, namespace)
        for tenant in tenants:
            ledger.tenancies.set_tenant(tenant.name, tenant)
        for pool in pools:
            ledger.set_pool(pool.name, pool)
        for node in nodes if ledger.pools else ():
            ledger.set_node(node.name, node.labels)
        bound: dict[str, list[PodFact]] = defaultdict(list)
        for pod in pods:
            if not is_active(pod, gate_prefixes, now):
                continue
            if pod.node_name and not ledger.pools.are_asked_for_by(pod):
                bound[pod.namespace].append(pod)
            else:
                ledger.set_pod(pod.key, pod)
        ledger.settle(now)
        for name, running in bound.items():
            if account := ledger.account_of(name):
                account.used.add(demand_of(running, account.tenancy.limits))
        return ledger

    def account_of(self, namespace: str) -> Account | None:
        """None for a namespace that Readygate does not serve."""
        return self._account_of.get(namespace)

    def pods_in(self, namespace: str) -> Mapping[str, PodFact]:
        return self._pods.get(namespace, {})

    def pod(self, key: str) -> PodFact | None:
        return self.pods_in(key.partition("/")[0]).get(key)

    def set_pod(self, key: str, pod: PodFact | None) -> None:
        namespace = key.partition("/")[0]
        if pod:
            self._pods.setdefault(namespace, {})[key] = pod
        elif self._pods.get(namespace, {}).pop(key, None) and not self._pods[namespace]:
            del self._pods[namespace]
        if pod is None:
            self._protected.discard(key)
        self._unsettled[key] = None

    def set_pool(self, name: str, fact: PoolFact | None) -> bool:
        """Returns whether more than its status has changed."""
        had_pools = bool(self.pools)
        if has_changed := self.pools.set_pool(name, fact):
            self._unsettled |= {key: None for pods in self._pods.values() for key in pods}
            self.changed.update(self.accounts.values())
        if had_pools and not self.pools:
            self._nodes = Subscriptions()
        return has_changed

    def set_node(self, name: str, labels: Mapping[str, str] | None) -> None:
        if self.pools.set_node(name, labels):
            self._unsettled |= dict.fromkeys(self._nodes.followers(name))

    def protect(self, members: Collection[PodFact]) -> None:
        """For a group: if one member cannot be preempted, none can."""
        is_protected = any(pod.protected for pod in members)
        for pod in members:
            if (is_protected and not pod.protected) != (pod.key in self._protected):
                self._protected ^= {pod.key}
                self._unsettled[pod.key] = None

    def assume(self, pod: PodFact, now: float, node: str = "", pool: str = "") -> None:
        """Counts a gated pod as active from now on, because its release may be under way. `forget` undoes it."""
        self._assumed[pod.key] = _Assumption(pod.uid, now, node, pool)
        self._charge(pod.key, now)

    def assumed_since(self, pod: PodFact) -> float | None:
        assumed = self._assumed.get(pod.key)
        return assumed.since if assumed and assumed.uid == pod.uid else None

    def forget(self, pod: PodFact) -> None:
        if self.assumed_since(pod) is not None:
            del self._assumed[pod.key]
            self._unsettled[pod.key] = None

    def withdraw(self, stand_in: PodFact, now: float) -> None:
        """Undoes `set_pod` and `assume` at once, for a member that never existed."""
        self.forget(stand_in)
        self.set_pod(stand_in.key, None)
        self._charge(stand_in.key, now)

    def forget_changes(self) -> None:
        self.changed, self.redefined, self.landed, self.grown = set(), set(), set(), set()

    def next_change(self) -> float:
        return 0.0 if self._unsettled else min(self._timers.next_due(), self.tenancies.next_change())

    def settle(self, now: float) -> list[str]:
        """Takes in what was set. Returns the namespaces whose tenant or limits have changed."""
        if moved := self.tenancies.settle(now):
            self._reopen(moved)
        unsettled, self._unsettled = self._unsettled, {}
        for key in (*unsettled, *self._timers.pop_due(now)):
            if charge := self._charge(key, now):
                self.grown.add(charge.account)
        return moved

    def _reopen(self, namespaces: list[str]) -> None:
        for name in namespaces:
            self._account_of.pop(name, None)
            if tenancy := self.tenancies.by_namespace.get(name):
                account = self._account_of[name] = self.accounts.setdefault(tenancy.name, Account(tenancy))
                account.tenancy = tenancy
                self.changed.add(account)
                self.redefined.add(account)
            self._unsettled |= dict.fromkeys(self.pods_in(name))
        self.accounts = {account.name: account for account in self._account_of.values()}

    def _charge(self, key: str, now: float) -> _Charge | None:
        """Returns the charge if it is a new one."""
        pod, old = self.pod(key), self._charges.pop(key, None)
        was_in_flight = bool(old and key in old.account.in_flight)
        if old:
            old.account.in_flight.discard(key)
            old.account.unschedulable.discard(key)
        new = self._count(key, pod, now) if pod else None
        if self.pools:
            is_pooled = pod and new and pod.node_name and self.pools.are_asked_for_by(pod)
            self._nodes.set(key, (pod.node_name,) if pod and is_pooled else ())
        if new is None:
            self._timers.clear(key)
        if old != new:
            for charge, times in ((old, -1), (new, 1)):
                if charge:
                    charge.account.used.add(charge.demand, times)
                    self.changed.add(charge.account)
            return new
        if new and was_in_flight and key not in new.account.in_flight:
            self.landed.add(new.account)
        return None

    def _count(self, key: str, pod: PodFact, now: float) -> _Charge | None:
        account = self._account_of.get(pod.namespace)
        if account is None or (since := self._active_since(pod, now)) is None:
            return None
        limits = account.tenancy.limits
        if not (demand := demand_of([pod], limits)):
            return None
        if self.pools and not pod.daemon and (pool := self._pool_of(key, pod)):
            demand += pool.demand_of([pod], key in self._protected)
        changes_at = pod.deleted_at or math.inf
        if not pod.node_name and now < since + limits.in_flight_timeout:
            account.in_flight.add(key)
            changes_at = min(changes_at, since + limits.in_flight_timeout)
        if pod.unschedulable:
            account.unschedulable.add(key)
        self._timers.set(key, changes_at)
        charge = self._charges[key] = _Charge(account, demand)
        return charge

    def _active_since(self, pod: PodFact, now: float) -> float | None:
        if is_active(pod, self._prefixes, now):
            return max(pod.released_at or 0.0, pod.created)  # a copy of a pod carries the original's record
        return self.assumed_since(pod) if pod.is_live(now) else None

    def _pool_of(self, key: str, pod: PodFact) -> Pool | None:
        if (assumed := self._assumed.get(key)) and not (pod.node_name or pod.assignment):
            return self.pools.by_node.get(assumed.node) or self.pools.by_name.get(assumed.pool)
        return self.pools.of_pod(pod)
