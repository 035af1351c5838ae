"""What Readygate still holds when it is taken off, and the patches that let go of it."""

from collections.abc import Collection, Iterable

from readygate.api import names, records
from readygate.api.records import Change
from readygate.decisions.holds import has_taint, record_of, selects, taint_in_slot
from readygate.events.facts import NodeFact, PodFact, PolicyFact, RuleFact
from readygate.kube.client import Json
from readygate.scheduling.types import Taint


def our_taints(node: NodeFact, rules: Iterable[RuleFact]) -> dict[str, Taint]:
    """By rule: those on record, and those that a rule would have adopted had it run."""
    claimed = {name: record.taint for name, record in node.record.items() if record.taint}
    for rule in rules:
        if rule.spec and not rule.spec.dry_run and selects(rule, node):
            claimed.setdefault(rule.name, rule.spec.taint)
    present = {name: taint_in_slot(taint, node) for name, taint in claimed.items() if has_taint(taint, node)}
    return {name: taint for name, taint in present.items() if taint}


def lift_patch(node: NodeFact, rules: Collection[RuleFact], change: Change) -> Json:
    lifted = our_taints(node, rules)
    known = {rule.name: record_of(rule, node) for rule in rules}
    ended = {
        name: (known.get(name) or node.record[name]).but(taint=None, since=None, last_change=change) for name in lifted
    }
    annotations = {names.READINESS_ANNOTATION: records.write(records.READINESS, node.record | ended)}
    return {
        "metadata": {"uid": node.uid, "resourceVersion": node.resource_version, "annotations": annotations},
        "spec": {"taints": [taint.to_json() for taint in node.taints if taint not in lifted.values()]},
    }


def our_gates(pod: PodFact, prefixes: tuple[str, ...], served_namespaces: Collection[str]) -> tuple[str, ...]:
    """Outside the namespaces that we serve, a gate with a borrowed prefix is its other owner's."""
    ours = prefixes if pod.namespace in served_namespaces else names.PREFIX
    return tuple(gate for gate in pod.gates if gate.startswith(ours))


def other_prefixes(policies: Iterable[PolicyFact], prefixes: tuple[str, ...]) -> tuple[str, ...]:
    """Of the policies' gates. The install setting goes with the Deployments, so a second run no longer knows it."""
    gates = (policy.gate for policy in policies if not policy.gate.startswith(prefixes))
    return tuple(sorted({gate.partition("/")[0] + "/" for gate in gates if "/" in gate}))
