"""Fills a trial without looking back. For members of one shape this nearly always reaches the bound."""

from collections import Counter
from collections.abc import Mapping, Sequence

from readygate.scheduling.packing.bounds import Prospect
from readygate.scheduling.packing.kinds import Kind
from readygate.scheduling.packing.trial import Trial


def fill(trial: Trial, order: Sequence[Kind], outlook: Mapping[Kind, Prospect]) -> int:
    """Place members, kind after kind, until none can be placed. Returns the number of nodes tried."""
    wanted = Counter(name for kind in order for name in outlook[kind].rooms) if len(order) > 1 else None
    nodes = {kind: _best_nodes_first(trial, kind, outlook[kind], wanted) for kind in order}
    # With affinity or spread, one member can open a node for another that was refused before.
    may_reopen = any(kind.role.live for kind in order)
    tried = 0
    while True:
        before = len(trial.steps)
        for kind in order:
            for name in nodes[kind]:
                if not trial.left[kind]:
                    break
                tried += 1
                while trial.left[kind] and trial.allows(kind, name):
                    trial.place(kind, name)
        if not may_reopen or len(trial.steps) == before:
            return tried


def _best_nodes_first(trial: Trial, kind: Kind, prospect: Prospect, wanted: Counter[str] | None) -> list[str]:
    """Nodes that other kinds cannot use come first, then the fullest, so that large holes stay for large pods."""
    names = sorted(prospect.rooms)
    names.sort(key=prospect.rooms.__getitem__)
    if wanted:
        names.sort(key=wanted.__getitem__)
    if kind.shape.spread:
        # Take the coarsest domains in turn, or each pass over the nodes would place only a few members.
        keys = [spread.topology_key for spread in kind.shape.spread]
        values = min(([trial.nodes[name].labels.get(key) for name in names] for key in keys), key=lambda v: len(set(v)))
        seen: Counter[str | None] = Counter()
        turn = {}
        for name, value in zip(names, values, strict=True):
            seen[value] = turn[name] = seen[value] + 1
        names.sort(key=turn.__getitem__)
    if prospect.start:
        names.sort(key=lambda name: name not in prospect.start)
    return names
