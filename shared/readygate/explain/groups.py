"""Why a group is not released, or not all bound."""

from collections.abc import Mapping
from dataclasses import replace

from readygate.api import names
from readygate.api.causes import WaitCause
from readygate.api.group import GroupSpec, GroupStatus
from readygate.api.reasons import Reason
from readygate.decisions import groups
from readygate.decisions.groups import Ask, Roster, describe_domain
from readygate.events.facts import GroupFact, PodFact
from readygate.explain import decided, domains, gates, limits, pipeline
from readygate.explain.answer import Advice, Cause, Explanation, Ref, advise, by_hand
from readygate.explain.inquiry import Inquiry
from readygate.explain.owners import follow_owners_of
from readygate.explain.reports import cause_of_group, waits_since
from readygate.explain.stops import stop_causes
from readygate.explain.unbound import is_stuck, unbound_causes
from readygate.explain.waits import NOT_REPORTED
from readygate.explain.words import brief

_LACK_OF_A_DOMAIN = (Reason.NO_DOMAIN_FITS, Reason.STICKY_DOMAIN_FULL)


def explain_group(inquiry: Inquiry, group: GroupFact) -> Explanation:
    status = group.status or GroupStatus()
    causes = gates.unmanaged(inquiry, group.namespace, "its members are not gated") or group_causes(inquiry, group)
    since = waits_since(group) if causes else None
    return Explanation(Ref("podgroup", group.key), status.phase or "Waiting", causes, since)


def member_causes(inquiry: Inquiry, pod: PodFact) -> tuple[Cause, ...]:
    """For a pod that waits for nothing but its group."""
    key = f"{pod.namespace}/{pod.group}"
    if not inquiry.sees(f"groups/{key}"):
        return (Cause("NotVisible", f"it waits for its group {pod.group}, which could not be read"),)
    if group := inquiry.world.groups.get(key):
        return group_causes(inquiry, group) or (Cause("Queued", f"its group {pod.group} is being released"),)
    if pod.group_template:
        message = f"its PodGroup {pod.group} is yet to be made from its annotations"
        return (Cause("PodGroupMissing", message, causes=pipeline.stall(inquiry, pipeline.FOR_GROUPS)),)
    advice = (
        Advice(f"Create PodGroup {pod.group} in {pod.namespace}"),
        by_hand("Or let it go alone", "release", Ref("pod", pod.key)),
    )
    return (
        Cause(
            "PodGroupMissing", f"its label {names.GROUP_LABEL} names {pod.group}, which does not exist", advice=advice
        ),
    )


def group_causes(inquiry: Inquiry, group: GroupFact) -> tuple[Cause, ...]:
    about, spec, status = Ref("podgroup", group.key), group.spec, group.status or GroupStatus()
    if spec is None:
        # To kubectl, a plain `podgroup` is Kubernetes' own kind wherever the cluster has that.
        mend = advise("Mend the group", "kubectl", "edit", *Ref("rpg", group.key).arguments)
        return (Cause("GroupInvalid", f"group {group.name} is invalid: {group.error}", about, advice=(mend,)),)
    trouble = stop_causes(inquiry, group)
    if trouble and trouble[0].reason == status.reason:
        return trouble
    if inquiry.sees(f"members/{group.key}", "policies"):
        causes = _followed_down(inquiry, group, spec, status)
    elif stall := pipeline.stall(inquiry, pipeline.FOR_GROUP_REPORTS):
        causes = (*stall, *pipeline.as_last_reported(_as_reported(inquiry, group)))
    else:
        causes = _as_reported(inquiry, group)
    if status.expired_at and not status.released_at:
        message = f"group {group.name} was not released within {brief(spec.timeout or 0)}, and waits for a person"
        advice = (by_hand("Start its timeout again", "retry", about), by_hand("Or give up on it", "cancel", about))
        beneath = tuple(cause for cause in causes if cause.reason not in (Reason.QUEUED, Reason.EXPIRED))
        return (Cause("Expired", message, about, beneath, advice),)
    return (*causes, *trouble)


def _as_reported(inquiry: Inquiry, group: GroupFact) -> tuple[Cause, ...]:
    if (cause := cause_of_group(group)) is None:
        return ()
    members, tenancy = inquiry.members(group.key), inquiry.tenancy(group.namespace)
    if cause.reason == Reason.PREEMPTED:
        stopped = (decided.being_preempted(inquiry, pod) for pod in members if pod.node_name)
        if preempted := next(filter(None, stopped), ()):
            return preempted
    tenant = tenancy.name if tenancy and inquiry.sees("tenants") else ""
    return (decided.as_decided(inquiry, cause, Ref("podgroup", group.key), tenant, members),)


def _followed_down(inquiry: Inquiry, group: GroupFact, spec: GroupSpec, status: GroupStatus) -> tuple[Cause, ...]:
    """The cause is the planner's. Its members and the nodes add what is beneath it, and stand in while it is silent."""
    members = inquiry.members(group.key)
    for pod in members:
        inquiry.standing(pod)
    roster = groups.roster_of(members, group.uid, status, inquiry.policies, inquiry.verdicts, inquiry.now)
    if not follow_owners_of(inquiry, group, roster, spec, status):
        return _as_reported(inquiry, group)
    is_behind = status.members is None or status.members.gated != roster.gated
    is_stale = is_behind or bool(pipeline.stall(inquiry, pipeline.FOR_GROUP_REPORTS))
    reported = None if is_stale or status.reason == Reason.EXPIRED else cause_of_group(group)
    causes = _beneath(inquiry, group, spec, roster, reported)
    if reported and not (causes and causes[0].reason in (reported.reason, "ReadygateStalled")):
        return (*_as_reported(inquiry, group), *(each for each in causes if each.reason == "MembersUnschedulable"))
    return causes


def _beneath(
    inquiry: Inquiry, group: GroupFact, spec: GroupSpec, roster: Roster, reported: WaitCause | None
) -> tuple[Cause, ...]:
    about, status = Ref("podgroup", group.key), group.status or GroupStatus()
    regroup = advise("Or move the whole group", "readygate", "regroup", *about.arguments, "--evict")
    if status.reason == "DomainLost":
        message = f"group {group.name} is tied to {describe_domain(status.domain)}, where no node is Ready"
        return (Cause("DomainLost", message, about, advice=(Advice("Bring those nodes back"), regroup)),)
    if stuck := next((pod for pod in roster.unbound if is_stuck(inquiry, pod)), None):
        counts = roster.counts()
        message = (
            f"{counts.bound + counts.succeeded} of the {roster.quorum(spec)} members of group {group.name} are bound"
        )
        member = _member(stuck, "has no node", unbound_causes(inquiry, stuck))
        reason = "PartiallyBound" if status.reason == "PartiallyBound" else "MembersUnschedulable"
        return (Cause(reason, message, about, (member,), (regroup,)),)
    if roster.released and (spec.scheduling_constraints.levels or (spec.topology_keys and not status.domain)):
        inquiry.sees("nodes")  # they tell where its released members are
    ask = groups.ask_of(spec, status, roster, inquiry.world.nodes, group.tie)
    if ask is None:
        return _as_reported(inquiry, group)
    if isinstance(ask, groups.Cause):
        return (_cannot_ask(inquiry, group, roster, ask), *pipeline.stall(inquiry, pipeline.FOR_GROUPS))
    if reported:
        return _in_the_queue(inquiry, group, reported, ask, regroup)
    return _without_the_planner(inquiry, group, status, ask, regroup)


def _member(pod: PodFact, predicate: str, causes: tuple[Cause, ...]) -> Cause:
    return Cause("MemberWaits", f"member {pod.name} {predicate}", Ref("pod", pod.key), causes)


def _cannot_ask(inquiry: Inquiry, group: GroupFact, roster: Roster, obstacle: groups.Cause) -> Cause:
    cause = Cause(obstacle.reason, f"group {group.name}: {obstacle.message}", Ref("podgroup", group.key))
    if obstacle.reason == "MembersGated":
        pod, words = next(
            (each for each in roster.blocked if f" {each[0].name}:" in obstacle.message), roster.blocked[0]
        )
        message = f"{len(roster.blocked)} of the {roster.gated} gated members of group {group.name} cannot go"
        beneath = gates.gate_causes(inquiry, pod) or (Cause("MemberGated", words),)
        return replace(cause, message=message, causes=(_member(pod, "has another gate", beneath),))
    if obstacle.reason == "NotEnoughMembers":
        return _lacks_members(inquiry, group, cause)
    return replace(cause, advice=decided.advice_for(obstacle.reason))


def _lacks_members(inquiry: Inquiry, group: GroupFact, cause: Cause) -> Cause:
    owners = {(pod.owner.kind, pod.owner.name, pod.owner.uid) for pod in inquiry.members(group.key) if pod.owner}
    for kind, name, uid in sorted(owners) if owners and inquiry.sees(f"failed_creations/{group.namespace}") else ():
        if refusal := inquiry.world.failed_creations.get(uid):
            owner = Ref(kind.lower(), f"{group.namespace}/{name}")
            look = advise("Mend what refuses them; this shows its Events", "kubectl", "describe", *owner.arguments)
            refused = Cause("FailedCreate", f"{kind} {name} could not make a pod: {refusal}", owner, advice=(look,))
            return replace(cause, causes=(refused,))
    return replace(cause, advice=(Advice("Create the other members, or lower the group's minCount"),))


def _in_the_queue(inquiry: Inquiry, group: GroupFact, cause: WaitCause, ask: Ask, regroup: Advice) -> tuple[Cause, ...]:
    about, quorum, status = Ref("podgroup", group.key), ask.members[: ask.need], group.status or GroupStatus()
    stall = pipeline.stall(inquiry, pipeline.FOR_GROUPS)
    if cause.reason in _LACK_OF_A_DOMAIN:
        found = domains.as_diagnosed(inquiry, group, ask, cause)
        return (replace(found, advice=(*found.advice, regroup)) if ask.tied_to else found, *stall)
    if cause.reason == Reason.QUEUED and status.placement:
        stall = pipeline.stall(
            inquiry, pipeline.FOR_GROUPS, *_release_by_hand(inquiry, group, ask, status.domain or {})
        )
        message = f"group {group.name}: {cause.message}"
        return stall or (Cause(cause.reason, message, about, (limits.turn(inquiry, quorum),)),)
    if cause.limit:
        return (*_for_all(inquiry, group, ask, limits.ceiling_causes(inquiry, cause, quorum, about)), *stall)
    if cause.reason in (Reason.TENANT_INVALID, Reason.TENANT_MISSING, Reason.DEVICE_CLAIM_MISSING):
        return (*_for_all(inquiry, group, ask, limits.limit_causes(inquiry, quorum, about)), *stall)
    return (*_as_reported(inquiry, group), *stall)


def _without_the_planner(
    inquiry: Inquiry, group: GroupFact, status: GroupStatus, ask: Ask, regroup: Advice
) -> tuple[Cause, ...]:
    """What the pods and nodes show. Reservations, pools and what is kept for others are the planner's knowledge."""
    about, quorum = Ref("podgroup", group.key), ask.members[: ask.need]
    stall = pipeline.stall(inquiry, pipeline.FOR_GROUPS)
    if status.stages and status.stages.nodes:  # its room and quota are kept
        return stall or (
            Cause("Queued", f"room is kept for group {group.name}", about, (limits.turn(inquiry, quorum),)),
        )
    if limit := limits.limit_causes(inquiry, quorum, about):
        return (*_for_all(inquiry, group, ask, limit), *stall)
    unknown = Cause("NotReported", NOT_REPORTED, advice=(Advice("Ask again in a moment"),))
    domain: Mapping[str, str] = status.domain or {}
    if status.placement is None:
        is_pooled = inquiry.sees("pools") and any(map(inquiry.pools.are_asked_for_by, quorum))
        if is_pooled or (cluster := inquiry.cluster(*ask.members)) is None:
            unplanned = Cause("Queued", f"group {group.name} is yet to be planned", about, (unknown,))
            return (*stall, *pipeline.as_last_reported(_as_reported(inquiry, group))) or (unplanned,)
        found = domains.find_room(inquiry, cluster, group, ask)
        if isinstance(found, Cause):
            return (replace(found, advice=(*found.advice, regroup)) if ask.tied_to else found, *stall)
        domain = found
    stall = pipeline.stall(inquiry, pipeline.FOR_GROUPS, *_release_by_hand(inquiry, group, ask, domain))
    return stall or (Cause("Queued", f"group {group.name} has room in {describe_domain(domain)}", about, (unknown,)),)


def _for_all(inquiry: Inquiry, group: GroupFact, ask: Ask, limit: tuple[Cause, ...]) -> tuple[Cause, ...]:
    if not limit:
        return ()
    cause, about, ways_around = limit[0], Ref("podgroup", group.key), tuple[Advice, ...]()
    # `release` must be told the domain of a group that has none yet, so it is suggested only if one has room.
    if ask.domain is not None or not ask.keys:
        ways_around = (by_hand("Or go past the limit", "release", about, "--force"),)
    elif (cluster := inquiry.cluster(*ask.members)) and (domain := domains.pack_now(inquiry, cluster, ask)[0].domain):
        ways_around = (by_hand("Or go past the limit", "release", about, "--force", "--domain", str(domain)),)
    advice = tuple(each for each in cause.advice if not each.command.startswith("readygate release"))
    message, beneath = f"group {group.name} needs {ask.need} members at once", replace(cause, advice=advice)
    return (Cause(cause.reason, message, about, (beneath,), ways_around, estimated_start=cause.estimated_start),)


def _release_by_hand(inquiry: Inquiry, group: GroupFact, ask: Ask, domain: Mapping[str, str]) -> tuple[Advice, ...]:
    """It releases every gated member, and so needs --force for members that are yet to come, or pass a limit."""
    flags = ["--domain", describe_domain(domain)] if domain else []
    if any(pod.is_stand_in for pod in ask.members) or limits.would_pass_a_ceiling(inquiry, ask.members):
        flags.append("--force")
    return (by_hand("Or release the group by hand", "release", Ref("podgroup", group.key), *flags),)
