"""The fleet as a map of racks."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from readygate.decisions.holds import unfit_by
from readygate.events.facts import NodeFact, PodFact, RuleFact
from readygate.explain.nodes import is_held_by

MOST_NODES = 10_000
MOST_LABELS = 100
GPU_RESOURCE = re.compile(r"/(gpu|i915|xe|gaudi|neuron|tpu)$")
# How the keys of labels that tell where a node stands end, from the nearest neighbourhood to the widest.
PLACE_WORDS = ("rack", "clique", "subblock", "block", "zone", "pool", "region")

NodeState = Literal["ready", "held", "failing", "down", "cordoned"]


@dataclass(frozen=True)
class Cell:
    name: str
    state: NodeState
    rule: str  # the one that holds it, or that it fails
    gpus: int
    gpus_used: int


@dataclass(frozen=True)
class Rack:
    name: str | None  # None: the nodes without the label
    gpus: int
    gpus_used: int
    nodes: list[Cell]


@dataclass(frozen=True)
class Fleet:
    rack_label: str
    labels: list[str]  # the others to choose from
    nodes: int
    states: dict[NodeState, int]
    gpus: int
    gpus_used: int
    racks: list[Rack]
    left_out: int


def fleet_of(
    nodes: Collection[NodeFact], pods: Iterable[PodFact], rules: Collection[RuleFact], rack_label: str, now: float
) -> Fleet:
    """With no `rack_label`, one is guessed."""
    labels = grouping_labels(nodes)
    rack_label = rack_label or guess_rack_label(labels)
    used = _gpus_used(pods)
    cells = [(node, _cell(node, rules, used[node.name], now)) for node in nodes]
    drawn = sorted(cells, key=lambda pair: pair[1].state == "ready")[:MOST_NODES]
    by_rack: dict[str | None, list[Cell]] = defaultdict(list)
    for node, cell in sorted(drawn, key=lambda pair: _natural(pair[0].name)):
        by_rack[node.labels.get(rack_label)].append(cell)
    return Fleet(
        rack_label=rack_label,
        labels=labels[:MOST_LABELS],
        nodes=len(cells),
        states=dict(Counter(cell.state for _, cell in cells)),
        gpus=sum(cell.gpus for _, cell in cells),
        gpus_used=sum(cell.gpus_used for _, cell in cells),
        racks=[_rack(name, by_rack[name]) for name in sorted(by_rack, key=lambda n: (n is None, _natural(n or "")))],
        left_out=len(cells) - len(drawn),
    )


def grouping_labels(nodes: Iterable[NodeFact]) -> list[str]:
    """The keys of the nodes' labels, the most widespread first. The host name groups nothing."""
    counts = Counter(key for node in nodes for key in node.labels if key != "kubernetes.io/hostname")
    return sorted(counts, key=lambda key: (-counts[key], key))


def guess_rack_label(labels: Collection[str]) -> str:
    for word in PLACE_WORDS:
        for key in labels:
            if re.search(rf"(\b|_|node){word}([-_]?(id|name))?$", key.lower()):
                return key
    return ""


def _cell(node: NodeFact, rules: Collection[RuleFact], gpus_used: int, now: float) -> Cell:
    state: NodeState = "cordoned" if node.unschedulable else "ready"
    if rule := next((rule for rule in rules if rule.spec and is_held_by(rule, rule.spec, node)), None):
        state = "held"
    elif not node.ready:
        state = "down"
    elif rule := unfit_by(rules, node, now):
        state = "failing"
    return Cell(node.name, state, rule.name if rule else "", _gpus_in(node.allocatable), gpus_used)


def _rack(name: str | None, cells: list[Cell]) -> Rack:
    return Rack(name, sum(cell.gpus for cell in cells), sum(cell.gpus_used for cell in cells), cells)


def _gpus_used(pods: Iterable[PodFact]) -> Counter[str]:
    used: Counter[str] = Counter()
    for pod in pods:
        if pod.node_name and not pod.finished:
            used[pod.node_name] += _gpus_in(dict(pod.shape.requests))
    return used


def _gpus_in(amounts: Mapping[str, int]) -> int:
    return sum(amount for resource, amount in amounts.items() if GPU_RESOURCE.search(resource))


def _natural(name: str) -> list[int | str]:
    """Sorts rack-2 before rack-10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
