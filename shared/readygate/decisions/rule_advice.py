"""What admission, the status and `readygate check` say about a rule."""

from collections.abc import Iterable

from readygate.api.rule import RuleSpec
from readygate.api.values import format_duration
from readygate.events.facts import RuleFact
from readygate.scheduling.selectors import may_overlap

ADVISED_MAX_AGE = 600.0  # the kubelet and Node Problem Detector may let 7.5 minutes pass between heartbeats


def overlapping(rule: RuleFact, others: Iterable[RuleFact]) -> list[str]:
    """The enforcing rules that use the same taint on what may be the same nodes."""
    spec = rule.spec
    if spec is None or spec.dry_run:
        return []
    return sorted(
        other.name
        for other in others
        if other.name != rule.name
        and other.spec
        and not (other.spec.dry_run or other.deleting)
        and other.spec.taint.slot == spec.taint.slot
        and may_overlap(other.spec.node_selector.compiled, spec.node_selector.compiled)
    )


def warnings_for(spec: RuleSpec) -> list[str]:
    warnings, safeguards = [], spec.safeguards
    if spec.taint.effect == "NoExecute":
        warnings.append(
            "spec.taint.effect: NoExecute evicts running pods that do not tolerate the taint"
            + (
                ", and without safeguards.maxHeld one faulty reporter can empty EVERY selected node"
                * (safeguards.max_held is None)
            )
        )
    if spec.node_selector.is_empty:
        warnings.append("spec.nodeSelector is empty: the rule applies to every node, the control plane's too")
    if spec.bootstrap_only and spec.condition_policy == "anyOf":
        warnings.append("bootstrap-only with anyOf: one passing condition releases a node for good")
    if spec.bootstrap_only and any(condition.default_status for condition in spec.conditions):
        warnings.append("bootstrap-only with defaultStatus: a node can be released for good before anything reports")
    if safeguards.max_age and safeguards.max_age < ADVISED_MAX_AGE:
        warnings.append(
            f"spec.safeguards.maxAge {format_duration(safeguards.max_age)} is under 10m: many reporters write a"
            " heartbeat only every 5 to 7.5 minutes, so healthy nodes may be held"
        )
    return warnings
