"""The waiting workloads in order, by pool and tenant: what `readygate queue` lists."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from readygate.api import names
from readygate.api.causes import WaitCause
from readygate.api.reasons import Reason
from readygate.api.values import format_time
from readygate.events.facts import PodFact
from readygate.explain import pipeline
from readygate.explain.answer import Ref
from readygate.explain.holders import UsersOfLimits
from readygate.explain.inquiry import Inquiry
from readygate.explain.reports import (
    Name,
    fields_of,
    kept_ages,
    listed_since,
    name_of,
    ref_to,
    refs_to,
    spellings_of,
    spelt,
)
from readygate.explain.waits import Source, Wait, Waits
from readygate.explain.world import World
from readygate.quota import rank_of
from readygate.scheduling.quantity import format_amount


@dataclass(slots=True, kw_only=True, eq=False)
class WaitingWorkload:
    name: Name
    tenant: str
    wait: Wait
    pods: Sequence[PodFact]  # those that are gated
    since: float
    comes_first: bool = False  # it has its placement, or its group runs and is short of these members
    position: int | None = None  # among its tenant's in its pool. None: it is not in the queue, and holds up nobody
    holders: tuple[Ref, ...] = ()

    @property
    def about(self) -> Ref:
        return ref_to(self.name)

    @property
    def first_pod(self) -> Ref:
        return Ref("pod", self.pods[0].key)

    @property
    def pool(self) -> str:
        return self.wait.cause.pool or ""

    @property
    def priority(self) -> int:
        return max((pod.priority for pod in self.pods), default=0)

    @property
    def requests(self) -> dict[str, str]:
        return requests_of(self.pods)

    @property
    def can_never_start(self) -> bool:
        return bool(self.wait.cause.at_best) or self.wait.cause.reason == Reason.NEVER_FITS

    def to_json(self) -> dict[str, Any]:
        about, cause = self.about, self.wait.cause
        return {
            **about.to_json(),
            "pool": cause.pool,
            "tenant": self.tenant,
            "position": self.position,
            "priority": self.priority,
            "pods": len(self.pods),
            "requests": self.requests,
            "since": format_time(self.since),
            "reason": cause.reason,
            "message": cause.message,
            "reported": self.wait.source is not Source.NOBODY,
            "holders": [each.to_json() for each in self.holders],
            "unbounded": [each.to_json() for each in refs_to(cause.unbounded)],
            "estimatedStart": format_time(cause.estimated_start) if cause.estimated_start else None,
        }


@dataclass(frozen=True, slots=True)
class QueueFilter:
    """What is empty selects all. Positions are counted before it is applied."""

    namespace: str = ""
    pool: str = ""
    tenant: str = ""
    reason: str = ""

    def selects(self, each: WaitingWorkload) -> bool:
        return (
            self.namespace in ("", each.name[1])
            and self.pool in ("", each.pool)
            and self.tenant in ("", each.tenant)
            and self.reason.lower() in ("", *spellings_of(each.wait.cause.reason))
        )


@dataclass(frozen=True, slots=True)
class QueueListing:
    workloads: list[WaitingWorkload]  # by pool, then by tenant in the order in which they are served
    stale: str = ""  # why the causes may be out of date
    unseen: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        workloads = [each.to_json() for each in self.workloads]
        return {"workloads": workloads, "stale": self.stale or None, "unseen": self.unseen}


def requests_of(pods: Iterable[PodFact]) -> dict[str, str]:
    total: Counter[str] = Counter()
    for pod in pods:
        for resource, amount in pod.shape.requests:
            total[resource] += amount
    return {resource: format_amount(resource, amount) for resource, amount in total.items()}


def queue(world: World, now: float, only: QueueFilter = QueueFilter()) -> QueueListing:
    inquiry, scope = Inquiry(world, now), f"/{only.namespace}" * bool(only.namespace)
    inquiry.sees("tenants", "namespaces", "pools", f"pods{scope}", f"groups{scope}")
    inquiry.may_see(f"refusals{scope}")
    spaces = inquiry.namespaces_with(only.namespace) if only.namespace else None
    inquiry.sees(*(f"{part}/{name}" for name in spaces or () for part in ("pods", "groups")))
    return queue_of(Waits(inquiry, spaces), only)


def queue_of(waits: Waits, only: QueueFilter = QueueFilter()) -> QueueListing:
    inquiry, users, ordered = waits.inquiry, UsersOfLimits(waits), in_order(waits)
    listed = ordered if only == QueueFilter() else list(filter(only.selects, ordered))
    # Workloads that are alike have one `Wait`, and so the same holders.
    alike = {id(each.wait): each for each in listed}.items()
    holders = {key: refs_to(one.wait.cause.holders) or users.first(one.tenant, one.wait.cause) for key, one in alike}
    for each in listed:
        each.holders = holders[id(each.wait)]
    faults = (fault.message for stall in pipeline.stall(inquiry, pipeline.FOR_GROUPS) for fault in stall.causes)
    return QueueListing(listed, "; ".join(faults), inquiry.unseen)


def in_any_order(waits: Waits) -> list[WaitingWorkload]:
    """They have no position or holders until the queue is asked for, which takes most of the time."""
    return waits.inquiry.once((in_any_order, waits), lambda: list(_workloads(waits)))


def in_order(waits: Waits) -> list[WaitingWorkload]:
    return waits.inquiry.once((in_order, waits), lambda: _ordered(waits))


def _ordered(waits: Waits) -> list[WaitingWorkload]:
    world = waits.inquiry.world
    statuses = {name: pool.status for name, pool in world.pools.items() if pool.status}
    served = {(pool, use.name): place for pool, each in statuses.items() for place, use in enumerate(each.tenants)}
    reserved = {
        fields_of(record.workload): (record.grounds != "Preempting", place)
        for each in statuses.values()
        for place, record in enumerate(each.reservations)
    }
    ages = kept_ages(world)

    def order(each: WaitingWorkload) -> tuple[object, ...]:
        pool = each.pool
        line = not pool, pool, served.get((pool, each.tenant), math.inf), each.tenant
        if not (each.pods and each.wait.has_a_place):
            return *line, 2, each.since, each.name
        rank = rank_of(each.name[2], each.pods, each.comes_first)
        kept = [ages[pod.owner.uid][1] for pod in each.pods if pod.owner and pod.owner.uid in ages] if ages else ()
        may_wait, place = reserved.get(each.name, (True, math.inf))
        is_granted = each.wait.source is Source.RELEASER
        kept_age = min(kept) if kept else 0.0
        return *line, not is_granted, rank[0], may_wait, rank[1], not kept, place, kept_age, rank[2:]

    found, places = sorted(in_any_order(waits), key=order), Counter[tuple[str, str]]()
    for each in found:
        if each.pods and each.wait.has_a_place:
            line = each.pool, each.tenant
            each.position = places[line] = places[line] + 1
    return found


def _workloads(waits: Waits) -> Iterator[WaitingWorkload]:
    """A group is listed if its status has a reason, even with no gated member."""

    def tenant_of(namespace: str) -> str:
        tenancy = waits.inquiry.tenancy(namespace)
        return tenancy.name if tenancy else f"namespace/{namespace}"

    gangs: dict[Name, list[PodFact]] = {
        ("PodGroup", each.namespace, each.name): [] for each in waits.groups if each.status and each.status.reason
    }
    native: dict[Name, WaitingWorkload] = {}
    for alike in waits.alike:
        first, tenant = alike[0], tenant_of(alike[0].namespace)
        if names.GANG_GATE in first.gates:
            gangs.setdefault(("PodGroup", first.namespace, first.group), []).extend(alike)
            continue
        for wait, pods in waits.of_pods(alike):
            for pod in pods:
                name = name_of(pod)
                if not pod.native_group:
                    yield WaitingWorkload(name=name, tenant=tenant, wait=wait, pods=(pod,), since=pod.created)
                elif known := native.get(name):
                    known.pods, known.since = [*known.pods, pod], min(known.since, pod.created)
                else:
                    native[name] = WaitingWorkload(name=name, tenant=tenant, wait=wait, pods=[pod], since=pod.created)
    yield from native.values()
    for name, members in gangs.items():
        yield _gang(waits, name, tenant_of(name[1]), members)


def _gang(waits: Waits, name: Name, tenant: str, members: list[PodFact]) -> WaitingWorkload:
    group = waits.group_of(members[0]) if members else waits.inquiry.world.groups[f"{name[1]}/{name[2]}"]
    if group is None:
        is_seen = waits.inquiry.sees(f"groups/{name[1]}")
        cause = WaitCause(
            reason=spelt(Reason.GROUP_MISSING) if is_seen else "NotVisible",
            message=f"there is no PodGroup {name[2]}" if is_seen else "its PodGroup could not be read",
        )
        since = min(pod.created for pod in members)
        return WaitingWorkload(name=name, tenant=tenant, wait=Wait(cause, Source.GATES), pods=members, since=since)
    status = group.status
    return WaitingWorkload(
        name=name,
        tenant=tenant,
        wait=waits.of_group(group),
        pods=members,
        since=listed_since(group),
        comes_first=bool(status and (status.released_at or status.placement)),
    )
