"""What the planner says of a running group's bad nodes, and of an order to stop it."""

from readygate.api.reasons import Reason
from readygate.events.facts import GroupFact
from readygate.explain import pipeline
from readygate.explain.answer import Advice, Cause, Ref, advise
from readygate.explain.decided import advice_for
from readygate.explain.inquiry import Inquiry


def stop_causes(inquiry: Inquiry, group: GroupFact) -> tuple[Cause, ...]:
    status, about = group.status, Ref("podgroup", group.key)
    if status is None or group.spec is None:
        return ()
    if status.stop and status.stop.is_open and status.reason == Reason.REGROUPING:
        stall = pipeline.stall(inquiry, pipeline.FOR_STOPS)
        message = f"group {group.name}: {status.message}"
        return (Cause(status.reason, message, about, advice=advice_for(status.reason)), *stall)
    said = (each for each in status.conditions if each.type == Reason.MEMBER_ON_BAD_NODE and each.status == "True")
    if not status.bad_nodes or (condition := next(said, None)) is None:
        return ()
    advice = [advise("See what is wrong with the node", "readygate", "why", f"node/{status.bad_nodes[0]}")]
    if group.spec.on_node_held == "Report":
        advice.append(advise("Move the whole group", "readygate", "regroup", *about.arguments, "--evict"))
        advice.append(Advice("To have that done for you, set onNodeHeld: Recreate"))
    return (Cause(condition.type, f"group {group.name}: {condition.message}", about, advice=tuple(advice)),)
