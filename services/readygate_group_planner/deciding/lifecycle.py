"""How a group moves from waiting to released, expired or a new generation. Each step is from status to status."""

import math
from collections.abc import Mapping

from readygate.api.group import MAX_KNOWN_OWNERS, GroupSpec, GroupStatus, KnownOwner, StageStatus
from readygate.api.records import Evidence, change
from readygate.api.values import format_duration
from readygate.decisions.expected import Expectation
from readygate.decisions.groups import RoomRequest, Roster, domain_held_by, domain_of, tied_to_the_domain, went_at
from readygate.events.facts import GroupFact
from readygate.owners import lineage_of
from readygate.scheduling.domain import Domain
from readygate.scheduling.types import Node
from readygate.services import GROUP_PLANNER
from readygate_group_planner.deciding.placement import OpenPlacement

LONGEST_GRACE = 300.0
BY_HAND_TAKES = 5.0  # from one write of `readygate release` to its next
OWNER_IS_SEEN_WITHIN = 15.0  # the watcher looks for newly installed kinds every 5 s


def stamp(now: float) -> float:
    """As a status stores it, so that a stored time equals the one in memory."""
    return round(now, 3)


def decided(status: GroupStatus, fact: GroupFact, action: str, reason: str, now: float) -> GroupStatus:
    evidence = (Evidence(kind="PodGroup", name=fact.key, version=str(fact.generation)),)
    return status.but(last_change=change(action, stamp(now), GROUP_PLANNER, reason, evidence))


def placed(status: GroupStatus, fact: GroupFact, placement: OpenPlacement, now: float) -> GroupStatus:
    reason = f"{len(placement.nodes)} members in {placement.domain}"
    status = status.but(placement=placement.record, domain=placement.domain.labels or None)
    return decided(status, fact, "Placed" if placement.record.whole else "Extended", reason, now)


def sliced(status: GroupStatus, request: RoomRequest, placement: OpenPlacement) -> GroupStatus:
    """Keeps what it takes to tell a replacement's slice later."""
    around = request.surroundings
    if not (request.whole and around and (rule := around.constraints.slices) and rule.size):
        return status
    short = (each.members[0] for each in reversed(request.layout.slices) if len(each.members) < rule.size)
    place = placement.narrower.get(next(short, ""))
    return status.but(first_rank=around.first_rank_among(request.members), short_slice=place and place.labels)


def reserved(status: GroupStatus, fact: GroupFact, domain: Domain, now: float) -> GroupStatus:
    if status.earmark == domain.labels:
        return status
    return decided(status.but(earmark=domain.labels), fact, "Reserved", f"nodes in {domain} are kept for it", now)


def closed(status: GroupStatus, placement: OpenPlacement, has_begun: bool) -> GroupStatus:
    if status.placement is None or status.placement.id != placement.record.id:
        return status
    if placement.record.whole and not has_begun:
        status = status.but(stages=None, owners=None if placement.is_first else status.owners)
    return status.but(placement=None, domain=status.domain if status.released_at else None)


def afresh(status: GroupStatus, now: float) -> GroupStatus:
    """Free of its domain, and with the timeout started again."""
    status = status.but(domain=None, released_at=None, short_since=None, stages=None)
    return status.but(expired_at=None, waiting_since=stamp(now))


def after_decisions(status: GroupStatus, fact: GroupFact, is_placing: bool, now: float) -> GroupStatus:
    """What people have asked for. A regroup waits for an open placement to finish or to be withdrawn."""
    decision = fact.decision
    if decision and decision.action == "Retried" and stamp(decision.time) != status.retried_at:
        status = status.but(retried_at=stamp(decision.time), expired_at=None)
    if fact.asked_generation > status.generation and not is_placing:
        status = afresh(status, now).but(generation=fact.asked_generation, recreated=None)
        status = decided(status, fact, "GenerationStarted", f"generation {status.generation} was asked for", now)
    return status


def after_releases(
    status: GroupStatus,
    fact: GroupFact,
    spec: GroupSpec,
    roster: Roster,
    is_placing: bool,
    begun: OpenPlacement | None,
    nodes: Mapping[str, Node],
    now: float,
) -> GroupStatus:
    """Takes note that members have gone, whoever let them, or that none of them is left."""
    assigned = [
        pod
        for pod in roster.staying
        if pod.assignment and (pod.assignment.group_uid, pod.assignment.generation) == (fact.uid, status.generation)
    ]
    if status.released_at:
        if not roster.released and roster.gated and not is_placing:
            return afresh(_after_a_finished_run(status, spec, roster), now)
        # While we were away, one run may have ended and a person released the next elsewhere.
        held = domain_held_by(assigned, spec.topology_keys, {})
        return status.but(domain=held) if held and held != status.domain and not is_placing else status
    if roster.gated and not roster.released and not is_placing:
        return _after_a_finished_run(status, spec, roster)
    if begun and begun.group.uid == fact.uid:
        domain = begun.domain.labels
    elif assigned or (roster.staying and len(roster.staying) >= roster.size(spec)):
        domain = domain_held_by(assigned, spec.topology_keys, nodes) or domain_of(roster, spec.topology_keys, nodes)
        if spec.topology_keys and not domain and tied_to_the_domain(assigned or roster.staying):
            return status
    else:
        return status
    released_at = min((pod.released_at for pod in assigned if pod.released_at), default=now)
    return status.but(released_at=stamp(released_at), domain=domain or None, expired_at=None)


def _after_a_finished_run(status: GroupStatus, spec: GroupSpec, roster: Roster) -> GroupStatus:
    """Only a known owner tells which run a pod is of. Other pods that come after a full success begin the next."""
    if len(roster.succeeded) < spec.min_count:
        return status
    until = max(map(went_at, roster.succeeded))
    # Creation times are whole seconds. Within the last one, a pod is of the old run only if members were waiting then.
    extras_before = until if status.queued_since else math.floor(until)
    if any(lineage_of(pod) or pod.created < extras_before for pod in roster.waiting):
        return status
    return status.but(last_run_until=until)


def after_owners(status: GroupStatus, roster: Roster) -> GroupStatus:
    """Remembers whom it runs for and how large it is, for when those pods or their owners are out of sight."""
    expected = roster.expected
    if not expected.is_complete:
        return status
    if status.released_at and roster.staying:
        status = running_for(status, expected)
    return status if status.size == roster.size_by_owners else status.but(size=roster.size_by_owners)


def running_for(status: GroupStatus, expected: Expectation) -> GroupStatus:
    owners = {each.uid: each for each in expected.owners}
    if not expected.is_complete or len(owners) > MAX_KNOWN_OWNERS:
        return status
    if list(owners) == [each.uid for each in status.owners or ()]:
        return status
    return status.but(
        owners=tuple(KnownOwner(kind=each.kind, name=each.name, uid=each.uid) for each in owners.values())
    )


def after_stages(status: GroupStatus, spec: GroupSpec, roster: Roster, is_placing: bool, now: float) -> GroupStatus:
    """Takes note of the progress of an owner that makes members only after others have gone."""
    stages = status.stages
    is_awaiting = bool(status.released_at and roster.awaited and roster.gated + len(roster.staying) < roster.size(spec))
    if not (roster.staying or is_placing) or not (is_awaiting or (stages and stages.nodes)):
        return status.but(stages=None) if stages else status
    if stages is None:
        return status.but(stages=StageStatus(progress_at=stamp(now), members=roster.present))
    if roster.present > stages.members:
        return status.but(stages=stages.but(progress_at=stamp(now), members=roster.present, given_up=None))
    return status


def stages_end_at(status: GroupStatus, spec: GroupSpec, working_since: float) -> float:
    if not status.stages or status.stages.given_up or not status.released_at:
        return math.inf
    return elapses_at(max(status.stages.progress_at, status.released_at), spec.stage_timeout, working_since)


def stages_given_up(status: GroupStatus, fact: GroupFact, spec: GroupSpec, now: float) -> GroupStatus:
    """It has waited longer than any bindTimeout asks for."""
    stages = status.stages and status.stages.but(nodes={}, requests={}, given_up=True)
    status = status.but(stages=stages, short_since=stamp(now - spec.bind_timeout - 0.001))
    reason = f"no member has appeared for {format_duration(spec.stage_timeout)}"
    return decided(status, fact, "StagesGivenUp", reason, now)


def still_to_come(status: GroupStatus, roster: Roster) -> int:
    """The members that the group is not short of, since their turn has not come."""
    stages = status.stages
    return max(roster.awaited, len(stages.slots)) if stages and not stages.given_up else 0


def after_binding(status: GroupStatus, spec: GroupSpec, roster: Roster, now: float) -> GroupStatus:
    is_short = (
        status.released_at and roster.released and roster.bound + still_to_come(status, roster) < roster.size(spec)
    )
    since = (status.short_since or stamp(now)) if is_short else None
    return status if since == status.short_since else status.but(short_since=since)


def awaits_owner_until(spec: GroupSpec, status: GroupStatus, roster: Roster) -> float:
    """An owner's fact may come after its pods', and the workers must not go without their head meanwhile.

    With `auto` the group waits for its owner in any case.
    """
    is_new = not (status.released_at or roster.succeeded)
    if spec.is_auto or not (is_new and roster.expected.may_hide_roles and roster.gated):
        return -math.inf
    return min(pod.created for pod in roster.waiting) + OWNER_IS_SEEN_WITHIN


def left_to_a_person_until(fact: GroupFact, spec: GroupSpec, roster: Roster) -> float:
    """While a person releases slices one member after another, a second plan for the rest could split them."""
    if not (spec.scheduling_constraints.slices and fact.decision and fact.decision.action == "Tied"):
        return -math.inf
    by_hand = (pod.released_at or 0.0 for pod in roster.staying if pod.assignment and not pod.assignment.placement)
    return max([fact.decision.time, *by_hand]) + BY_HAND_TAKES


def wait_began(status: GroupStatus, fact: GroupFact) -> float:
    return max(fact.created, status.waiting_since or 0.0)


def expires_at(status: GroupStatus, fact: GroupFact, spec: GroupSpec, working_since: float) -> float:
    if spec.timeout is None or status.released_at or status.expired_at:
        return math.inf
    return elapses_at(max(wait_began(status, fact), status.retried_at or 0.0), spec.timeout, working_since)


def expired(status: GroupStatus, fact: GroupFact, spec: GroupSpec, now: float) -> GroupStatus:
    reason = f"not released within {format_duration(spec.timeout or 0)}"
    return decided(status.but(expired_at=stamp(now)), fact, "Expired", reason, now)


def partially_bound_at(status: GroupStatus, spec: GroupSpec) -> float:
    return status.short_since + spec.bind_timeout if status.short_since else math.inf


def recreates_at(status: GroupStatus, spec: GroupSpec, roster: Roster, working_since: float) -> float:
    """Never while the scheduler has not tried every member: then it is slow or down, and evicting would not help."""
    if spec.on_bind_timeout != "Recreate" or not status.short_since or not any(pod.owner for pod in roster.staying):
        return math.inf
    if roster.expected.is_rolling or not all(pod.unschedulable for pod in roster.unbound):
        return math.inf
    return elapses_at(status.short_since, spec.bind_timeout, working_since)


def recreated(status: GroupStatus, fact: GroupFact, spec: GroupSpec, now: float) -> GroupStatus:
    reason = f"fewer than {status.size or spec.min_count} members were bound for {format_duration(spec.bind_timeout)}"
    status = afresh(status, now).but(generation=status.generation + 1, recreated=True)
    return decided(status, fact, "Recreated", reason, now)


def elapses_at(start: float, timeout: float, working_since: float) -> float:
    """Our own outage is not the group's fault: after one it gets some time again."""
    return max(start + timeout, working_since + min(timeout, LONGEST_GRACE))
