"""GatePolicy: what a pod waits for."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, WithJsonSchema, model_validator

from readygate.api.base import LabelSelector, Model, Status
from readygate.api.names import GANG_GATE, PREFIX, TENANT_GATE
from readygate.api.values import (
    INT_OR_STRING,
    ObjectName,
    PositiveCount,
    PositiveDuration,
    QualifiedName,
    Time,
    checks,
)

_ONE_NAME = ("has(self.name) != has(self.nameFromLabel)", "give either name or nameFromLabel")
_FIELD_NEEDS_VALUE = ("has(self.field) == has(self.equals)", "field and equals go together")
_ONE_TEST = ("!(has(self.field) && has(self.condition))", "give field or condition, not both")
_ONE_KIND = (
    "[has(self.signal), has(self.object), has(self.images), has(self.nodes)].filter(given, given).size() == 1",
    "give exactly one of signal, object, images and nodes",
)
RESERVED_GATES = (TENANT_GATE, GANG_GATE)
GATE_CHECKS = checks(
    (
        "has(self.spec.gate) || size(self.metadata.name) <= 63",
        "a name over 63 characters cannot be a gate: set spec.gate",
    ),
    (
        f"!((has(self.spec.gate) ? self.spec.gate : '{PREFIX}' + self.metadata.name) in {list(RESERVED_GATES)})",
        f"{TENANT_GATE} and {GANG_GATE} are Readygate's own: choose another name or spec.gate",
    ),
)


class Named(Model):
    name: str | None = Field(None, min_length=1, max_length=253, description="The object's name.")
    name_from_label: QualifiedName | None = Field(None, description="The label of the pod that holds the name.")

    @model_validator(mode="after")
    def _has_one_name(self) -> Self:
        if (self.name is None) == (self.name_from_label is None):
            raise ValueError(_ONE_NAME[1])
        return self


class SignalRequirement(Named):
    model_config = ConfigDict(json_schema_extra=checks(_ONE_NAME))

    namespace: ObjectName | None = Field(None, description="The Signal's namespace. The pod's if not set.")


class ObjectRequirement(Named):
    model_config = ConfigDict(json_schema_extra=checks(_ONE_NAME, _FIELD_NEEDS_VALUE, _ONE_TEST))

    api_version: str = Field(
        max_length=316, pattern=r"^([a-z0-9][-a-z0-9.]*/)?[a-z0-9]+$", description="Such as v1 or batch/v1."
    )
    kind: str = Field(max_length=63, pattern=r"^[A-Za-z][-A-Za-z0-9]*$", description="Such as Job.")
    field: str | None = Field(None, min_length=1, max_length=512, description="A dotted path, such as status.phase.")
    equals: Annotated[int | str, WithJsonSchema(INT_OR_STRING)] | None = Field(
        None, description='The value that the field must have. Write a boolean as "true" or "false".'
    )
    condition: str | None = Field(None, min_length=1, max_length=316, description="A condition that must be True.")

    @model_validator(mode="after")
    def _has_at_most_one_test(self) -> Self:
        if (self.field is None) != (self.equals is None):
            raise ValueError(_FIELD_NEEDS_VALUE[1])
        if self.field and self.condition:
            raise ValueError(_ONE_TEST[1])
        return self

    @property
    def kind_key(self) -> str:
        return f"{self.api_version}/{self.kind}"

    @property
    def test(self) -> str:
        """What is asked of the object. Policies that ask the same share the answer."""
        if self.field:
            return f"{self.field} = {self.equals}"
        return f"condition {self.condition}" if self.condition else "exists"


class ImagesRequirement(Model):
    min_nodes: PositiveCount = Field(1, description="How many nodes that the pod may use must have all its images.")


class NodesRequirement(Model):
    min: PositiveCount = Field(1, description="How many nodes that the pod may use must be ready and not held.")


class Requirement(Model):
    model_config = ConfigDict(json_schema_extra=checks(_ONE_KIND))

    signal: SignalRequirement | None = Field(None, description="A Signal is ready.")
    object: ObjectRequirement | None = Field(
        None, description="An object in the pod's namespace exists, and has a field's value or a condition."
    )
    images: ImagesRequirement | None = Field(None, description="The pod's images are pulled.")
    nodes: NodesRequirement | None = Field(None, description="Nodes for the pod are ready.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(part is not None for part in (self.signal, self.object, self.images, self.nodes)) != 1:
            raise ValueError(_ONE_KIND[1])
        return self


class Retry(Model):
    limit: int = Field(3, ge=0, le=30, description="How often the deadline is extended.")
    backoff: PositiveDuration = Field(60.0, description="The first extension. Each one after it is twice as long.")


class PolicySpec(Model):
    """Gates the selected pods until their requirements hold."""

    gate: QualifiedName | None = Field(None, description=f"The scheduling gate. {PREFIX}<name> if not set.")
    owner: str = Field("", max_length=256, description="Whom to ask. Shown wherever the gate is.")
    namespace_selector: LabelSelector = Field(LabelSelector(), description="Which managed namespaces. All if not set.")
    pod_selector: LabelSelector = Field(LabelSelector(), description="Which new pods get the gate. All if not set.")
    requirements: tuple[Requirement, ...] = Field(
        (), max_length=32, description="All must hold. With none, the pod waits for its tenant only."
    )
    timeout: PositiveDuration | None = Field(None, description="How long a new pod may wait for its requirements.")
    on_timeout: Literal["Hold", "Retry", "Cancel"] = Field(
        "Hold", description="Hold waits for a person, Retry extends the deadline first, Cancel fails the pod."
    )
    retry: Retry = Field(Retry(), description="For onTimeout: Retry.")
    paused: bool = Field(False, description="New pods are gated, and none is released or expires.")


class Unmet(Model):
    requirement: str = Field(description="Its place in spec.requirements, and what it asks.")
    pods: int = Field(description="How many pods wait for it.")
    reason: str = Field(description="Why it is unmet for the most pods.")
    message: str = Field(description="The same, for people.")


class PolicyStatus(Status):
    """The pods that carry this policy's gate."""

    gate: str | None = Field(None, description="The scheduling gate.")
    gated_pods: int = Field(0, description="Pods with the gate.")
    waiting_pods: int = Field(0, description="Of those, pods with an unmet requirement.")
    expired_pods: int = Field(0, description="Of those, pods that wait for a person.")
    unmet: tuple[Unmet, ...] = Field((), description="The waiting pods by unmet requirement.")
    oldest_pod_time: Time | None = Field(None, description="When the longest-waiting pod was created.")
    last_progress_time: Time | None = Field(None, description="When a requirement last came to hold.")
