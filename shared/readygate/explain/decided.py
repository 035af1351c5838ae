"""Puts the planner's causes into words: what it says of a start, of other work, and of what would help."""

from collections.abc import Sequence
from dataclasses import replace

from readygate.api import names
from readygate.api.causes import Remedy, WaitCause
from readygate.api.reasons import Reason
from readygate.api.values import format_time
from readygate.events.facts import PodFact
from readygate.explain import holders
from readygate.explain.answer import Advice, Cause, Ref, advise
from readygate.explain.inquiry import Inquiry
from readygate.explain.reports import fields_of, kept_ages, name_of, preemption_of, ref_to, refs_to, spelt
from readygate.explain.words import brief, some_of

# For the causes that come with no remedy.
_ADVICE: dict[str, str] = {
    Reason.AWAITING_MEMBERS: "Wait for them; if that lasts, find out why the earlier members are not ready",
    Reason.CONFLICTING_CONSTRAINTS: "Change the members' selectors and affinities, or the group's topology",
    Reason.OWNER_MISSING: f"Let Readygate read the owner, or give {names.MIN_COUNT_ANNOTATION} a number",
    Reason.OWNER_TOO_SMALL: f"Scale the owner up, lower minCount, or set {names.MIN_COUNT_ANNOTATION} to auto",
    Reason.REGROUPING: "Wait for its members to stop; if something refuses that, mend what is named above",
    Reason.TOO_MANY_MEMBERS: "Divide it into smaller groups",
    spelt(Reason.WRITE_FAILED): "Mend or exempt whatever refuses the patch; gate-releaser keeps trying",
}
_A_PREEMPTION_CHANGES = ", or its preemption is called off or put back"


def advice_for(reason: str) -> tuple[Advice, ...]:
    return (Advice(_ADVICE[reason]),) if reason in _ADVICE else ()


def with_prospect(inquiry: Inquiry, told: Cause, cause: WaitCause, pods: Sequence[PodFact] = ()) -> Cause:
    """Adds its start time, or the work for whose sake it has none."""
    notes, start = list(_was_preempted(inquiry, pods)), cause.estimated_start
    if start and start > inquiry.now:
        when = f"{format_time(start)} (in {brief(start - inquiry.now)})"
        unless = _A_PREEMPTION_CHANGES if cause.reason == Reason.PREEMPTING else ""
        notes.append(Cause("EstimatedStart", f"it starts by {when}, unless more urgent work comes{unless}"))
    elif start:
        notes.append(Cause("NoEstimate", f"it was to start by {format_time(start)}, and has no new start time yet"))
        start = None
    elif cause.pool and not cause.unbounded and cause.remedy in (Remedy.FREE_ROOM, Remedy.SET_TIME_LIMIT):
        notes.append(Cause("NoEstimate", "it has no start time yet: that comes with its turn to reserve nodes"))
    last = () if cause.holders else _on_its_reserved_nodes(inquiry, cause, pods)
    if unbounded := refs_to(cause.unbounded):
        message = f"it has no start time, because there is no time limit on {holders.listed(unbounded)}"
        advice = Advice("Ask the owners of that work when it ends, or to give it an activeDeadlineSeconds")
        last += (Cause("NoTimeLimit", message, holders=unbounded, advice=(advice,)),)
    return replace(told, causes=(*notes, *told.causes, *last), estimated_start=start)


def _on_its_reserved_nodes(inquiry: Inquiry, cause: WaitCause, pods: Sequence[PodFact]) -> tuple[Cause, ...]:
    """The work whose end it waits for, which need not be in the domain that comes nearest now."""
    pool = inquiry.world.pools.get(cause.pool) if cause.pool and pods and inquiry.may_see("pools") else None
    own = set(map(name_of, pods))
    for each in pool.status.reservations if pool and pool.status else ():
        if fields_of(each.workload) in own:
            where = f"the room that is reserved for it, on {some_of(sorted(each.nodes))},"
            return holders.occupants(inquiry, each.nodes, pods, where)
    return ()


def as_decided(inquiry: Inquiry, cause: WaitCause, about: Ref, tenant: str, pods: Sequence[PodFact] = ()) -> Cause:
    """For any cause. One of a limit or of a domain has a fuller form, for those who may read what that takes."""
    beneath: tuple[Cause, ...] = ()
    if cause.reason == Reason.NO_CAPACITY and (pools := inquiry.pools_with_nodes()) and cause.pool in pools.by_name:
        beneath = holders.occupants(inquiry, pools.by_name[cause.pool].nodes, pods, "the pool")
    if cause.at_best and about.kind == "podgroup":
        beneath = (never_fits(cause.at_best),)
    subject = f"group {about.key.rpartition('/')[2]}: " if about.kind == "podgroup" else ""
    advice = () if beneath and beneath[0].advice else _remedy(cause, tenant)
    told = Cause(cause.reason, subject + cause.message, about, beneath, advice, refs_to(cause.holders))
    return with_prospect(inquiry, told, cause, pods)


def never_fits(at_best: str) -> Cause:
    message = f"it can never fit on the nodes as they are, even if all work on them ended: {at_best}"
    advice = Advice("Change its size, its topology or what its members ask for, or add nodes that would take them")
    return Cause(Reason.NEVER_FITS.value, message, advice=(advice,))


def being_preempted(inquiry: Inquiry, pod: PodFact) -> tuple[Cause, ...]:
    """For a pod that has a node."""
    found = preemption_of(inquiry.world, pod) if inquiry.may_see("pools") else None
    if found is None:
        return ()
    claimant = ref_to(fields_of(found.record.claimant))
    grounds = "is more urgent" if found.record.reason == "LowerPriority" else "is within its tenant's guarantee"
    message = f"it is to be stopped, because its room in pool {found.pool} is needed for {claimant}, which {grounds}"
    advice = Advice("Let it save its work: its owner makes it again, and it keeps its age in the queue")
    return (Cause(Reason.PREEMPTED.value, message, claimant, advice=(advice,), holders=(claimant,)),)


def _was_preempted(inquiry: Inquiry, pods: Sequence[PodFact]) -> tuple[Cause, ...]:
    ages = kept_ages(inquiry.world) if pods and inquiry.may_see("pools") else {}
    for pod in pods:
        if pod.owner and pod.owner.uid in ages:
            pool, created = ages[pod.owner.uid]
            message = f"it was preempted in pool {pool}, and queues as if it had waited {brief(inquiry.now - created)}"
            return (Cause("WasPreempted", message),)
    return ()


def _remedy(cause: WaitCause, tenant: str) -> tuple[Advice, ...]:
    edit = ("kubectl", "edit", f"tenant/{tenant}") if tenant and "/" not in tenant else ()
    listing = ("readygate", "queue", "--pool", cause.pool) if cause.pool else ()
    match cause.remedy:
        case Remedy.WAIT if cause.estimated_start or cause.holders or cause.reason == Reason.QUEUED:
            return () if cause.unbounded else (Advice("Wait: it goes by itself"),)
        case Remedy.RAISE_LIMIT:
            return (advise("Wait for the tenant's active pods to finish, or have the limit raised", *edit),)
        case Remedy.ASK_FOR_LESS:
            return (advise("Submit it again, asking for less, or have the limit raised", *edit),)
        case Remedy.SET_TIME_LIMIT:
            return (Advice("Wait, or submit it with an activeDeadlineSeconds that ends it in time"),)
        case Remedy.FREE_ROOM:
            return (advise("Wait for running work to end" + "; this shows who is next" * bool(listing), *listing),)
        case Remedy.MEND_NODES:
            return (advise("Wait until those nodes are ready; this shows what holds them", "readygate", "status"),)
        case Remedy.CHANGE_REQUEST:
            return (Advice("Change what it asks for, or add a node that offers it"),)
        case Remedy.LIST_POOL:
            return (advise("Ask for hardware of one of its tenant's pools, or have that pool listed", *edit),)
        case Remedy.MAKE_CLAIM:
            return (Advice("Make it in the pod's namespace"),)
    return advice_for(cause.reason)
