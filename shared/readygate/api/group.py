"""PodGroup: pods that are released together, into one domain."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from readygate.api import names
from readygate.api.base import Model, Status
from readygate.api.values import ObjectName, PositiveDuration, QualifiedName

MAX_MEMBERS = 5000


class Gang(Model):
    min_count: int = Field(ge=1, le=MAX_MEMBERS, description="How many members must fit at once.")


class SchedulingPolicy(Model):
    gang: Gang = Field(description="All or nothing.")


class TopologyConstraint(Model):
    key: QualifiedName = Field(description="A node label whose value all members share.")


class SchedulingConstraints(Model):
    topology: tuple[TopologyConstraint, ...] = Field((), max_length=8, description="Members share all of these keys.")


class Provisioning(Model):
    class_name: ObjectName = Field(description="The provisioningClassName of the group's ProvisioningRequest.")


class GroupSpec(Model):
    """Keeps its members gated until enough of them fit in one domain at once."""

    scheduling_policy: SchedulingPolicy = Field(description="How many members go together.")
    scheduling_constraints: SchedulingConstraints = Field(
        SchedulingConstraints(), description="Where they go. A plain gang if not set."
    )
    timeout: PositiveDuration | None = Field(None, description="Not released by then: Expired, and the gates stay.")
    bind_timeout: PositiveDuration = Field(
        120.0, description="Released and short of minCount bound members for this long: PartiallyBound."
    )
    on_bind_timeout: Literal["Report", "Recreate"] = Field(
        "Report", description="Recreate evicts the members that a controller will replace, and plans anew."
    )
    provisioning: Provisioning | None = Field(None, description="Ask the autoscaler for room for the whole group.")

    @property
    def min_count(self) -> int:
        return self.scheduling_policy.gang.min_count

    @property
    def topology_keys(self) -> tuple[str, ...]:
        return tuple(constraint.key for constraint in self.scheduling_constraints.topology)


def split_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def spec_from_annotations(annotations: Mapping[str, str]) -> GroupSpec:
    """The group that a pod template asks for. Raises pydantic's ValidationError."""
    keys = split_list(annotations.get(names.TOPOLOGY_KEY_ANNOTATION, ""))
    provisioning_class = annotations.get(names.PROVISIONING_CLASS_ANNOTATION)
    spec: dict[str, Any] = {
        "schedulingPolicy": {"gang": {"minCount": annotations.get(names.MIN_COUNT_ANNOTATION)}},
        "schedulingConstraints": {"topology": [{"key": key} for key in keys]},
        "timeout": annotations.get(names.TIMEOUT_ANNOTATION),
        "bindTimeout": annotations.get(names.BIND_TIMEOUT_ANNOTATION),
        "onBindTimeout": annotations.get(names.ON_BIND_TIMEOUT_ANNOTATION),
        "provisioning": provisioning_class and {"className": provisioning_class},
    }
    return GroupSpec.model_validate({field: value for field, value in spec.items() if value is not None})


class GroupStatus(Status):
    """Where the group stands."""

    phase: Literal["Waiting", "Released", "Scheduled", "Finished", "Expired"] | None = Field(
        None, description="How far the group has come."
    )
    reason: str | None = Field(None, description="Why members wait.")
    message: str | None = Field(None, description="The same, for people.")
    domain: dict[str, str] | None = Field(None, description="The labels of the domain that the group was placed in.")
