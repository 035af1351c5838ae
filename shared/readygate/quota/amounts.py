"""What pods count for. Every ceiling of a tenant is an amount of something, and those things have names."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from readygate.api.tenant import TenantSpec
from readygate.events.facts import PodFact
from readygate.quota.devices import claimed_devices
from readygate.scheduling.quantity import format_amount

ACTIVE = "maxActive"
QUOTA = "quota:"  # and the resource
BATCH = "batch:"  # and namespace/value
# And namespace/claim, a space, and a ceiling: the part of that ceiling's amount which counts once for all who share it.
SHARED = "shared:"
POOL = "pool:"  # and pool/resource
PROTECTED = "guaranteed:"  # the same, for work that cannot be preempted

Demand = tuple[tuple[str, int], ...]
_ONE_POD: Demand = ((ACTIVE, 1),)  # the ledger keeps a demand for each pod, and most are this


def is_exempt(pod: PodFact, limits: TenantSpec) -> bool:
    """Such a pod counts toward no limit of its tenant, and waits for none."""
    return pod.daemon and limits.exempt_daemon_sets


def demand_of(pods: Iterable[PodFact], limits: TenantSpec) -> Demand:
    """What the pods count for while they are active, in the things that this tenant limits."""
    quota, claimants = limits.quota_amounts, []
    if not (quota or limits.batch):
        count = len([pod for pod in pods if not is_exempt(pod, limits)])
        if count == 1:
            return _ONE_POD
        return ((ACTIVE, count),) if count else ()
    amounts: dict[str, int] = defaultdict(int)
    for pod in pods:
        if is_exempt(pod, limits):
            continue
        amounts[ACTIVE] += 1
        for resource, amount in pod.shape.requests + pod.shape.served_devices:
            if resource in quota:
                amounts[QUOTA + resource] += amount
        if pod.device_claims:
            claimants.append(pod)
        if "pods" in quota:
            amounts[QUOTA + "pods"] += 1
        if limits.batch and (batch := _batch_of(pod, limits.batch.label)) is not None:
            amounts[f"{BATCH}{pod.namespace}/{batch}"] += 1
    if claimants:
        total, shared = claimed_devices(claimants)
        for key in total.keys() & quota.keys():
            amounts[QUOTA + key] += total[key]
        for claim, each in shared.items():
            amounts |= {f"{SHARED}{claim} {QUOTA}{key}": count for key, count in each if key in quota}
    return tuple(sorted(amounts.items()))


def _batch_of(pod: PodFact, label: str) -> str | None:
    """As admission recorded it. The label itself counts only for a pod that is older than the limit."""
    recorded_label, has_value, value = pod.batch.partition("=")
    if recorded_label != label:
        return pod.labels.get(label)
    return value if has_value else None


def ceiling_of(name: str, limits: TenantSpec) -> int | None:
    if name.startswith(QUOTA):
        return limits.quota_amounts.get(name.removeprefix(QUOTA))
    if name.startswith(BATCH):
        return limits.batch.max_active if limits.batch else None
    if name.startswith(SHARED):
        return None
    if name == ACTIVE:
        return limits.max_active
    pool, resource = _pool_and_resource(name)
    terms = limits.pool_terms.get(pool)
    if name.startswith(PROTECTED):
        return terms.guaranteed_amounts.get(resource, 0) if terms else 0
    return terms.quota_amounts.get(resource) if terms else None


def _pool_and_resource(name: str) -> tuple[str, str]:
    pool, _, resource = name.partition(":")[2].partition("/")
    return pool, resource


@dataclass
class Usage:
    """Demands, added up."""

    amounts: dict[str, int] = field(default_factory=dict)

    def add(self, demand: Demand, times: int = 1) -> None:
        for name, amount in demand:
            if total := self.amounts.pop(name, 0) + times * amount:
                self.amounts[name] = total
            if name.startswith(SHARED):  # all sharers but one get it back
                repeated = max(total - amount, 0) - max(total - times * amount - amount, 0)
                self.add(((name.partition(" ")[2], -repeated),))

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
            and self.amounts.get(name, 0) + kept.get(name, 0) + amount - self._held(demand, name) > ceiling
        ]

    def _held(self, demand: Demand, ceiling: str) -> int:
        """How much of the demand is for shared claims that are counted here already."""
        shared = (each for each in demand if each[0].startswith(SHARED) and each[0] in self.amounts)
        return sum(amount for name, amount in shared if name.partition(" ")[2] == ceiling)


def never_fits(demand: Demand, limits: TenantSpec) -> list[str]:
    """The ceilings that the demand would break even with nothing else active."""
    return Usage().exceeded_by(demand, limits)


def describe_ceiling(name: str) -> str:
    if name.startswith(BATCH):
        return f"the limit for batch {name.removeprefix(BATCH)}"
    if name.startswith((POOL, PROTECTED)):
        pool, resource = _pool_and_resource(name)
        limit = "quota" if name.startswith(POOL) else "guarantee, which work that is not preemptible must stay within,"
        return f"the {resource} {limit} in pool {pool}"
    return f"the {name.removeprefix(QUOTA)} quota" if name.startswith(QUOTA) else name


def describe_amount(name: str, amount: int) -> str:
    """An amount of the thing that a ceiling limits, as people write it."""
    if name.startswith((POOL, PROTECTED)):
        return format_amount(_pool_and_resource(name)[1], amount)
    return format_amount(name.removeprefix(QUOTA), amount) if name.startswith(QUOTA) else str(amount)
