"""Which of its tenant's limits a pod or a gang waits for, and about where it is in the queue."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from readygate.api import names
from readygate.api.tenant import TenantStatus
from readygate.decisions import tenants
from readygate.decisions.tenants import Tenancy, Usage
from readygate.events.facts import PodFact
from readygate.explain.answer import Advice, Cause, Ref, advise, by_hand
from readygate.explain.inquiry import Inquiry
from readygate.explain.words import brief, counted
from readygate.scheduling.quantity import format_amount


@dataclass
class Account:
    """A tenant's pods, counted as gate-releaser counts them."""

    tenancy: Tenancy
    usage: Usage = field(default_factory=Usage)
    in_flight: int = 0
    stuck: PodFact | None = None  # one that is in flight, and that the scheduler has found no node for
    gated: list[PodFact] = field(default_factory=list)

    def count(self, inquiry: Inquiry, pod: PodFact) -> None:
        if not pod.is_live(inquiry.now):
            return
        if pod.gates and inquiry.policies.our_gates(pod):
            if pod.deleted_at is None:
                self.gated.append(pod)
            return
        limits = self.tenancy.limits
        self.usage.add(tenants.demand_of([pod], limits))
        if not pod.node_name and inquiry.now < (pod.released_at or pod.created) + limits.in_flight_timeout:
            self.in_flight += 1
            self.stuck = pod if pod.unschedulable else self.stuck


def write_error(status: TenantStatus) -> str:
    return next(
        (each.message for each in status.conditions if (each.type, each.status) == ("WritesFailing", "True")), ""
    )


def amount_of(ceiling: str, amount: int) -> str:
    is_quota = ceiling.startswith(tenants.QUOTA)
    return format_amount(ceiling.removeprefix(tenants.QUOTA), amount) if is_quota else str(amount)


def limit_causes(inquiry: Inquiry, pods: Sequence[PodFact], about: Ref) -> tuple[Cause, ...]:
    """A limit that stops these pods, which go together. Empty if only the rate and their turn do."""
    account = _account(inquiry, pods[0].namespace)
    if account is None:
        return ()
    tenancy, limits = account.tenancy, account.tenancy.limits
    demand, tenant = tenants.demand_of(pods, limits), Ref("tenant", tenancy.name)
    raise_it = advise("Or have the limit raised", "kubectl", "edit", *tenant.arguments)
    force = by_hand("Or go past the limit", "release", about, "--force")
    if never := tenants.never_fits(demand, limits):
        name, asked = never[0], dict(demand)[never[0]]
        message = (
            f"it asks for {amount_of(name, asked)} of {_describe(name)}, and tenant {tenancy.name} allows "
            f"{amount_of(name, tenants.ceiling_of(name, limits) or 0)} in all: it can never go"
        )
        return (
            Cause("NeverFits", message, tenant, advice=(Advice("Submit it again, asking for less"), raise_it, force)),
        )
    if exceeded := account.usage.exceeded_by(demand, limits):
        full = tuple(_full(account, name, dict(demand)[name]) for name in exceeded)
        advice = (Advice("Wait for the tenant's active pods to finish"), raise_it, force)
        return (Cause("QuotaExceeded", _in_queue(inquiry, account, pods)[0], tenant, full, advice),)
    if not tenants.has_room_in_flight(account.in_flight, len(pods), limits):
        flying = counted(account.in_flight, "pod")
        message = f"maxInFlight is {limits.max_in_flight}, with {flying} released and not yet bound"
        stuck = Ref("pod", account.stuck.key) if account.stuck else None
        look = advise("Find out why those are not bound", "readygate", "why", *stuck.arguments) if stuck else None
        advice = (look or Advice("Wait for the scheduler to bind them"), raise_it, force)
        limit = Cause("LimitReached", message, stuck)
        return (Cause("InFlightLimit", _in_queue(inquiry, account, pods)[0], tenant, (limit,), advice),)
    return ()


def turn(inquiry: Inquiry, pods: Sequence[PodFact]) -> Cause:
    """For pods that nothing stops but their tenant's rate and those ahead of them."""
    account = _account(inquiry, pods[0].namespace)
    if account is None:
        ask = Advice("Ask again as someone who is bound to the ClusterRole readygate-viewer")
        return Cause("Queued", "it waits for its tenant, whose limits and usage could not be read", advice=(ask,))
    tenancy, (message, ahead) = account.tenancy, _in_queue(inquiry, account, pods)
    rate, status = tenancy.limits.releases_per_second, inquiry.world.tenant_statuses.get(tenancy.name)
    if status and status.limited_by and status.limited_by != "releasesPerSecond" and ahead:
        detail = Cause(
            "LimitReached", f"those ahead of it wait for {_describe(status.limited_by)}, which is kept for them"
        )
    else:
        detail = Cause("RateLimited", f"at {rate:g} releases a second, that is about {brief((ahead + 1) / rate)} more")
    about = Ref("tenant", tenancy.name) if tenancy.resource else None
    return Cause("Queued", message, about, (detail,), (Advice("Wait: it goes by itself"),))


def _account(inquiry: Inquiry, namespace: str) -> Account | None:
    if not inquiry.sees("tenants", f"namespaces/{namespace}") or (tenancy := inquiry.tenancy(namespace)) is None:
        return None
    spaces = {namespace}
    if tenancy.resource:
        inquiry.sees("namespaces")
        spaces |= {name for name in inquiry.world.namespaces if inquiry.tenancy(name) == tenancy}
    if not inquiry.sees("policies", *(f"pods/{name}" for name in sorted(spaces))):
        return None
    account = Account(tenancy)
    for pod in inquiry.world.pods.values():
        if pod.namespace in spaces:
            account.count(inquiry, pod)
    return account


def _in_queue(inquiry: Inquiry, account: Account, pods: Sequence[PodFact]) -> tuple[str, int]:
    """An estimate: a pod that a limit stops can be passed by one that it does not."""
    order, own = tenants.queue_order(pods), {pod.uid for pod in pods}
    queued = list(_queued(inquiry, account, (pod for pod in account.gated if pod.uid not in own)))
    ahead = sum(tenants.queue_order([pod]) < order for pod in queued)
    place = f"at about place {ahead + 1} of {len(queued) + len(pods)} in the queue"
    return f"it waits for tenant {account.tenancy.name}, {place}", ahead


def _queued(inquiry: Inquiry, account: Account, gated: Iterable[PodFact]) -> Iterable[PodFact]:
    limits = account.tenancy.limits
    for pod in gated:
        if names.GANG_GATE in pod.gates:
            group = (
                inquiry.world.groups.get(f"{pod.namespace}/{pod.group}")
                if inquiry.sees(f"groups/{pod.namespace}")
                else None
            )
            if not (group and group.status and group.status.reason in ("Queued", "QuotaExceeded")):
                continue
        if not inquiry.standing(pod).reason and not tenants.never_fits(tenants.demand_of([pod], limits), limits):
            yield pod


def _full(account: Account, name: str, asked: int) -> Cause:
    used, ceiling = account.usage.amounts.get(name, 0), tenants.ceiling_of(name, account.tenancy.limits) or 0
    amounts = f"{amount_of(name, used)} of {amount_of(name, ceiling)} in use, and it needs {amount_of(name, asked)}"
    return Cause("LimitReached", f"{_describe(name)}: {amounts}")


def _describe(ceiling: str) -> str:
    if ceiling.startswith(tenants.BATCH):
        return f"the limit for batch {ceiling.removeprefix(tenants.BATCH)}"
    return f"the {ceiling.removeprefix(tenants.QUOTA)} quota" if ceiling.startswith(tenants.QUOTA) else ceiling
