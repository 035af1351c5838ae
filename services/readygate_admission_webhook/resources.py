"""What a schema cannot check about rules and policies: how they stand to the others."""

from collections.abc import Iterable

from readygate.decisions.gates import Policies
from readygate.decisions.rule_advice import overlapping, warnings_for
from readygate.events.facts import PolicyFact, RuleFact
from readygate_admission_webhook.answer import Answer

MAX_RULES = 500


def admit_rule(rule: RuleFact, before: RuleFact | None, rules: list[RuleFact]) -> Answer:
    if rule.spec is None:
        return Answer(refusal=rule.error)
    if before is None and len(rules) >= MAX_RULES:
        return Answer(refusal=f"a cluster can have at most {MAX_RULES} NodeReadinessRules")
    # An overlap that is there already must not stop anybody from pausing or repairing the rule.
    known = overlapping(before, rules) if before else []
    if new := [name for name in overlapping(rule, rules) if name not in known]:
        return Answer(
            refusal=f"spec.taint: rule {', '.join(new[:5])} already uses {rule.spec.taint.key}:{rule.spec.taint.effect}"
            " on what may be the same nodes. Use another key, or selectors that exclude each other"
        )
    return Answer(warnings=warnings_for(rule.spec))


def admit_policy(
    policy: PolicyFact, before: PolicyFact | None, others: Iterable[PolicyFact], prefixes: tuple[str, ...]
) -> Answer:
    policies = Policies((other for other in others if other.name != policy.name), prefixes)
    if fault := policies.fault_of(policy):
        return Answer(refusal=fault)
    if before and before.gate == policy.gate:
        return Answer()
    if rivals := policies.by_gate.get(policy.gate):
        return Answer(refusal=f"spec.gate: policy {rivals[0].name} already defines {policy.gate}")
    return Answer(warnings=[f"pods that carry the old gate {before.gate} are now orphaned"] if before else [])
