"""The part of a group's status that is for people. It only puts into words what was decided."""

from dataclasses import dataclass

from readygate.api.base import Condition
from readygate.api.causes import WaitCause
from readygate.api.group import GroupSpec, GroupStatus, Phase
from readygate.api.reasons import Obstacle, Reason
from readygate.api.values import format_duration
from readygate.decisions.groups import tied_to_the_domain
from readygate.decisions.layouts import node_name_of, spread_of, whereabouts
from readygate.decisions.provisioning import autoscalers_answer
from readygate.events.facts import GroupFact
from readygate.scheduling.domain import Domain
from readygate.scheduling.fit import bearing_on_binding, unmodelled
from readygate_group_planner.deciding.diagnosis import Diagnosis
from readygate_group_planner.deciding.lifecycle import partially_bound_at, stamp, still_to_come
from readygate_group_planner.deciding.placement import OpenPlacement
from readygate_group_planner.deciding.reservations import Reservation
from readygate_group_planner.deciding.results import Result, lacks_room
from readygate_group_planner.deciding.stages import Stage
from readygate_group_planner.knowledge.group import Group
from readygate_group_planner.knowledge.room import Room
from readygate_group_planner.sharing.prospects import Prospect


@dataclass(frozen=True, slots=True)
class Situation:
    """What the planner has made of a group."""

    placement: OpenPlacement | None
    result: Result | None
    reservation: Reservation | None
    diagnosis: Diagnosis | None  # if it lacks room
    prospect: Prospect  # if it waits in a pool
    cause: WaitCause | None  # if it waits in the queue


def report(group: Group, fact: GroupFact, situation: Situation, room: Room, now: float) -> GroupStatus:
    status, roster, spec, diagnosis = group.status, group.roster, fact.spec, situation.diagnosis
    overdue = _overdue(group, spec) if spec and now >= partially_bound_at(status, spec) else None
    phase, cause = _phase(group, spec), _cause(group, fact, situation, room, overdue)
    in_full = situation.cause if cause == _cause_of_queued(situation) else None
    if group.trouble and cause is None:
        cause = Obstacle(Reason.MEMBER_ON_BAD_NODE, group.trouble)
    unplaced = (*roster.ready, *roster.unbound)
    gaps = sorted({gap for pod in unplaced for gap in unmodelled(pod, room.cluster)})[:8]
    if cause and status.provisioning and lacks_room(situation.result):
        cause = Obstacle(cause.reason, f"{cause.message[:640]}; {autoscalers_answer(status.provisioning)}")
    reason, message = (str(cause.reason), cause.message) if cause else (phase, "")
    return status.but(
        observed_generation=fact.generation,
        phase=phase,
        reason=reason if cause else None,
        message=cause and cause.message[:1024],
        cause=in_full,
        members=roster.counts(),
        spread=_spread(group, spec, situation.placement, room) if spec else None,
        candidates=(diagnosis and diagnosis.candidates) or None,
        shortfall=diagnosis and diagnosis.shortfall,
        unmodelled=tuple(gaps) or (status.unmodelled if roster.staying else None),
        earmark=situation.reservation and situation.reservation.domain.labels,
        estimated_start=situation.prospect.estimated_start,
        no_room_since=(status.no_room_since or stamp(now)) if lacks_room(situation.result) else None,
        conditions=(
            _condition("Released", bool(status.released_at), reason, message),
            _condition("Scheduled", phase == "Scheduled", reason, message),
            Condition.of("PartiallyBound", True, str(overdue.reason), overdue.message)
            if overdue
            else Condition.of("PartiallyBound", False, "WithinBindTimeout"),
            Condition.of("MemberOnBadNode", True, "MemberOnBadNode", group.trouble[:1024])
            if group.trouble
            else Condition.of("MemberOnBadNode", False, "NodesAreSound"),
        ),
    )


def _spread(group: Group, spec: GroupSpec, placement: OpenPlacement | None, room: Room) -> dict[str, int] | None:
    constraints = spec.scheduling_constraints
    if not (constraints.topology or constraints.levels):
        return None
    one_on_each = {node_name_of(pod): pod for pod in tied_to_the_domain(group.roster.staying)}
    places = {name: labels for name, pod in one_on_each.items() if (labels := whereabouts(pod, room.nodes))}
    for pod in tied_to_the_domain(placement.pending(group.members)) if placement else ():
        if placement and (node := room.nodes.get(placement.nodes[pod.uid])):
            places[node.name] = node.labels
    return spread_of(constraints, places) or None


def _condition(type_: str, holds: bool, reason: str, message: str) -> Condition:
    return Condition.of(type_, True, type_) if holds else Condition.of(type_, False, reason, message)


def _phase(group: Group, spec: GroupSpec | None) -> Phase:
    status, roster = group.status, group.roster
    if not status.released_at or spec is None:
        return "Expired" if status.expired_at else "Waiting"
    if not roster.released and not roster.gated:
        return "Finished"
    return "Scheduled" if roster.released and roster.bound >= roster.size(spec) else "Released"


def _cause(
    group: Group, fact: GroupFact, situation: Situation, room: Room, overdue: Obstacle | None
) -> Obstacle | None:
    status, roster = group.status, group.roster
    if status.released_at and status.domain and roster.released and room.is_lost(domain := Domain.of(status.domain)):
        return Obstacle(
            Reason.DOMAIN_LOST,
            f"no Ready node is left in {domain}. The group is planned afresh once no member "
            f"is live; to move it now, run `readygate regroup podgroup/{fact.name} -n {fact.namespace} --evict`",
        )
    if overdue and roster.unbound:
        return overdue
    if placement := situation.placement:
        return _cause_of_placed(group, placement) or overdue
    return group.obstacle or _cause_of_queued(situation) or overdue or _cause_of_stages(group)


def _cause_of_stages(group: Group) -> Obstacle | None:
    if not (count := still_to_come(group.status, group.roster)):
        return None
    message = f"room is kept for {count} more of its members, to be made once earlier ones are bound or ready"
    return Obstacle(Reason.AWAITING_MEMBERS, message)


def _cause_of_placed(group: Group, placement: OpenPlacement) -> Obstacle | None:
    deferral = group.workload and group.workload.deferral
    if placement.stage in (Stage.PROPOSED, Stage.OFFERED):
        wait = deferral.message if deferral else "it waits for gate-releaser and its tenant's rate"
        return Obstacle(Reason.QUEUED, f"it has room in {placement.domain}, and {wait}")
    if placement.stage is Stage.WITHDRAWN:
        withdrawal = Obstacle(Reason.QUEUED, f"its placement in {placement.domain} is being withdrawn")
        return group.obstacle or deferral or withdrawal
    return group.obstacle if group.obstacle and group.obstacle.reason is Reason.WRITE_FAILED else None


def _cause_of_queued(situation: Situation) -> Obstacle | None:
    if (cause := situation.cause) is None:
        return None
    # As `reason`, a limit that is too low has the word that it has had since the first release.
    reason = Reason.QUOTA_EXCEEDED if cause.reason == Reason.NEVER_FITS else Reason(cause.reason)
    return Obstacle(reason, "; ".join(filter(None, (cause.message, situation.prospect.outlook))))


def _overdue(group: Group, spec: GroupSpec) -> Obstacle:
    counts, unbound = group.roster.counts(), group.roster.unbound
    message = f"{counts.bound + counts.succeeded} of {group.roster.quorum(spec)} members are bound"
    if group.status.stages and group.status.stages.given_up:
        message += f"; its owner has made no other for {format_duration(spec.stage_timeout)}, so their room is given up"
    else:
        message += f" after {format_duration(spec.bind_timeout)}"
    if untried := next((pod for pod in unbound if not pod.unschedulable), None):
        message += f"; the scheduler has not tried {untried.name}, and may be down"
    elif unbound:
        message += f"; the scheduler finds no node for {unbound[0].name}"
        if gaps := bearing_on_binding(group.status.unmodelled):
            message += f", perhaps because of what the planner cannot check: {', '.join(gaps)}"
    if spec.on_bind_timeout == "Recreate" and not any(pod.owner for pod in group.roster.staying):
        message += "; nothing is evicted, because no member has a controller to replace it"
    elif spec.on_bind_timeout == "Recreate" and group.roster.expected.is_rolling:
        message += "; nothing is evicted during a rollout"
    elif group.not_stopped_because:
        message += f"; nothing is stopped, because {group.not_stopped_because}"
    return Obstacle(Reason.PARTIALLY_BOUND, message)
