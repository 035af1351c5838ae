"""Sorts every pod into its tenant's usage or its tenant's queue, and keeps that current one change at a time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from readygate.api import names
from readygate.decisions.gates import Policies, Standing, standing_of, wait_keys
from readygate.decisions.tenants import Demand, demand_of, never_fits, tenancy_of
from readygate.events import facts
from readygate.events.verdicts import PlacedMember, Placement, PodVerdict
from readygate.events.watermark import CLOCK_SKEW
from readygate.timers import Timers
from readygate_gate_releaser.backlog import Backlog
from readygate_gate_releaser.tenant_queue import TenantQueue, Unit
from readygate_gate_releaser.writes import Release

PLACEMENTS_INPUT = "placements"  # stands for all of the planner's watermarks
_NATIVE = "native:"
_GANG = "gang:"


@dataclass(frozen=True, slots=True)
class Inputs:
    pods: Mapping[str, facts.PodFact] = field(default_factory=dict)
    namespaces: Mapping[str, facts.NamespaceFact] = field(default_factory=dict)
    tenants: Mapping[str, facts.TenantFact] = field(default_factory=dict)
    policies: Mapping[str, facts.PolicyFact] = field(default_factory=dict)
    verdicts: Mapping[str, PodVerdict] = field(default_factory=dict)
    placements: Mapping[str, Placement] = field(default_factory=dict)


@dataclass(slots=True)
class Entry:
    """How one pod is counted."""

    pod: facts.PodFact
    queue: TenantQueue
    charge: Demand = ()  # if it is active
    in_flight: bool = False
    standing: Standing | None = None  # if it is gated
    reason: str = ""  # why it is gated
    waits: tuple[str, ...] = ()
    group: str = ""


class Ledger:
    def __init__(self, inputs: Inputs, prefixes: tuple[str, ...]) -> None:
        self.policies = Policies((), prefixes)
        self.entries: dict[str, Entry] = {}
        self.gated: dict[str, Entry] = {}
        self.unserved: dict[str, facts.PodFact] = {}  # with our gates, in a namespace that is not managed
        self.queues: dict[str, TenantQueue] = {}
        self.claims: dict[str, Release] = {}  # counted as released, though the facts don't show it yet
        self.failed: dict[str, tuple[int, float]] = {}  # by unit: how often, and until when it is left alone
        self.stirred: set[TenantQueue] = set()  # those that may be able to release more than before
        self.backlog = Backlog()
        self.deadlines = Timers()  # when to look at a pod's expiry
        self._inputs = inputs
        self._queue_of: dict[str, TenantQueue] = {}  # by served namespace
        self._pods_in: dict[str, set[str]] = defaultdict(set)
        self._waiting: dict[str, set[str]] = defaultdict(set)  # by verdict
        self._members: dict[str, set[str]] = defaultdict(set)  # the gated ones, by group
        self._group_units: dict[str, tuple[TenantQueue, list[str]]] = {}
        self._dirty_pods: dict[str, None] = {}
        self._dirty_groups: set[str] = set()
        self._dirty_namespaces: set[str] = set()
        self._policies_changed = False
        self._timers = Timers()

    def pod_changed(self, key: str) -> None:
        self._dirty_pods[key] = None

    def verdict_changed(self, key: str) -> None:
        self._defer(self._waiting.get(key, ()))

    def placement_changed(self, key: str) -> None:
        self._dirty_groups.add(_GANG + key)

    def namespace_changed(self, name: str) -> None:
        self._dirty_namespaces.add(name)

    def tenants_changed(self) -> None:
        self._dirty_namespaces.update(self._inputs.namespaces)

    def policies_changed(self) -> None:
        self._policies_changed = True

    def next_change(self) -> float:
        return 0.0 if self.backlog else self._timers.next_due()

    def refresh(self, now: float, tenants_known_at: float) -> None:
        if self._policies_changed:
            self._policies_changed = False
            self.policies = Policies(self._inputs.policies.values(), self.policies.prefixes)
            self._defer(self.gated)
        if self._dirty_namespaces:
            self._assign_namespaces()
        self._dirty_pods |= dict.fromkeys(self._timers.pop_due(now))
        self.stirred.update(self.backlog)
        self._dirty_pods |= dict.fromkeys(self.backlog.take())
        while self._dirty_pods or self._dirty_groups:
            pods, self._dirty_pods = self._dirty_pods, {}
            for key in pods:
                self._forget(key)
                self._enter(key, now, tenants_known_at)
            while self._dirty_groups:
                self._queue_group(self._dirty_groups.pop(), now)

    def claim(self, release: Release) -> None:
        self.claims[release.pod.key] = release
        self.pod_changed(release.pod.key)

    def unclaim(self, release: Release) -> None:
        key = release.pod.key
        if self.claims.get(key) is release:
            del self.claims[key]
            self.pod_changed(key)

    def finish(self, release: Release) -> None:
        """Queues a member of a gang that has begun."""
        release.must_finish = release.is_due = True
        self.pod_changed(release.pod.key)

    def still_stands(self, release: Release) -> bool:
        """Its verdicts and its placement have not been withdrawn since it was taken from the queue."""
        if placed := release.placement:
            current = self._inputs.placements.get(f"{placed.namespace}/{placed.name}")
            if current is None or (current.id, current.committed) != (placed.id, True):
                return False
        pods = (each.pod for each in (release, *release.followers))
        return not any(standing_of(pod, self.policies, self._inputs.verdicts).reason for pod in pods)

    def _defer(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.backlog.add(self.entries[key].queue, key)

    def _assign_namespaces(self) -> None:
        names_, self._dirty_namespaces = self._dirty_namespaces, set()
        before = {name: queue.tenancy for name, queue in self.queues.items()}
        for name in names_:
            namespace, old = self._inputs.namespaces.get(name), self._queue_of.pop(name, None)
            new = None
            if namespace and namespace.served:
                tenancy = tenancy_of(namespace, self._inputs.tenants.values())
                new = self._queue_of[name] = self.queues.setdefault(tenancy.name, TenantQueue(tenancy))
                new.tenancy = tenancy
            if new is not old or (new and new.tenancy != before.get(new.tenancy.name)):
                self._dirty_pods |= dict.fromkeys(self._pods_in.get(name, ()))
        self.queues = {queue.tenancy.name: queue for queue in self._queue_of.values()}

    def _forget(self, key: str) -> None:
        self._timers.clear(key)
        self.deadlines.clear(key)
        self.gated.pop(key, None)
        self.unserved.pop(key, None)
        if entry := self.entries.pop(key, None):
            entry.queue.usage.remove(entry.charge)
            entry.queue.in_flight -= entry.in_flight
            entry.queue.unschedulable -= bool(entry.charge) and entry.pod.unschedulable
            entry.queue.remove(key)
            entry.queue.finishing.pop(key, None)
            self.stirred.add(entry.queue)
            for wait in entry.waits:
                _discard(self._waiting, wait, key)
            if entry.group:
                _discard(self._members, entry.group, key)
                self._dirty_groups.add(entry.group)

    def _enter(self, key: str, now: float, tenants_known_at: float) -> None:
        pod, namespace = self._inputs.pods.get(key), key.partition("/")[0]
        gates = self.policies.our_gates(pod) if pod and pod.gates else ()
        queue = self._queue_of.get(namespace)
        claim = self.claims.get(key)
        if claim and not (pod and gates and queue and pod.uid == claim.pod.uid and not pod.finished):
            self._settle(claim, pod)
            claim = None
        if not gates:
            self.failed.pop(key, None)
        if pod is None:
            _discard(self._pods_in, namespace, key)
            return
        self._pods_in[namespace].add(key)
        if queue is None and gates and not pod.finished:
            self.unserved[key] = pod
        if queue is None or not pod.is_live(now):
            return
        entry = self.entries[key] = Entry(pod, queue)
        if claim:
            claim.tenant = queue.tenancy.name  # its namespace may have moved to another tenant since
            if claim.is_due:
                queue.finishing[key] = claim
                self.stirred.add(queue)
        if claim or not gates:
            self._charge(entry, now if claim else pod.released_at or pod.created, now)
        elif pod.deleted_at is None:
            self._hold(entry, now, tenants_known_at)

    def _settle(self, claim: Release, pod: facts.PodFact | None) -> None:
        """The facts have caught up with a claim."""
        self.unclaim(claim)
        if claim.in_doubt:
            has_gone = pod is not None and pod.uid == claim.pod.uid and pod.released_at is not None
            for follower in claim.followers:
                (self.finish if has_gone else self.unclaim)(follower)

    def _charge(self, entry: Entry, released_at: float, now: float) -> None:
        pod, queue = entry.pod, entry.queue
        entry.charge = demand_of([pod], queue.tenancy.limits)
        queue.usage.add(entry.charge)
        lands_at = released_at + queue.tenancy.limits.in_flight_timeout
        entry.in_flight = not pod.node_name and now < lands_at
        queue.in_flight += entry.in_flight
        queue.unschedulable += pod.unschedulable
        self._timers.set(pod.key, min(lands_at if entry.in_flight else math.inf, pod.deleted_at or math.inf))

    def _hold(self, entry: Entry, now: float, tenants_known_at: float) -> None:
        pod, key, tenancy = entry.pod, entry.pod.key, entry.queue.tenancy
        self.gated[key] = entry
        entry.waits = wait_keys(pod, self.policies)
        for wait in entry.waits:
            self._waiting[wait].add(key)
        if names.GANG_GATE in pod.gates:
            entry.group = f"{_GANG}{pod.namespace}/{pod.group}"
        elif pod.native_group:
            entry.group = f"{_NATIVE}{pod.namespace}/{pod.native_group}"
        if entry.group:
            self._members[entry.group].add(key)
            self._dirty_groups.add(entry.group)
        standing = entry.standing = standing_of(pod, self.policies, self._inputs.verdicts)
        if standing.unmet and pod.deadlines:
            self.deadlines.set(key, min(clock.deadline for clock in pod.deadlines.values()))
        if standing.reason:
            entry.reason = standing.reason
        elif now >= standing.valid_until:
            entry.reason = "SignalExpired"
        elif (
            names.TENANT_GATE in pod.gates and not tenancy.resource and tenants_known_at < pod.created + 1 + CLOCK_SKEW
        ):
            # Admission saw a Tenant. Its fact may still be on its way, and the default limits would be too lax.
            entry.reason = "TenantNotSeenYet"
            self._timers.set(key, now + 0.5)
        else:
            self._timers.set(key, standing.valid_until)
            entry.reason = "Gang" if entry.group else ""
            if not entry.group:
                self._queue_unit(key, [entry], now)

    def _queue_group(self, group: str, now: float) -> None:
        old_queue, old_units = self._group_units.pop(group, (None, []))
        for unit in old_units:
            if old_queue:
                old_queue.remove(unit)
                self.stirred.add(old_queue)
        members = [self.entries[key] for key in self._members.get(group, ())]
        if not members:
            if group.removeprefix(_GANG) not in self._inputs.placements:
                self.failed.pop(group, None)
            return
        for member in members:
            if member.reason in ("Queued", "NeverFits", "WriteFailed"):
                member.reason = "Gang"
        placement, units = self._inputs.placements.get(group.removeprefix(_GANG)), []
        if group.startswith(_NATIVE):
            units = [(group, members)] if all(member.reason == "Gang" for member in members) else []
        elif placement:
            units = self._units_of(group, placement, members)
        self._group_units[group] = members[0].queue, [key for key, _ in units]
        for key, entries in units:
            self._queue_unit(key, entries, now, placement)

    def _units_of(self, group: str, placement: Placement, members: list[Entry]) -> list[tuple[str, list[Entry]]]:
        by_uid = {entry.pod.uid: entry for entry in members}
        placed = [(by_uid[member.uid], member) for member in placement.members if member.uid in by_uid]
        if placement.whole and placement.committed and (placement.begun or self._has_begun(placement)):
            for entry, member in placed:
                release = self._release_of(entry, placement, member)
                entry.queue.bucket.tokens -= 1
                self.claim(release)
                self.finish(release)
            return []
        ready = [entry for entry, _ in placed if entry.reason == "Gang" and not self.policies.foreign_gates(entry.pod)]
        if not placement.whole:
            return [(entry.pod.key, [entry]) for entry in ready]
        return [(group, ready)] if ready and len(ready) == len(placement.members) else []

    def _has_begun(self, placement: Placement) -> bool:
        pods = (self._inputs.pods.get(f"{placement.namespace}/{member.name}") for member in placement.members)
        return any(pod and pod.seat and pod.seat.placement == placement.id for pod in pods)

    def _queue_unit(self, key: str, entries: list[Entry], now: float, placement: Placement | None = None) -> None:
        queue, (failures, left_alone_until) = entries[0].queue, self.failed.get(key, (0, 0.0))
        demand = demand_of((entry.pod for entry in entries), queue.tenancy.limits)
        reason = "NeverFits" if never_fits(demand, queue.tenancy.limits) else "Queued"
        for entry in entries:
            entry.reason = "WriteFailed" if now < left_alone_until else reason
        if now < left_alone_until:
            self._timers.set(entries[0].pod.key, left_alone_until)
            return
        seats = {member.uid: member for member in placement.members} if placement else {}
        releases = [self._release_of(entry, placement, seats.get(entry.pod.uid)) for entry in entries]
        inputs = frozenset[str]().union(*(release.inputs for release in releases))
        queue.add(Unit(key, releases, demand, inputs, failures > 0, bool(placement and not placement.committed)))
        self.stirred.add(queue)

    def _release_of(self, entry: Entry, placement: Placement | None, member: PlacedMember | None) -> Release:
        pod, standing = entry.pod, entry.standing or Standing()
        inputs = standing.inputs | {PLACEMENTS_INPUT} if placement else standing.inputs
        gates, tenant = self.policies.our_gates(pod), entry.queue.tenancy.name
        return Release(pod, tenant, gates, standing.evidence, inputs, standing.valid_until, placement, member)


def _discard(index: dict[str, set[str]], name: str, key: str) -> None:
    if name in index:
        index[name].discard(key)
        if not index[name]:
            del index[name]
