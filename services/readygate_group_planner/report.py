"""The part of a group's status that is for people."""

from readygate.api.base import Condition
from readygate.api.group import GroupSpec, GroupStatus, Phase
from readygate.api.values import format_duration
from readygate.decisions.groups import Cause, describe_domain
from readygate.events.facts import GroupFact
from readygate.scheduling.fit import unmodelled
from readygate_group_planner.group import Group
from readygate_group_planner.lifecycle import partially_bound_at
from readygate_group_planner.room import Room


def report(group: Group, fact: GroupFact, room: Room, now: float) -> GroupStatus:
    status, roster, spec = group.status, group.roster, fact.spec
    overdue = _overdue(group, spec) if spec and now >= partially_bound_at(status, spec) else None
    phase, cause = _phase(group, spec), _cause(group, fact, room, overdue)
    diagnosis = group.diagnosis if group.lacks_room else None
    unplaced = (*roster.ready, *roster.unbound)
    gaps = sorted({gap for pod in unplaced for gap in unmodelled(pod, room.cluster)})[:8]
    reason, message = (cause.reason, cause.message) if cause else (phase, "")
    return status.but(
        observed_generation=fact.generation,
        phase=phase,
        reason=cause and cause.reason,
        message=cause and cause.message[:1024],
        members=roster.counts(),
        candidates=(diagnosis and diagnosis.candidates) or None,
        shortfall=diagnosis and diagnosis.shortfall,
        unmodelled=tuple(gaps) or (status.unmodelled if roster.staying else None),
        conditions=(
            _condition("Released", bool(status.released_at), reason, message),
            _condition("Scheduled", phase == "Scheduled", reason, message),
            Condition.of("PartiallyBound", bool(overdue), *_words(overdue or Cause("WithinBindTimeout", ""))),
        ),
    )


def _words(cause: Cause) -> tuple[str, str]:
    return cause.reason, cause.message


def _condition(type_: str, holds: bool, reason: str, message: str) -> Condition:
    return Condition.of(type_, True, type_) if holds else Condition.of(type_, False, reason, message)


def _phase(group: Group, spec: GroupSpec | None) -> Phase:
    status, roster = group.status, group.roster
    if not status.released_at or spec is None:
        return "Expired" if status.expired_at else "Waiting"
    if not roster.released and not roster.gated:
        return "Finished"
    return "Released" if status.short_since or not roster.released else "Scheduled"


def _cause(group: Group, fact: GroupFact, room: Room, overdue: Cause | None) -> Cause | None:
    status, roster = group.status, group.roster
    if status.released_at and status.domain and roster.released and room.is_lost(status.domain):
        return Cause(
            "DomainLost",
            f"no Ready node is left in {describe_domain(status.domain)}. The group is planned afresh once no member "
            f"is live; to move it now, run `readygate regroup podgroup/{fact.name} --evict`",
        )
    if overdue and roster.unbound:
        return overdue
    if (placement := group.placement) and not placement.begun:
        where = describe_domain(placement.domain)
        if placement.withdrawn_at is None:
            return Cause("Queued", f"it has room in {where}, and waits for gate-releaser and its tenant's rate")
        return group.obstacle or Cause("Queued", f"its placement in {where} no longer holds, and is being withdrawn")
    if placement:
        return overdue
    return group.obstacle or (group.diagnosis.cause if group.lacks_room and group.diagnosis else None) or overdue


def _overdue(group: Group, spec: GroupSpec) -> Cause:
    counts, unbound = group.roster.counts(), group.roster.unbound
    message = f"{counts.bound + counts.succeeded} of {spec.min_count} members are bound"
    message += f" after {format_duration(spec.bind_timeout)}"
    if untried := next((pod for pod in unbound if not pod.unschedulable), None):
        message += f"; the scheduler has not tried {untried.name}, and may be down"
    elif unbound:
        message += f"; the scheduler finds no node for {unbound[0].name}"
    if spec.on_bind_timeout == "Recreate" and not any(pod.owner for pod in group.roster.staying):
        message += "; nothing is evicted, because no member has a controller to replace it"
    return Cause("PartiallyBound", message)
