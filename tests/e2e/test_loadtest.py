"""The benchmarks work. They run at a tiny size, side by side, and only their counts are checked."""

import asyncio

from rich.console import Console

from loadtest.end_to_end import nodes, pods
from loadtest.end_to_end.stage import stage_on
from loadtest.results import Layout, Trial
from loadtest.synthetic.lab import running_lab
from loadtest.synthetic.rows import CONSUMERS, drive
from loadtest.synthetic.workload import Workload


async def test_rows_count_what_they_made(cluster, tmp_path):
    trial = Trial(runs=1, scale=0.01, pairs=1, layouts=[Layout.SHARED])
    async with stage_on(cluster.sandbox.folder) as stage, running_lab(Console(), tmp_path) as lab:
        await asyncio.gather(
            nodes.storm(stage, trial, nodes=500, targets=()),
            pods.one_signal(stage, trial),
            drive(lab, trial, Workload(nodes=30, pods=200, tenants=3), traffic_seconds=1),
        )

    counts = {name: figure.runs for name, figure in trial.figures.items()}
    assert counts["nodes tainted by the floor"] == counts["nodes tainted by Readygate"] == [5]
    assert counts["pods patched"] == [20]
    assert len(trial.figures["one signal frees 20 pods"].floor) == 1
    assert len(trial.figures["the API server allocates for a release"].ratios) == 1
    # The nodes and pods, a rule and a policy, and for each tenant a namespace and a Tenant.
    assert counts["condition-watcher, events, 30 nodes and 200 pods"] == [30 + 200 + 2 + 3 * 2]
    # The rule, and a verdict for the tenth of the nodes that has failed.
    assert counts["taint-writer, events, 30 nodes and 200 pods"] == [1 + 3]
    assert all(trial.figures[f"{service}, traffic"].ratios for service in CONSUMERS)
