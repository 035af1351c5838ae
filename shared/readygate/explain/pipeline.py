"""Whether Readygate itself is what something waits for."""

from readygate.explain.answer import Advice, Cause, advise
from readygate.explain.inquiry import Inquiry
from readygate.services import CONDITION_WATCHER, GATE_RELEASER, GROUP_PLANNER, RULE_EVALUATOR, TAINT_WRITER

FOR_NODES = (TAINT_WRITER, RULE_EVALUATOR, CONDITION_WATCHER)  # against the flow, so that the root comes last
FOR_PODS = (GATE_RELEASER, RULE_EVALUATOR, CONDITION_WATCHER)
FOR_GROUPS = (GATE_RELEASER, GROUP_PLANNER, RULE_EVALUATOR, CONDITION_WATCHER)


def stall(inquiry: Inquiry, services: tuple[str, ...], *ways_around: Advice) -> tuple[Cause, ...]:
    """One cause if any of these services is not doing its work, or else none."""
    if not inquiry.sees("health"):
        return ()
    health = inquiry.world.health
    # A service that is down starves those behind it, so they are not to blame.
    is_one_down = any(health[name].state == "Down" for name in FOR_GROUPS if name in health)
    blamed = ("Down", "Degraded") if is_one_down else ("Down", "Degraded", "Stalled")
    faults = tuple(
        Cause(f"Service{health[name].state}", f"{name} {health[name].message}")
        for name in services
        if name in health and health[name].state in blamed
    )
    if not faults:
        return ()
    is_starved = all(fault.reason == "ServiceStalled" for fault in faults)
    text = (
        "Check NATS and the API server, which feed the services"
        if is_starved
        else "Bring the services back; this shows when they are"
    )
    advice = (advise(text, "readygate", "status"), *ways_around)
    return (Cause("ReadygateStalled", "Readygate is stalled, and holds stay as they are", None, faults, advice),)
