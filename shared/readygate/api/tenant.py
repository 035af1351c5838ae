"""Tenant: how fast and how much a team's pods may be released."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, WithJsonSchema, field_validator

from readygate.api import quota_keys
from readygate.api.base import LabelSelector, Model, Status, keyed_by
from readygate.api.causes import QueueReport
from readygate.api.values import INT_OR_STRING, Count, ObjectName, PositiveCount, PositiveDuration, QualifiedName, Time
from readygate.scheduling.quantity import parse_amount

_QUANTITY = r"^\+?([0-9]{1,19}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$"
Quantity = Annotated[int | str, WithJsonSchema(INT_OR_STRING | {"pattern": _QUANTITY, "minimum": 0})]


def _holds_quantities(quantities: dict[str, int | str]) -> dict[str, int | str]:
    for resource, quantity in quantities.items():
        if parse_amount(resource, quantity) < 0:
            raise ValueError(f"{resource} is negative")
    return quantities


def _amounts_of(quantities: dict[str, int | str]) -> dict[str, int]:
    """By resource name, without the keys that count nothing. Of two keys for one resource, the lower holds."""
    amounts: dict[str, int] = {}
    for key, quantity in quantities.items():
        if resource := quota_keys.resource_of(key):
            amount = parse_amount(resource, quantity)
            amounts[resource] = min(amount, amounts.get(resource, amount))
    return amounts


Quantities = Annotated[dict[str, Quantity], AfterValidator(_holds_quantities)]


class PoolTerms(Model):
    name: ObjectName = Field(description="The CapacityPool.")
    guaranteed: Quantities = Field({}, max_length=16, description="What the tenant gets there before anybody borrows.")
    quota: Quantities = Field({}, max_length=16, description="The most that it may use there. All of it if not set.")

    @cached_property
    def guaranteed_amounts(self) -> dict[str, int]:
        return _amounts_of(self.guaranteed)

    @cached_property
    def quota_amounts(self) -> dict[str, int]:
        return _amounts_of(self.quota)


class BatchLimit(Model):
    label: QualifiedName = Field(description="Pods of a namespace with the same value of this label are one batch.")
    max_active: Count = Field(description="The most active pods of one batch.")


class TenantSpec(Model):
    """Limits on the release of the pods of some namespaces."""

    namespace_selector: LabelSelector = Field(
        description="The tenant's namespaces, among the managed ones. Of two matching Tenants the older one wins."
    )
    releases_per_second: float = Field(50, gt=0, description="The steady rate of release.")
    burst: PositiveCount = Field(100, description="How many pods may go at once after a quiet time.")
    in_flight_timeout: PositiveDuration = Field(
        300.0, description="A pod that stays unbound for longer no longer counts as in flight."
    )
    max_in_flight: Count | None = Field(None, description="The most pods that are released and not yet bound.")
    max_active: Count | None = Field(None, description="The most pods that are released and not finished.")
    quota: Quantities = Field(
        {},
        max_length=64,
        description="The most that active pods may request together, by resource: cpu, memory, nvidia.com/gpu.",
        json_schema_extra=quota_keys.CHECKS,
    )
    batch: BatchLimit | None = Field(None, description="A limit for each batch.")
    max_gated: Count | None = Field(None, description="Admission refuses more gated pods than this. Approximate.")
    weight: float = Field(1, gt=0, description="The tenant's share of the releaser, and of what pools lend.")
    refuse_node_name: bool = Field(
        False, description="Refuse a pod that names its own node: it cannot be gated, so it would evade every limit."
    )
    exempt_daemon_sets: bool = Field(False, description="The pods of DaemonSets get no tenant gate, and do not count.")
    pools: tuple[PoolTerms, ...] = Field(
        (),
        max_length=32,
        description="In order of preference. If any is listed, the tenant uses no other pool.",
        json_schema_extra=keyed_by("name"),
    )
    preemption: Literal["Never", "LowerPriority"] = Field(
        "Never", description="LowerPriority lets its urgent work stop its own lesser work in a pool."
    )

    @field_validator("pools")
    @classmethod
    def _names_each_pool_once(cls, pools: tuple[PoolTerms, ...]) -> tuple[PoolTerms, ...]:
        if len({each.name for each in pools}) < len(pools):
            raise ValueError("a pool is listed twice")
        return pools

    @cached_property
    def quota_amounts(self) -> dict[str, int]:
        return _amounts_of(self.quota)

    @cached_property
    def pool_terms(self) -> dict[str, PoolTerms]:
        return {each.name: each for each in self.pools}

    @property
    def quota_warnings(self) -> tuple[str, ...]:
        """The API server refuses such keys, but a Tenant that was stored with them must keep its other limits."""
        return tuple(f"spec.quota: {mistake}" for mistake in quota_keys.mistakes_in(self.quota))


class TenantStatus(Status):
    """The tenant's usage and queue."""

    active: int = Field(0, description="Pods that are released and not finished.")
    in_flight: int = Field(0, description="Pods that are released and not yet bound.")
    gated: int = Field(0, description="Pods with one of Readygate's gates.")
    queued: int = Field(
        0, description="Gated pods that wait for the tenant's limits alone; of gangs, only placed ones."
    )
    never_fit: int = Field(0, description="Gated pods that ask for more than the limits will ever allow.")
    usage: dict[str, str] = Field({}, description="What active pods request of each resource in the quota.")
    limited_by: str | None = Field(None, description="The limit that holds the head of the queue.")
    queue: QueueReport | None = Field(None, description="Why its lone pods wait, outside pools.")
    last_release_time: Time | None = Field(None, description="When a pod was last released.")
