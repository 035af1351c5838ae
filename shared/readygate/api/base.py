"""What all resources share."""

from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from readygate.api.values import QUALIFIED_NAME, LabelValue, QualifiedName, Time, checks
from readygate.scheduling.selectors import Selector

ConditionStatus = Literal["True", "False", "Unknown"]


class Model(BaseModel):
    """Ignores unknown fields, so that what a later release stored still opens."""

    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class LabelRequirement(Model):
    model_config = ConfigDict(
        json_schema_extra=checks(
            (
                "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                "In and NotIn need values; Exists and DoesNotExist take none",
            )
        )
    )

    key: QualifiedName = Field(description="The label's key.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = Field(description="How the label is compared.")
    values: tuple[LabelValue, ...] = Field((), description="For In and NotIn.")

    @model_validator(mode="after")
    def _values_suit_the_operator(self) -> Self:
        if (self.operator in ("In", "NotIn")) != bool(self.values):
            raise ValueError("In and NotIn need values; Exists and DoesNotExist take none")
        return self


class LabelSelector(Model):
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-map-type": "atomic"})

    match_labels: dict[QualifiedName, LabelValue] = Field(
        {},
        max_length=64,
        description="Labels that must all be present, with these values.",
        json_schema_extra=checks(
            (f"self.all(key, size(key) <= 316 && key.matches('{QUALIFIED_NAME}'))", "keys must be valid label keys")
        ),
    )
    match_expressions: tuple[LabelRequirement, ...] = Field((), max_length=64, description="All must hold.")

    @cached_property
    def compiled(self) -> Selector:
        return Selector.parse(self.to_json())

    @property
    def is_empty(self) -> bool:
        return not self.match_labels and not self.match_expressions


class Condition(Model):
    type: str = Field(description="The aspect that is reported.")
    status: ConditionStatus = Field(description="Whether it holds.")
    reason: str = Field(description="The cause, in one CamelCase word.")
    message: str = Field("", description="The cause, for people.")
    observed_generation: int | None = Field(None, description="The generation of the spec that this is about.")
    last_transition_time: Time | None = Field(None, description="When the status last changed.")

    @classmethod
    def of(cls, type: str, holds: bool, reason: str, message: str = "") -> "Condition":
        return cls(type=type, status="True" if holds else "False", reason=reason, message=message[:1024])


def keyed_by(key: str) -> dict[str, Any]:
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}


class Status(Model):
    observed_generation: int | None = Field(None, description="The generation of the spec that this status is about.")
    conditions: tuple[Condition, ...] = Field(
        (), description="Standard conditions.", json_schema_extra=keyed_by("type")
    )
