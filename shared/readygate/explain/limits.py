"""What a pod or a gang waits for in its tenant's queue, and about where it is in it."""

from collections.abc import Sequence
from dataclasses import replace

from readygate.api import names
from readygate.api.causes import WaitCause
from readygate.api.reasons import Reason
from readygate.events.facts import PodFact
from readygate.explain import decided, holders
from readygate.explain.answer import Advice, Cause, Ref, advise, by_hand
from readygate.explain.inquiry import Inquiry
from readygate.explain.queues import in_order
from readygate.explain.reports import name_of, ref_to, refs_to
from readygate.explain.waits import Source, Wait, Waits, plain_shortage, waits_in
from readygate.explain.waits import write_error as write_error  # it was here in the first release
from readygate.explain.words import brief
from readygate.quota import (
    DELETED_TENANT_HOLDS_FOR,
    IN_FLIGHT,
    Account,
    Hold,
    ceiling_of,
    describe_amount,
    describe_ceiling,
)

amount_of = describe_amount  # its name in the first release


def wait_of(inquiry: Inquiry, pod: PodFact) -> Wait | None:
    """For a lone pod. None if its tenant cannot be seen."""
    found = _waits_and_account(inquiry, pod.namespace)
    return found[0].of_pods([pod])[0][0] if found else None


def limit_causes(inquiry: Inquiry, pods: Sequence[PodFact], about: Ref) -> tuple[Cause, ...]:
    """What stops these pods, which go together. Empty if only the rate and their turn do, or if that is not known."""
    if (found := _waits_and_account(inquiry, pods[0].namespace)) is None:
        return ()
    waits, account = found
    if hold := waits.hold_of(pods[0]):
        return (_held(inquiry, account, hold, about),)
    if names.GANG_GATE in pods[0].gates:
        shortage = plain_shortage(account, pods)
        wait = Wait(shortage, Source.NOBODY) if shortage else waits.pace(account, pods)
    else:
        wait = waits.of_pods([pods[0]])[0][0]
    if wait.cause.reason == Reason.IN_FLIGHT_LIMIT:
        return (_in_flight(waits, account, wait.cause, pods, about),)
    if wait.cause.limit:
        return ceiling_causes(inquiry, wait.cause, pods, about)
    if wait.source is not Source.PLANNER:
        return ()
    told = decided.as_decided(inquiry, wait.cause, about, account.name, pods)
    place = (Cause("Position", _in_queue(waits, account, pods)[0]),) if wait.has_a_place and told.causes else ()
    return (replace(told, causes=(*place, *told.causes)),)


def ceiling_causes(inquiry: Inquiry, cause: WaitCause, pods: Sequence[PodFact], about: Ref) -> tuple[Cause, ...]:
    """For a cause that names a limit. Empty if the tenant cannot be seen."""
    if (found := _waits_and_account(inquiry, pods[0].namespace)) is None:
        return ()
    (waits, account), limit = found, cause.limit or ""
    tenant, ways_around = Ref("tenant", account.name), _ways_around(account, about)
    if limit == IN_FLIGHT:
        message = f"maxInFlight of tenant {account.name} is 0, so nothing of it is released"
        return (Cause(cause.reason, message, tenant, advice=ways_around),)
    asked, ceiling = (describe_amount(limit, n or 0) for n in (cause.asked, ceiling_of(limit, account.tenancy.limits)))
    if cause.reason == Reason.NEVER_FITS:
        message = (
            f"it asks for {asked} of {describe_ceiling(limit)}, and tenant {account.name} allows {ceiling} in all: "
            "it can never go"
        )
        return (
            Cause(cause.reason, message, tenant, advice=(Advice("Submit it again, asking for less"), *ways_around)),
        )
    users = holders.UsersOfLimits(waits).amounts(account.name, cause)
    used, named = account.used.amounts.get(limit, users.total()), holders.largest(users)
    message = f"{describe_ceiling(limit)}: {describe_amount(limit, used)} of {ceiling} in use"
    message += f" by {holders.listed(named, len(users))}" * bool(named) + f", and it needs {asked}"
    if ahead := refs_to(cause.holders):
        message += f", but the rest is kept for {holders.listed(ahead)}, ahead of it in the queue"
    elif used + (cause.asked or 0) <= (ceiling_of(limit, account.tenancy.limits) or 0):
        message += f"; group-planner, which also counts pods that are about to go, says that {cause.message}"
    full = Cause("LimitReached", message, holders=(*ahead, *named))
    advice = (Advice("Wait for the tenant's active pods to finish"), *ways_around)
    told = Cause(cause.reason, _in_queue(waits, account, pods)[0], tenant, (full,), advice)
    return (decided.with_prospect(inquiry, told, cause, pods),)


def would_pass_a_ceiling(inquiry: Inquiry, pods: Sequence[PodFact]) -> bool:
    found = _waits_and_account(inquiry, pods[0].namespace)
    return found is not None and plain_shortage(found[1], pods) is not None


def turn(inquiry: Inquiry, pods: Sequence[PodFact]) -> Cause:
    """For pods that nothing is known to stop but their tenant's pace and those ahead of them."""
    if (found := _waits_and_account(inquiry, pods[0].namespace)) is None:
        ask = Advice("Ask again as someone who is bound to the ClusterRole readygate-viewer")
        return Cause("Queued", "it waits for its tenant, whose limits and usage could not be read", advice=(ask,))
    waits, account = found
    wait = waits.pace(account, pods) if names.GANG_GATE in pods[0].gates else waits.of_pods([pods[0]])[0][0]
    if wait.cause.reason == Reason.IN_FLIGHT_LIMIT:
        return _in_flight(waits, account, wait.cause, pods, ref_to(name_of(pods[0])))
    (message, ahead), rate = _in_queue(waits, account, pods), account.tenancy.limits.releases_per_second
    about, seconds = Ref("tenant", account.name) if account.tenancy.resource else None, (ahead + 1) / rate
    left = f"about {brief(seconds)} more" if seconds >= 1 else "no more than a moment"
    if wait.source is not Source.NOBODY:
        paced = Cause("RateLimited", f"at {rate:g} releases a second, that is {left}")
        return Cause("Queued", message, about, (paced,), (Advice("Wait: it goes by itself"),))
    paced = Cause("RateLimited", f"the rate alone, at {rate:g} releases a second, would mean {left}")
    unknown = Cause("NotReported", f"the cause is not known: {wait.cause.message}")
    return Cause("Queued", message, about, (*[paced] * (seconds >= 1), unknown), (Advice("Ask again in a moment"),))


def _waits_and_account(inquiry: Inquiry, namespace: str) -> tuple[Waits, Account] | None:
    if not inquiry.sees("tenants", f"namespaces/{namespace}") or inquiry.tenancy(namespace) is None:
        return None
    spaces = frozenset(inquiry.namespaces_with(namespace))
    if not inquiry.sees("policies", *(f"pods/{name}" for name in sorted(spaces))):
        return None
    waits = waits_in(inquiry, spaces)
    account = waits.ledger.account_of(namespace)
    return (waits, account) if account else None


def _ways_around(account: Account, about: Ref) -> tuple[Advice, ...]:
    force = by_hand("Or go past the limit", "release", about, "--force")
    if account.tenancy.resource is None:
        return (force,)
    return advise("Or have the limit raised", "kubectl", "edit", *Ref("tenant", account.name).arguments), force


def _in_flight(waits: Waits, account: Account, cause: WaitCause, pods: Sequence[PodFact], about: Ref) -> Cause:
    stuck = Ref("pod", min(keys)) if (keys := account.in_flight & account.unschedulable) else None
    look = advise("Find out why those are not bound", "readygate", "why", *stuck.arguments) if stuck else None
    advice = (look or Advice("Wait for the scheduler to bind them"), *_ways_around(account, about))
    flying = tuple(Ref("pod", key) for key in sorted(account.in_flight)[:3])
    limit = Cause("LimitReached", cause.message, stuck)
    if flying:
        limit = replace(
            limit, message=f"{cause.message}: {holders.listed(flying, len(account.in_flight))}", holders=flying
        )
    return Cause(cause.reason, _in_queue(waits, account, pods)[0], Ref("tenant", account.name), (limit,), advice)


def _held(inquiry: Inquiry, account: Account, hold: Hold, about: Ref) -> Cause:
    reason = hold.obstacle.reason.value
    if reason == Reason.DEVICE_CLAIM_MISSING:
        force = by_hand("Or go past the quota", "release", about, "--force")
        return Cause(reason, hold.obstacle.message, advice=(Advice("Make it in the pod's namespace"), force))
    if reason == Reason.TENANT_INVALID:
        tenant = Ref("tenant", account.name) if account.tenancy.resource else None
        mend = advise("Mend the Tenant", "kubectl", "edit", *(tenant.arguments if tenant else ("tenants",)))
        force = by_hand("Or go past its limits", "release", about, "--force")
        return Cause(reason, hold.obstacle.message, tenant, advice=(mend, force))
    # Only the services saw the deletion, so only their Event can tell when the hold ends.
    said = inquiry.warning(about, reason) if about.kind == "pod" else ""
    message = (
        "it was gated for a Tenant, and none selects its namespace now. A deleted Tenant holds its queue for "
        f"{brief(DELETED_TENANT_HOLDS_FOR)}, and then the pods go at the default rate"
    )
    advice = (Advice("Make the Tenant again, or wait"), by_hand("Or release it by hand", "release", about))
    return Cause(reason, message, causes=(Cause("ReadygateSays", said),) if said else (), advice=advice)


def _in_queue(waits: Waits, account: Account, pods: Sequence[PodFact]) -> tuple[str, int]:
    """With the pods ahead of it that only the pace holds. Work that a limit stops can be passed by other work."""
    listing = [each for each in in_order(waits) if each.position and each.tenant == account.name]
    name = name_of(pods[0])
    if (own := next((each for each in listing if each.name == name), None)) is None:
        return f"it waits for tenant {account.name}", 0
    line = [each for each in listing if each.pool == own.pool]
    ahead = sum(len(each.pods) for each in line[: line.index(own)] if each.wait.source is own.wait.source)
    where = f"the queue for pool {own.pool}" if own.pool else "the queue"
    return f"it waits for tenant {account.name}, at about place {own.position} of {len(line)} in {where}", ahead
