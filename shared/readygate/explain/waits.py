"""Gives each gated pod the cause that was reported for it. `why`, `queue` and `status` all take theirs from here."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from readygate.api import names
from readygate.api.causes import Remedy, WaitCause
from readygate.api.reasons import Reason
from readygate.api.tenant import TenantStatus
from readygate.events.facts import GroupFact, PodFact
from readygate.explain.inquiry import Inquiry
from readygate.explain.reports import LoneReports, cause_of_group, name_of, spelt
from readygate.explain.words import counted
from readygate.quota import (
    IN_FLIGHT,
    Account,
    Allowance,
    Hold,
    Ledger,
    ShortageKind,
    demand_of,
    has_room_in_flight,
    queue_order,
)
from readygate.quota.devices import limits_devices
from readygate.quota.queue import likeness_of

NOT_REPORTED = "group-planner has not reported on it yet"
_NEED_A_CHANGE = (Remedy.ASK_FOR_LESS, Remedy.CHANGE_REQUEST, Remedy.LIST_POOL, Remedy.MAKE_CLAIM)


class Source(Enum):
    """Whose word a cause is."""

    GATES = auto()  # it has not reached the queue
    PLANNER = auto()
    RELEASER = auto()
    NOBODY = auto()  # the planner has not reported on it, so this is only what the pods that run now show


@dataclass(frozen=True)
class Wait:
    cause: WaitCause
    source: Source

    @cached_property
    def has_a_place(self) -> bool:
        """In the queue. Work that cannot go until somebody changes something holds up nobody."""
        is_refused = self.cause.reason == spelt(Reason.WRITE_FAILED)
        return self.source is not Source.GATES and not is_refused and self.cause.remedy not in _NEED_A_CHANGE


def _wait(source: Source, reason: str, message: str, pool: str = "") -> Wait:
    return Wait(WaitCause(reason=spelt(reason), message=message, pool=pool or None), source)


def write_error(status: TenantStatus) -> str:
    return next(
        (each.message for each in status.conditions if (each.type, each.status) == ("WritesFailing", "True")), ""
    )


def refusal_of(inquiry: Inquiry, pod: PodFact, status: TenantStatus | None) -> str:
    """What the API server has said to its release."""
    refusal = inquiry.world.refusals.get(pod.uid, "")
    if status is None:
        return refusal
    # An Event stays after the fault has gone, and may be lost. The condition is current, but not about this pod.
    failing = write_error(status)
    return failing and (refusal or failing * (f'"{pod.name}"' in failing))


def plain_shortage(account: Account, pods: Sequence[PodFact]) -> WaitCause | None:
    """A ceiling that stops these pods whatever the planner has kept for others."""
    demand = demand_of(pods, account.tenancy.limits)
    shortage = Allowance(account).shortage(demand)
    if shortage is None or shortage.limit == IN_FLIGHT:
        return None
    is_too_low = shortage.kind is ShortageKind.TOO_LOW
    return WaitCause(
        reason=(Reason.NEVER_FITS if is_too_low else Reason.QUOTA_EXCEEDED).value,
        message=str(shortage),
        limit=shortage.limit,
        asked=dict(demand)[shortage.limit],
        remedy=(Remedy.ASK_FOR_LESS if is_too_low else Remedy.RAISE_LIMIT).value,
    )


class Waits:
    def __init__(self, inquiry: Inquiry, namespaces: Collection[str] | None = None) -> None:
        """For whole tenants: give all of a tenant's namespaces, or none to mean every one."""
        self.inquiry = inquiry
        world = inquiry.world
        pods = [pod for pod in world.pods.values() if namespaces is None or pod.namespace in namespaces]
        claiming = {pod.namespace for pod in pods if pod.gates and pod.device_claims}
        for name in {pod.namespace for pod in pods}:
            if name in claiming or ((tenancy := inquiry.tenancy(name)) and limits_devices(tenancy.limits)):
                inquiry.sees(f"device_claims/{name}")
        self.alike: list[list[PodFact]] = []  # the pods with our gates, in sets that no decision tells apart
        self.ungated = [pod for pod in pods if not pod.gates]
        for some in _alike(inquiry, [pod for pod in pods if pod.gates]):
            if not inquiry.policies.our_gates(some[0]):
                self.ungated += some
            elif waiting := [pod for pod in some if pod.deleted_at is None and not pod.finished]:
                self.alike.append(waiting)
        spaces = (each for name, each in world.namespaces.items() if namespaces is None or name in namespaces)
        self.ledger = Ledger.of(spaces, world.tenants.values(), self.ungated, world.gate_prefixes, inquiry.now)
        self.groups = [each for each in world.groups.values() if namespaces is None or each.namespace in namespaces]
        self._reports: dict[Account, LoneReports] = {}

    def hold_of(self, pod: PodFact) -> Hold | None:
        """One look cannot tell when a Tenant was deleted. A gang may outwait the hold, so its status decides."""
        hold = self.ledger.tenancies.hold_of(pod, self.inquiry.now)
        if hold and hold.obstacle.reason is Reason.TENANT_MISSING and names.GANG_GATE in pod.gates:
            group = self.group_of(pod)
            return hold if group and group.status and group.status.reason == Reason.TENANT_MISSING else None
        return hold

    def group_of(self, pod: PodFact) -> GroupFact | None:
        key = f"{pod.namespace}/{pod.group}"
        is_seen = key in self.inquiry.world.groups or self.inquiry.sees(f"groups/{pod.namespace}")
        return self.inquiry.world.groups.get(key) if is_seen else None

    def of_group(self, group: GroupFact) -> Wait:
        if (cause := cause_of_group(group)) is None:
            return _wait(Source.NOBODY, Reason.QUEUED, NOT_REPORTED)
        is_queued = cause.reason == Reason.QUEUED or bool(group.status and group.status.cause)
        return Wait(cause, Source.PLANNER if is_queued else Source.GATES)

    def of_pods(self, pods: list[PodFact]) -> list[tuple[Wait, list[PodFact]]]:
        """For one of the sets in `alike`, or a part of one. The members of a gang are only said to be that."""
        inquiry, first = self.inquiry, pods[0]
        if own := self._before_the_queue(first):
            return [(own, pods)]
        account = self.ledger.account_of(first.namespace)
        assert account
        inquiry.sees("pools")
        inquiry.may_see(f"refusals/{first.namespace}")
        needs_grant = inquiry.pools.call_for_a_grant(first, account.tenancy)
        reports = self._reports_of(account) if needs_grant else LoneReports()
        lane = None
        if reports.by_likeness and not first.native_group:
            lane = reports.by_likeness.get(likeness_of(first, demand_of([first], account.tenancy.limits)))
        # Those that are ahead of a lane's first have left it.
        head = inquiry.world.pods.get(f"{lane.first.namespace}/{lane.first.name}") if lane else None
        left_before = queue_order([head]) if head and reports.granted_in else None
        status, in_lane, rest = inquiry.world.tenant_statuses.get(account.name), list[PodFact](), list[PodFact]()
        may_be_refused = bool(write_error(status) if status else inquiry.world.refusals)
        found: list[tuple[Wait, list[PodFact]]] = []
        for pod in pods:
            if may_be_refused and (refusal := refusal_of(inquiry, pod, status)):
                found.append((_wait(Source.RELEASER, Reason.WRITE_FAILED, refusal), [pod]))
            elif reports.by_name and (own_lane := reports.by_name.get(name_of(pod))):
                found.append((Wait(own_lane.cause, Source.PLANNER), [pod]))
            elif lane and not (left_before and queue_order([pod]) < left_before):
                in_lane.append(pod)
            else:
                rest.append(pod)
        if lane and in_lane:
            found.append((Wait(lane.cause, Source.PLANNER), in_lane))
        if rest and needs_grant:
            found.append((self._in_no_lane(account, rest[0], reports, is_ahead=lane is not None), rest))
        elif rest:
            found.append((self.pace(account, [first]), rest))
        return found

    def pace(self, account: Account, pods: Sequence[PodFact], pool: str = "") -> Wait:
        """For pods that only gate-releaser holds."""
        limits, status = account.tenancy.limits, self.inquiry.world.tenant_statuses.get(account.name)
        if status and status.limited_by in (IN_FLIGHT, "releasesPerSecond"):
            is_full = status.limited_by == IN_FLIGHT
        else:
            is_full = not has_room_in_flight(len(account.in_flight), len(pods), limits)
        if is_full and demand_of(pods, limits):
            flying = counted(len(account.in_flight), "pod")
            message = f"maxInFlight is {limits.max_in_flight}, with {flying} released and not yet bound"
            return _wait(Source.RELEASER, Reason.IN_FLIGHT_LIMIT, message, pool)
        message = f"it waits for its turn, at {limits.releases_per_second:g} releases a second"
        return _wait(Source.RELEASER, Reason.QUEUED, message, pool)

    def _in_no_lane(self, account: Account, pod: PodFact, reports: LoneReports, is_ahead: bool) -> Wait:
        if account.tenancy.limits.max_in_flight == 0:
            return self.pace(account, [pod])
        shortage, pools = plain_shortage(account, [pod]), self.inquiry.pools
        asks_for_a_pool = pools.are_asked_for_by(pod)
        granted_in = [name for name in reports.granted_in if asks_for_a_pool or not name]
        if granted_in and not shortage and (is_ahead or not reports.cut_in):
            return self.pace(account, [pod], granted_in[0] if len(granted_in) == 1 else "")
        if shortage:
            return Wait(shortage, Source.NOBODY)
        if cut_in := [name for name in reports.cut_in if asks_for_a_pool or not name]:
            message = "its tenant has more kinds of waiting pod than group-planner's report holds, so it is not in it"
            return _wait(Source.NOBODY, Reason.QUEUED, message, cut_in[0] if len(cut_in) == 1 else "")
        if not asks_for_a_pool and (pace := self.pace(account, [pod])).cause.reason == Reason.IN_FLIGHT_LIMIT:
            return pace
        return _wait(Source.NOBODY, Reason.QUEUED, NOT_REPORTED)

    def _before_the_queue(self, pod: PodFact) -> Wait | None:
        inquiry, unseen = self.inquiry, "what it waits for could not be read"
        if not inquiry.sees("policies", "tenants", f"namespaces/{pod.namespace}"):
            return _wait(Source.GATES, Reason.EXPIRED if pod.expired else "NotVisible", unseen)
        if inquiry.tenancy(pod.namespace) is None:
            return _wait(Source.GATES, Reason.NAMESPACE_NOT_MANAGED, f"its namespace lacks {names.MANAGED_LABEL}")
        standing = inquiry.standing(pod)
        if standing.reason == Reason.NOT_JUDGED_YET:
            return _wait(Source.GATES, "NotVisible", unseen)
        if standing.reason:
            return _wait(Source.GATES, standing.reason, standing.message)
        if names.GANG_GATE in pod.gates:
            return _wait(Source.GATES, Reason.GANG, f"it waits for its group {pod.group}")
        if pod.native_group and (sibling := self._held_siblings.get((pod.namespace, pod.native_group))):
            return _wait(Source.GATES, Reason.MEMBERS_GATED, f"it goes with {sibling}, which has another gate")
        hold = self.hold_of(pod)
        return _wait(Source.GATES, hold.obstacle.reason, hold.obstacle.message) if hold else None

    @cached_property
    def _held_siblings(self) -> dict[tuple[str, str], str]:
        members = (pods[0] for pods in self.alike if pods[0].native_group)
        return {(pod.namespace, pod.native_group): pod.name for pod in members if self.inquiry.standing(pod).reason}

    def _reports_of(self, account: Account) -> LoneReports:
        if account not in self._reports:
            self._reports[account] = LoneReports.of(self.inquiry.world, account.name)
        return self._reports[account]


def waits_in(inquiry: Inquiry, namespaces: frozenset[str] | None = None) -> Waits:
    """Once those of the whole cluster have been worked out, they serve for every tenant."""
    whole: Waits | None = inquiry.known((Waits, None))
    return whole or inquiry.once((Waits, namespaces), lambda: Waits(inquiry, namespaces))


def _alike(inquiry: Inquiry, gated: list[PodFact]) -> Collection[list[PodFact]]:
    world = inquiry.world
    requirements = (each for policy in world.policies.values() if policy.spec for each in policy.spec.requirements)
    read = {named.name_from_label for each in requirements if (named := each.signal or each.object)}
    read |= {tenant.spec.batch.label for tenant in world.tenants.values() if tenant.spec and tenant.spec.batch}
    labels = [names.GROUP_LABEL, *filter(None, read)]
    alike: dict[object, list[PodFact]] = defaultdict(list)
    for pod in gated:
        # Equal shapes are one object, whose identity is far cheaper to hash.
        own = pod.namespace, pod.gates, pod.expired, id(pod.shape), pod.images, pod.priority, pod.daemon, pod.batch
        shared = [ref for ref in pod.device_claims if ref.is_shared or ref.spec is None]
        alike[own, pod.protected, pod.native_group, *shared, *map(pod.labels.get, labels)].append(pod)
    return alike.values()
