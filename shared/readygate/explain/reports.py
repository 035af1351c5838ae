"""What the deciding services have reported, found in the statuses that carry it."""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from readygate.api import names
from readygate.api.causes import LaneReport, QueueReport, WaitCause, WorkloadName
from readygate.api.group import GroupStatus
from readygate.api.pool import PreemptionRecord
from readygate.api.reasons import Reason
from readygate.events.facts import GroupFact, PodFact
from readygate.explain.answer import Ref
from readygate.explain.world import World

# The commands' JSON has had words of its own for these since the first release.
_SPELLINGS: dict[str, str] = {
    Reason.GROUP_MISSING: "PodGroupMissing",
    Reason.INVALID_SPEC: "GroupInvalid",
    Reason.WRITE_FAILED: "ReleaseFailed",
}
NATIVE_GROUP = "podgroup.scheduling.k8s.io"
_KINDS = {"Pod": "pod", "PodGroup": "podgroup", "NativePodGroup": NATIVE_GROUP}

Name = tuple[str, str, str]  # the fields of a `WorkloadName`, which is slow to make for every pod


def spelt(reason: str) -> str:
    return _SPELLINGS.get(reason, str(reason))


@cache
def spellings_of(shown: str) -> tuple[str, ...]:
    """In lower case: the commands' word for a reason, and a status's if that differs."""
    return shown.lower(), *(stored.lower() for stored, word in _SPELLINGS.items() if word == shown)


def name_of(pod: PodFact) -> Name:
    """Of the workload that it is, or is part of."""
    if pod.native_group:
        return "NativePodGroup", pod.namespace, pod.native_group
    is_member = pod.group and (names.GANG_GATE in pod.gates or not pod.gates)
    return ("PodGroup", pod.namespace, pod.group) if is_member else ("Pod", pod.namespace, pod.name)


def fields_of(workload: WorkloadName) -> Name:
    return workload.kind, workload.namespace, workload.name


def ref_to(name: Name) -> Ref:
    return Ref(_KINDS[name[0]], f"{name[1]}/{name[2]}")


def refs_to(workloads: tuple[WorkloadName, ...] | None) -> tuple[Ref, ...]:
    return tuple(ref_to(fields_of(each)) for each in workloads or ())


def cause_of_group(group: GroupFact) -> WaitCause | None:
    """As its status has it."""
    status = group.status or GroupStatus()
    if status.cause or not status.reason:
        return status.cause
    return WaitCause(reason=spelt(status.reason), message=status.message or "", estimated_start=status.estimated_start)


def waits_since(group: GroupFact) -> float | None:
    """None for a group that runs whole: whatever is the matter with it, it has not waited since it was made."""
    status = group.status or GroupStatus()
    if status.phase == "Scheduled":
        return status.short_since or status.queued_since
    return status.short_since or status.waiting_since or group.created


def listed_since(group: GroupFact) -> float:
    """Since when it waits, or else has had the trouble that its status names."""
    status = group.status or GroupStatus()
    began = (each.last_transition_time for each in status.conditions if each.type == status.reason)
    return waits_since(group) or next(began, None) or status.waiting_since or group.created


@dataclass(slots=True)
class LoneReports:
    """All that group-planner has said of one tenant's lone pods."""

    by_name: dict[Name, LaneReport] = field(default_factory=dict)
    by_likeness: dict[str, LaneReport] = field(default_factory=dict)
    granted_in: list[str] = field(default_factory=list)  # pools in which some have a grant; outside them, an empty name
    cut_in: list[str] = field(default_factory=list)  # the same, where the report leaves lanes out

    @classmethod
    def of(cls, world: World, tenant: str) -> "LoneReports":
        reports = cls()
        for name, pool in world.pools.items():
            for use in pool.status.tenants if pool.status else ():
                if use.name == tenant and use.queue:
                    reports._add(name, use.queue)
        if (status := world.tenant_statuses.get(tenant)) and status.queue:
            reports._add("", status.queue)
        return reports

    def _add(self, pool: str, report: QueueReport) -> None:
        if report.omitted:
            self.cut_in.append(pool)
        if report.granted:
            self.granted_in.append(pool)
        for lane in report.lanes:
            self.by_name[fields_of(lane.first)] = lane
            if lane.likeness:
                self.by_likeness[lane.likeness] = lane


class Preemption(NamedTuple):
    pool: str
    record: PreemptionRecord


def preemption_of(world: World, pod: PodFact) -> Preemption | None:
    """The one that is to stop this running pod."""
    name = name_of(pod)
    for pool in world.pools.values():
        for record in pool.status.preemptions if pool.status else ():
            is_of_that_run = (pod.released_at or pod.created) <= record.decided_at
            if is_of_that_run and not record.is_withdrawn and name in map(fields_of, record.victims):
                return Preemption(pool.name, record)
    return None


def kept_ages(world: World) -> dict[str, tuple[str, float]]:
    """By the UID of each owner whose pods were preempted: the pool, and the age with which the new ones queue."""
    statuses = ((name, pool.status) for name, pool in world.pools.items() if pool.status)
    return {age.owner: (name, age.created) for name, status in statuses for age in status.kept_ages}
