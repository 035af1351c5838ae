"""The taints of a new node."""

from collections.abc import Iterable

from readygate.api import names, records
from readygate.api.records import RuleRecord
from readygate.decisions.holds import is_bootstrapped, is_foreign, record_of, selects, taint_in_slot
from readygate.decisions.node_plan import Slot, as_taint, evidence_for
from readygate.events.facts import RuleFact
from readygate.events.project import Raw, project_node
from readygate.scheduling.types import Taint
from readygate.services import ADMISSION_WEBHOOK
from readygate_admission_webhook.answer import Answer


def admit_node(raw: Raw, rules: Iterable[RuleFact], now: float) -> Answer:
    """Every new node is held, whatever it says of itself. One that passes is released by the pipeline at once."""
    node, answer = project_node(raw), Answer()
    added: dict[Slot, Taint] = {}
    held: dict[str, RuleRecord] = {}
    for rule in rules:
        spec = rule.spec
        if not (spec and spec.changes_nodes and selects(rule, node)) or rule.deleting or is_bootstrapped(rule, node):
            continue
        # One that the node brings is left for the taint-writer to adopt, or to report as somebody else's.
        present = taint_in_slot(spec.taint, node)
        if present and (is_foreign(spec.taint, present, node) or not record_of(rule, node).passed):
            continue
        taint = present or added.setdefault(spec.taint.slot, as_taint(spec.taint, now))
        change = records.change("TaintAdded", now, ADMISSION_WEBHOOK, "NewNode", evidence_for(rule, node, "is new"))
        owned = spec.taint.but(value=taint.value or None, time_added=None)
        held[rule.name] = RuleRecord(uid=rule.uid, taint=owned, since=now, last_change=change)
    if added:
        answer.set(
            "/spec", {**(raw.get("spec") or {}), "taints": [t.to_json() for t in (*node.taints, *added.values())]}
        )
    if held:
        answer.tainted_for += held
        record = records.write(records.READINESS, node.record | held)
        answer.update_metadata(raw, "annotations", {names.READINESS_ANNOTATION: record})
    return answer
