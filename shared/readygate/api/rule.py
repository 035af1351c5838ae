"""NodeReadinessRule: a superset of node-readiness-controller's resource of that name."""

import math
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, WithJsonSchema, field_validator, model_validator

from readygate.api.base import ConditionStatus, LabelSelector, Model, Status, keyed_by
from readygate.api.names import TAINT_PREFIXES
from readygate.api.values import (
    IMMUTABLE,
    INT_OR_STRING,
    Duration,
    LabelValue,
    PositiveDuration,
    QualifiedName,
    Time,
    checks,
)

_PREFIX_MESSAGE = "must start with " + " or ".join(TAINT_PREFIXES)
_PERCENTAGE = "^(100|[1-9]?[0-9])%$"
_SHARE_MESSAGE = "must be a count such as 10, or a percentage such as 30%"


def _check_share(share: int | str) -> int | str:
    if not (share >= 0 if isinstance(share, int) else re.fullmatch(_PERCENTAGE, share)):
        raise ValueError(_SHARE_MESSAGE)
    return share


Share = Annotated[
    int | str,
    AfterValidator(_check_share),
    WithJsonSchema(
        INT_OR_STRING | checks((f"type(self) == int ? self >= 0 : self.matches('{_PERCENTAGE}')", _SHARE_MESSAGE))
    ),
]


class RequiredCondition(Model):
    type: str = Field(min_length=1, max_length=316, description="The type of a condition in the node's status.")
    required_status: ConditionStatus = Field(description="The status with which it passes. Quote it in YAML.")
    default_status: ConditionStatus | None = Field(
        None, description="What a missing condition counts as. Unknown if not set."
    )


class RuleTaint(Model):
    key: QualifiedName = Field(
        description=f"The taint's key. It {_PREFIX_MESSAGE}.",
        json_schema_extra=checks((" || ".join(f"self.startsWith('{p}')" for p in TAINT_PREFIXES), _PREFIX_MESSAGE)),
    )
    value: LabelValue | None = Field(None, description="The taint's value.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = Field(description="The taint's effect.")
    time_added: Time | None = Field(None, description="Accepted because Kubernetes' Taint has it, and ignored.")

    @field_validator("key")
    @classmethod
    def _is_a_readiness_key(cls, key: str) -> str:
        if not key.startswith(TAINT_PREFIXES):
            raise ValueError(_PREFIX_MESSAGE)
        return key

    @property
    def slot(self) -> tuple[str, str]:
        """A node has at most one taint with a given key and effect."""
        return self.key, self.effect

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Safeguards(Model):
    max_age: PositiveDuration | None = Field(None, description="A condition with an older lastHeartbeatTime is stale.")
    on_stale: Literal["FailClosed", "FailOpen"] = Field(
        "FailClosed", description="FailClosed holds the node. FailOpen first trusts the last status for failOpenFor."
    )
    fail_open_for: Duration = Field(1800.0, description="How long FailOpen trusts a stale condition.")
    hold_after: Duration = Field(0.0, description="A released node must fail this long before it is held again.")
    release_after: Duration = Field(0.0, description="A held node must pass this long before it is released.")
    max_held: Share | None = Field(
        None, description="The most released nodes held at once: a count, or a percentage of matched nodes, rounded up."
    )
    deadline: PositiveDuration | None = Field(
        None, description="A node held for longer gets a Warning Event and counts as overdue. Its taint stays."
    )
    rearm_on_reboot: bool = Field(
        False, description="A new bootID holds the node until its conditions are reported anew."
    )
    paused: bool = Field(False, description="No taint is added or lifted.")

    def most_held(self, matched: int) -> float:
        if isinstance(self.max_held, str):
            return math.ceil(int(self.max_held[:-1]) * matched / 100)
        return math.inf if self.max_held is None else self.max_held


class RuleSpec(Model):
    """Holds the selected nodes with a taint until their conditions pass."""

    node_selector: LabelSelector = Field(description="The nodes that the rule judges. {} selects all.")
    conditions: tuple[RequiredCondition, ...] = Field(
        min_length=1, max_length=32, description="What a node must report.", json_schema_extra=keyed_by("type")
    )
    condition_policy: Literal["allOf", "anyOf"] = Field(
        "allOf", description="Whether all conditions must pass, or one."
    )
    enforcement_mode: Literal["continuous", "bootstrap-only"] = Field(
        "continuous",
        description="continuous judges a node always, bootstrap-only until it first passes.",
        json_schema_extra=checks(IMMUTABLE),
    )
    taint: RuleTaint = Field(description="The taint that holds a node.", json_schema_extra=checks(IMMUTABLE))
    dry_run: bool = Field(False, description="Report in the status what would happen, and change no node.")
    safeguards: Safeguards = Field(Safeguards(), description="Limits on what a faulty reporter or rule can do.")

    @model_validator(mode="after")
    def _condition_types_differ(self) -> Self:
        if len({condition.type for condition in self.conditions}) < len(self.conditions):
            raise ValueError("conditions names a type twice")
        return self

    @property
    def bootstrap_only(self) -> bool:
        return self.enforcement_mode == "bootstrap-only"

    @property
    def changes_nodes(self) -> bool:
        return not self.dry_run and not self.safeguards.paused


class FailedNode(Model):
    node_name: str = Field(description="The node.")
    reason: str | None = Field(None, description="TaintConflict or TaintNotWritten.")
    message: str | None = Field(None, description="The cause, for people.")
    last_evaluation_time: Time = Field(description="When the judgement last changed.")


class ConditionResult(Model):
    type: str = Field(description="The condition's type.")
    current_status: ConditionStatus = Field(description="What the node reports. Unknown if it is missing.")
    required_status: ConditionStatus = Field(description="What the rule requires.")
    default_status: ConditionStatus | None = Field(None, description="What it counts as if it is missing.")
    state: str | None = Field(None, description="met, failing, unknown, missing or stale.")


class NodeEvaluation(Model):
    node_name: str = Field(description="The node.")
    condition_results: tuple[ConditionResult, ...] = Field(description="Each of the rule's conditions.")
    taint_status: Literal["Present", "Absent"] = Field(description="Whether the node has the rule's taint.")
    reason: str | None = Field(None, description="Why it is held or released.")
    last_evaluation_time: Time = Field(description="When the judgement last changed.")


class DryRunResults(Model):
    affected_nodes: int = Field(0, description="Nodes that the rule selects.")
    taints_to_add: int = Field(0, description="Nodes that would get the taint.")
    taints_to_remove: int = Field(0, description="Nodes that would lose the taint.")
    risky_operations: int = Field(0, description="Nodes on which a condition is missing.")
    summary: str = Field("", description="The same, in a sentence.")


class RuleCounts(Model):
    matched: int = Field(0, description="Nodes that the rule selects.")
    held: int = Field(0, description="Matched nodes with the taint.")
    released: int = Field(0, description="Matched nodes without the taint.")
    failing: int = Field(0, description="Nodes on which a condition is True or False, and should not be.")
    unknown: int = Field(0, description="Nodes on which a condition is Unknown, and should not be.")
    missing: int = Field(0, description="Nodes on which a condition is missing.")
    stale: int = Field(0, description="Nodes on which a condition is older than maxAge, or than the last reboot.")
    drifted: int = Field(0, description="Nodes whose wanted and actual taint differ.")
    overdue: int = Field(0, description="Nodes held for longer than the deadline.")
    blocked_pods: int = Field(0, description="Pending pods that this taint alone keeps, or would keep, off a node.")


class RuleStatus(Status):
    """What the rule does to the fleet. Lists are samples, held nodes first."""

    applied_nodes: tuple[str, ...] = Field((), description="Nodes whose taint is as the rule wants it.")
    failed_nodes: tuple[FailedNode, ...] = Field((), description="Nodes whose taint the rule could not set.")
    node_evaluations: tuple[NodeEvaluation, ...] = Field((), description="How nodes were judged.")
    truncated: bool = Field(False, description="A list was cut.")
    dry_run_results: DryRunResults | None = Field(None, description="What a dry run would do.")
    counts: RuleCounts | None = Field(None, description="Totals over all matched nodes.")
