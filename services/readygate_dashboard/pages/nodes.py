"""The whole fleet, one rack, and one node."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from readygate.explain import Ref
from readygate.explain.queues import requests_of
from readygate.explain.reports import fields_of
from readygate.scheduling.quantity import format_amount
from readygate_dashboard import rows
from readygate_dashboard.answers import answer_for
from readygate_dashboard.fleet import UNTROUBLED, Cell, domain_of, map_of
from readygate_dashboard.node_names import natural
from readygate_dashboard.placement import nodes_in
from readygate_dashboard.question import BadQuestion, Question, matching
from readygate_dashboard.snapshot import Json
from readygate_dashboard.survey import Survey


def fleet_page(survey: Survey, question: Question) -> Json:
    found = survey.cells(matching(question.words, survey.world.nodes, str))
    if name := question["pool"]:
        pool = survey.pools.by_name.get(name)
        found = [cell for cell in found if pool and cell.name in pool.nodes]
    if name := question["rule"]:
        nodes = survey.world.nodes
        holds = {cell.name for cell in found if (record := nodes[cell.name].record.get(name)) and record.taint}
        found = [cell for cell in found if cell.rule == name or cell.name in holds]
    if question["status"] == "trouble":
        chosen = [cell for cell in found if cell.status not in UNTROUBLED]
    else:
        chosen = [cell for cell in found if question["status"] in ("", cell.status)]
    return {
        "map": map_of(chosen, survey.world.nodes, question["rack"] or survey.rack_label, survey.labels),
        "statuses": Counter(cell.status for cell in found),
        "pools": sorted(survey.world.pools),
        "rules": sorted(survey.world.rules),
        "nodes": _nodes_table(survey, question, chosen, "page"),
    }


def rack_page(survey: Survey, question: Question) -> Json:
    """A rack is any domain: the nodes that have all of some labels."""
    pairs = [each.partition("=") for each in question["domain"].split(",")]
    if not all(key and equals for key, equals, _ in pairs):
        raise BadQuestion("A rack is named by its labels, as in topology.example.com/rack=r1.")
    labels = {key: value for key, _, value in pairs}
    names = list(nodes_in(survey, labels))
    cells, pods = survey.cells(names), survey.pods_on(names)
    keys = dict.fromkeys((*labels, *(question["rack"] or survey.rack_label).split(",")))
    reserved = {fields_of(each.workload) for each in survey.reservations if each.nodes.keys() & names}

    def is_aimed_here(key: str) -> bool:
        status = group.status if (group := survey.world.groups.get(key)) else None
        aims = [status.earmark, *(each.domain for each in (status.candidates or ())[:1])] if status else []
        return any(aim and labels.items() <= aim.items() for aim in aims)

    wanted_by = [
        each
        for each in survey.queue.workloads
        if (each.name[0] == "PodGroup" and is_aimed_here(each.about.key)) or each.name in reserved
    ]
    return {
        "domain": labels,
        "pools": sorted({pool.name for name in names if (pool := survey.pools.by_node.get(name))}),
        "map": map_of(cells, survey.world.nodes, ",".join(keys)),
        "nodes": _nodes_table(survey, question, cells, "nodes"),
        "queue": rows.queue_table(survey, question, wanted_by),
        "running": rows.occupants_table(survey, question, pods),
        "pods": rows.pods_table(survey, question, pods),
    }


def node_page(survey: Survey, question: Question) -> Json:
    name = question["name"]
    pods, details = survey.pods_on([name]), None
    if node := survey.world.nodes.get(name):
        details = _node_row(survey, question, survey.cells([name])[0]) | {
            "labels": node.labels,
            "taints": list(map(str, node.taints)),
            "conditions": [
                {"type": type_, "status": each.status, "since": each.since} for type_, each in node.conditions.items()
            ],
            "allocatable": {each: format_amount(each, amount) for each, amount in node.allocatable.items() if amount},
            "requested": requests_of(pods) | {"pods": str(len(pods))},
        }
    return {
        "node": details,
        "answer": answer_for(survey, Ref("node", name)),
        "pods": rows.pods_table(survey, question, pods),
        "decisions": rows.decisions_table(survey, question, [f"node/{name}"]),
    }


def _nodes_table(survey: Survey, question: Question, cells: Sequence[Cell], parameter: str) -> Json:
    ordered = sorted(cells, key=lambda cell: (cell.status in UNTROUBLED, natural(cell.name)))
    return question.page_of(ordered, lambda cell: _node_row(survey, question, cell), parameter, 2 * rows.SHORT_PAGE)


def _node_row(survey: Survey, question: Question, cell: Cell) -> Json:
    pool = survey.pools.by_node.get(cell.name)
    return asdict(cell) | {
        "rack": domain_of(survey.world.nodes[cell.name], question["rack"] or survey.rack_label).labels,
        "pool": pool.name if pool else "",
        "pods": len(survey.pods_by_node.get(cell.name, ())),
    }
