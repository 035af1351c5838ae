"""Lifting one rule's taint from one node, for a while."""

import time

from readygate.api import names, records
from readygate.api.values import format_time
from readygate.decisions.holds import has_taint, record_of, selects
from readygate.decisions.node_plan import evidence_for
from readygate.errors import ReadygateError
from readygate.events.facts import NodeFact, RuleFact
from readygate.events.project import project_node, project_rule
from readygate.kube import ApiError
from readygate.kube.client import Json
from readygate.kube.resources import NODES, RULES
from readygate_cli.manual.session import ATTEMPTS, Session


async def exempt_node(session: Session, name: str, rule_name: str, duration: float) -> None:
    rule = project_rule(await session.kube.get(RULES, rule_name))
    until = time.time() + duration
    for attempts_left in reversed(range(ATTEMPTS)):
        patch, note = _exemption(session, project_node(await session.kube.get(NODES, name)), rule, until)
        try:
            if not session.dry_run:
                await session.kube.patch(NODES, name, patch)
            break
        except ApiError as error:
            if not error.conflict or not attempts_left:
                raise
    session.say("Node", name, "released", note)


def _exemption(session: Session, node: NodeFact, rule: RuleFact, until: float) -> tuple[Json, str]:
    record = record_of(rule, node)
    taint = rule.spec.taint if rule.spec and (record.taint or selects(rule, node)) else record.taint
    if taint is None:
        raise ReadygateError(f"rule {rule.name} does not apply to node {node.name}")
    others = [
        name for name, each in node.record.items() if name != rule.name and each.taint and each.taint.slot == taint.slot
    ]
    lifts = has_taint(taint, node) and not others
    evidence = evidence_for(rule, node, f"exempt until {format_time(until)}")
    change = session.change("TaintRemoved" if lifts else "Exempted", evidence=evidence)
    exempt = record.but(taint=None, since=None, exempt_until=until, last_change=change)
    annotations = {names.READINESS_ANNOTATION: records.write(records.READINESS, node.record | {rule.name: exempt})}
    patch: Json = {"metadata": {"resourceVersion": node.resource_version, "annotations": annotations}}
    if lifts:
        patch["spec"] = {"taints": [each.to_json() for each in node.taints if (each.key, each.effect) != taint.slot]}
    note = f"rule {rule.name} leaves it alone until {format_time(until)}"
    return patch, note + (f", but {', '.join(others)} still holds it with the same taint" if others else "")
