"""The live view under the narration: racks with their nodes, then Jobs with their pods. It fits 80 columns."""

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from readygate_cli.demo.fleet import GPUS_PER_NODE, RACKS
from readygate_cli.demo.snapshot import Node, Pod, Snapshot
from readygate_cli.text import printable

# Each state has its own mark as well as its own colour.
_MARKS = {"gated": ("▒", "yellow"), "released": ("○", "cyan"), "running": ("█", "green"), "done": ("·", "dim")}


def board(snapshot: Snapshot) -> RenderableType:
    if not snapshot.nodes:
        return Text()
    racks = _grid()
    for rack, names in RACKS.items():
        racks.add_row(rack, *(_node(snapshot, snapshot.nodes[name]) for name in names if name in snapshot.nodes))
    jobs = _grid()
    for job in sorted({pod.job for pod in snapshot.pods}):
        states = sorted(map(_state, snapshot.pods_of(job)), key=list(_MARKS).index, reverse=True)
        jobs.add_row(Text(printable(job)), Text.assemble(*(_MARKS[s] for s in states)), _summary(snapshot, job, states))
    legend = Text("  ").join(Text.assemble(mark, f" {state}") for state, mark in _MARKS.items())
    body = Group(racks, Text(), jobs) if snapshot.pods else racks
    return Group(Text(), Panel(body, title="GPUs by node, pods by Job", subtitle=legend, width=79))


def _grid() -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", width=9)
    return grid


def _node(snapshot: Snapshot, node: Node) -> Text:
    if node.held:
        return Text.assemble(f"{node.name} ", (" held ".center(GPUS_PER_NODE, "▒"), "yellow"))
    used = snapshot.gpus_in_use(node.name)
    return Text.assemble(f"{node.name} ", ("█" * used + "_" * (GPUS_PER_NODE - used), "green"))


def _state(pod: Pod) -> str:
    return "gated" if pod.gated else {"Pending": "released", "Running": "running"}.get(pod.phase, "done")


def _summary(snapshot: Snapshot, job: str, states: list[str]) -> Text:
    if (group := snapshot.groups.get(job)) and group.phase:
        return Text(printable(f"{group.phase}: {group.reason or group.rack}"))
    least_advanced = states[-1]
    return Text(f"{states.count(least_advanced)} {least_advanced}")
