"""Nodes fail, and are tainted. The clock starts before the first failure is written."""

import asyncio
import itertools
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from random import Random

from loadtest import objects
from loadtest.end_to_end.client import AT_A_TIME, Client, at_rate, for_each
from loadtest.end_to_end.stage import Stage
from loadtest.end_to_end.watch import HELD, Watch, taint_state, watching
from loadtest.results import Trial
from readygate.kube.resources import NODES, RULES
from readygate_cli.demo.fleet import DRIVER_READY, DRIVER_TAINT
from readygate_cli.sandbox.control_plane import API_SERVER
from readygate_cli.sandbox.simulation import NOT_READY_TAINT

SINGLE_FAILURES, SECONDS_APART = 20, 0.25
RIVAL_WRITES_PER_SECOND = 100


@dataclass
class Fleet:
    """Nodes whose condition is reported by us, and whose taint is written by Readygate or, for the floor, by us too."""

    client: Client
    watch: Watch
    is_floor: bool

    async def report(self, names: list[str], works: bool) -> float:
        """Returns the seconds until the last taint has followed."""
        slots, started = asyncio.Semaphore(AT_A_TIME), time.monotonic()
        keys = [NOT_READY_TAINT] if works else [NOT_READY_TAINT, objects.FLOOR_TAINT]
        taints = {"spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in keys]}}
        condition = objects.conditions({objects.FLOOR_READY if self.is_floor else DRIVER_READY: works})

        async def taint(name: str) -> None:
            async with slots:
                await self.client.patch(NODES, name, taints)

        async def report(name: str) -> None:
            await self.client.patch(NODES, name, {"status": {"conditions": condition}}, part="status")
            if self.is_floor:
                tasks.create_task(taint(name))

        async with asyncio.TaskGroup() as tasks:
            await for_each(names, report)
        return await self.watch.reach(HELD, 0 if works else len(names)) - started

    async def fail_one_by_one(self, names: list[str]) -> float:
        """The median, in milliseconds."""
        times = []
        for name in names:
            times.append(1000 * await self.report([name], works=False))
            await self.report([name], works=True)
            await asyncio.sleep(SECONDS_APART)
        return statistics.median(times)


@asynccontextmanager
async def _fleet(stage: Stage, is_floor: bool) -> AsyncIterator[Fleet]:
    state = taint_state(objects.FLOOR_TAINT if is_floor else DRIVER_TAINT)
    async with watching(stage.kube, NODES, state) as watch:
        yield Fleet(stage.client, watch, is_floor)


async def storm(stage: Stage, trial: Trial, nodes: int, target: float, with_variants: bool = False) -> None:
    """The variants use the same fleet: single failures before the storms, and storms beside a rival after them."""
    size, random = trial.size(nodes), Random(trial.seed)
    all_at_once = trial.figure(f"{size:,} nodes fail at once", "s", at_most=target)
    one = trial.figure(f"one node of {size:,} fails", "ms", at_most=2)

    async def measure(fleet: Fleet, who: str, storms: list[float], singles: list[float]) -> None:
        for _ in trial.each_run(f"{who}, single failures") if with_variants else ():
            singles.append(await fleet.fail_one_by_one(random.sample(names, min(SINGLE_FAILURES, size))))
        for run in trial.each_run(f"{who}, storm"):
            with stage.accounting(trial, f"a node, {who}", size):
                storms.append(await fleet.report(names, works=False))
            trial.count(f"nodes tainted by {who}", fleet.watch.counts[HELD])
            if run + 1 < trial.runs or with_variants:
                await fleet.report(names, works=True)

    async with stage.without_readygate():
        trial.show("adding nodes")
        names = await stage.add_nodes(size)
        async with _fleet(stage, is_floor=True) as floor:
            await measure(floor, "the floor", all_at_once.floor, one.floor)
        await stage.client.create(RULES, objects.RULE)
    async with _fleet(stage, is_floor=False) as fleet:
        await measure(fleet, "Readygate", all_at_once.runs, one.runs)
        for run in trial.each_run("storm beside a rival") if with_variants else ():
            if run:
                await fleet.report(names, works=True)
            await _storm_beside_rival(stage, trial, fleet, names, random)


async def _storm_beside_rival(stage: Stage, trial: Trial, fleet: Fleet, names: list[str], random: Random) -> None:
    async def annotate(number: int) -> None:
        change = {"metadata": {"annotations": {"example.com/rival": f"{number} {time.time()}"}}}
        await stage.client.patch(NODES, random.choice(names), change)

    async with stage.counting(API_SERVER, "apiserver_request_total") as requests, asyncio.TaskGroup() as tasks:
        rival = tasks.create_task(at_rate(itertools.count(), RIVAL_WRITES_PER_SECOND, annotate))
        seconds = await fleet.report(names, works=False)
        rival.cancel()
    conflicts = requests.of(resource="nodes", code="409")
    trial.figure("the storm beside a rival", "s").runs.append(seconds)
    trial.figure("writes that met a conflict", "%").runs.append(100 * conflicts / (conflicts + len(names)))
