"""Which tenant a namespace belongs to, and what its limits allow."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from readygate.api.base import LabelSelector
from readygate.api.tenant import TenantSpec
from readygate.events.facts import NamespaceFact, PodFact, TenantFact

DEFAULT_LIMITS = TenantSpec(namespace_selector=LabelSelector())

# Every ceiling on active pods is an amount of something. These are the names of those things.
ACTIVE = "maxActive"
QUOTA = "quota:"  # and the resource
BATCH = "batch:"  # and namespace/value

Demand = tuple[tuple[str, int], ...]


@dataclass(frozen=True, slots=True)
class Tenancy:
    name: str  # the Tenant's, or namespace/NAME for a namespace without one
    limits: TenantSpec = DEFAULT_LIMITS
    resource: TenantFact | None = None


def tenancy_of(namespace: NamespaceFact, tenants: Iterable[TenantFact]) -> Tenancy:
    """Of two Tenants that select the namespace, the older one wins."""
    for tenant in sorted(tenants, key=lambda tenant: (tenant.created, tenant.name)):
        if tenant.spec and tenant.spec.namespace_selector.compiled.matches(namespace.labels):
            return Tenancy(tenant.name, tenant.spec, tenant)
    return Tenancy(f"namespace/{namespace.name}")


def queue_order(pods: Collection[PodFact]) -> tuple[int, float, int, str]:
    """For a pod, or the members of a gang: priority, then age. The smallest goes first."""
    oldest = min(pods, key=lambda pod: pod.created)
    version = oldest.resource_version  # creation times are whole seconds; versions count up within one
    return -max(pod.priority for pod in pods), oldest.created, len(version), version


def demand_of(pods: Iterable[PodFact], limits: TenantSpec) -> Demand:
    """What the pods count for while they are active, in the things that this tenant limits."""
    amounts: dict[str, int] = defaultdict(int)
    quota = limits.quota_amounts
    for pod in pods:
        amounts[ACTIVE] += 1
        for resource, amount in pod.shape.requests:
            if resource in quota:
                amounts[QUOTA + resource] += amount
        if "pods" in quota:
            amounts[QUOTA + "pods"] += 1
        if limits.batch and limits.batch.label in pod.labels:
            amounts[f"{BATCH}{pod.namespace}/{pod.labels[limits.batch.label]}"] += 1
    return tuple(sorted(amounts.items()))


def ceiling_of(name: str, limits: TenantSpec) -> int | None:
    if name.startswith(QUOTA):
        return limits.quota_amounts.get(name.removeprefix(QUOTA))
    if name.startswith(BATCH):
        return limits.batch.max_active if limits.batch else None
    return limits.max_active


@dataclass
class Usage:
    """The demands of a tenant's active pods, added up."""

    amounts: dict[str, int] = field(default_factory=dict)

    def add(self, demand: Demand, times: int = 1) -> None:
        for name, amount in demand:
            if total := self.amounts.pop(name, 0) + times * amount:
                self.amounts[name] = total

    def remove(self, demand: Demand) -> None:
        self.add(demand, times=-1)

    def exceeded_by(self, demand: Demand, limits: TenantSpec, kept_for_others: "Usage | None" = None) -> list[str]:
        """The ceilings that adding `demand` would break."""
        kept = kept_for_others.amounts if kept_for_others else {}
        return [
            name
            for name, amount in demand
            if (ceiling := ceiling_of(name, limits)) is not None
            and self.amounts.get(name, 0) + kept.get(name, 0) + amount > ceiling
        ]


def has_room_in_flight(in_flight: int, size: int, limits: TenantSpec) -> bool:
    """A gang that is larger than maxInFlight goes when nothing else is in flight."""
    return limits.max_in_flight is None or in_flight + min(size, limits.max_in_flight or 1) <= limits.max_in_flight


def never_fits(demand: Demand, limits: TenantSpec) -> list[str]:
    """The ceilings that the demand would break even with nothing else active."""
    return Usage().exceeded_by(demand, limits)
