"""Why a pod that has no gate has no node either."""

from dataclasses import replace

from readygate.events.facts import PodFact
from readygate.explain import capacity
from readygate.explain.answer import Advice, Cause
from readygate.explain.inquiry import Inquiry


def unbound_causes(inquiry: Inquiry, pod: PodFact) -> tuple[Cause, ...]:
    missing = _missing_claims(inquiry, pod)
    if not pod.unschedulable:
        return missing or (_untried(pod),)
    cause = capacity.explain_unschedulable(inquiry, pod)
    return (replace(cause, causes=missing, advice=()) if missing else cause,)


def is_stuck(inquiry: Inquiry, pod: PodFact) -> bool:
    return pod.unschedulable or bool(_missing_device_claim(inquiry, pod))


def _missing_device_claim(inquiry: Inquiry, pod: PodFact) -> str:
    """The scheduler does not so much as try a pod whose ResourceClaim is missing, and says nothing of it."""
    return pod.unknown_device_claim if pod.device_claims and inquiry.sees(f"device_claims/{pod.namespace}") else ""


def _missing_claims(inquiry: Inquiry, pod: PodFact) -> tuple[Cause, ...]:
    namespace, claims = pod.namespace, inquiry.world.claims
    keys = (f"{namespace}/{name}" for name in pod.claims)
    missing = [
        f"PersistentVolumeClaim {key.partition('/')[2]}"
        for key in keys
        if inquiry.sees(f"claims/{key}") and key not in claims
    ]
    if device_claim := _missing_device_claim(inquiry, pod):
        missing.append(device_claim)
    return tuple(
        Cause("ClaimMissing", f"its {claim} does not exist", advice=(Advice(f"Make {claim} in {namespace}"),))
        for claim in missing[:3]
    )


def _untried(pod: PodFact) -> Cause:
    name = pod.shape.scheduler_name
    advice = Advice(f"If this lasts more than a moment, check that the scheduler {name} runs")
    return Cause(
        "AwaitingScheduler", f"it has no gate, and the scheduler {name} has not tried it yet", advice=(advice,)
    )
