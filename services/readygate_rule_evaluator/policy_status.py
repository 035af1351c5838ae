"""A policy's status: its waiting pods, by unmet requirement."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from readygate.api.base import Condition
from readygate.api.policy import PolicyStatus, Unmet
from readygate.decisions import requirements
from readygate.events.facts import KindFact, PolicyFact
from readygate.events.verdicts import UnmetRequirement
from readygate_rule_evaluator.waits import Wait


def policy_status(
    policy: PolicyFact, fault: str, waits: Sequence[Wait], kinds: Mapping[str, KindFact], progressed_at: float | None
) -> PolicyStatus:
    spec = policy.spec
    if spec is None or fault:
        return PolicyStatus(gate=policy.gate, conditions=(Condition.of("Ready", False, "Invalid", fault),))
    by_requirement: dict[int, Counter[UnmetRequirement]] = defaultdict(Counter)
    for wait in waits:
        for unmet in wait.verdict.unmet if wait.verdict else ():
            by_requirement[unmet.index][unmet] += len(wait.pods)
    named = (kinds.get(each.object.kind_key) for each in spec.requirements if each.object)
    if unwatchable := next((kind for kind in named if kind and kind.reason), None):
        ready = Condition.of("Ready", False, unwatchable.reason, unwatchable.message)
    else:
        ready = Condition.of("Ready", True, "Paused" if spec.paused else "Enforcing")
    pods = [pod for wait in waits for pod in wait.pods.values()]
    return PolicyStatus(
        conditions=(ready,),
        gate=policy.gate,
        gated_pods=len(pods),
        waiting_pods=sum(len(wait.pods) for wait in waits if wait.verdict and wait.verdict.unmet),
        expired_pods=sum(pod.expired for pod in pods),
        unmet=tuple(
            Unmet(
                requirement=f"{index}: {requirements.describe(spec.requirements[index])}",
                pods=causes.total(),
                reason=(commonest := causes.most_common(1)[0][0]).reason,
                message=commonest.message[:512],
            )
            for index, causes in sorted(by_requirement.items())
        ),
        oldest_pod_time=min((pod.created for pod in pods), default=None),
        last_progress_time=progressed_at,
    )
