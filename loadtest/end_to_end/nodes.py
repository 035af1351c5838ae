"""Nodes fail, and are tainted. The clock starts before the first failure is written."""

import asyncio
import itertools
import statistics
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from random import Random

from loadtest import objects
from loadtest.end_to_end.client import AT_A_TIME, Client, at_rate, for_each
from loadtest.end_to_end.stage import REQUESTS, Stage
from loadtest.end_to_end.watch import HELD, Watch, taint_state, watching
from loadtest.results import Layout, Trial
from readygate.api.names import READINESS_ANNOTATION
from readygate.kube.resources import NODES, RULES
from readygate_cli.demo.fleet import DRIVER_READY, DRIVER_TAINT
from readygate_cli.sandbox.control_plane import API_SERVER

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
        taints = objects.tainted() if works else objects.tainted(objects.FLOOR_TAINT)
        condition = objects.FLOOR_READY if self.is_floor else DRIVER_READY

        async def taint(name: str) -> None:
            async with slots:
                await self.client.patch(NODES, name, taints)

        async def report(name: str) -> None:
            await self.client.report(name, condition, works)
            if self.is_floor:
                tasks.create_task(taint(name))

        async with asyncio.TaskGroup() as tasks:
            await for_each(names, report)
        return await self.watch.reach(HELD, 0 if works else len(names)) - started

    async def take_over(self, names: list[str]) -> None:
        """Leaves the nodes as this side's own last storm would: the other side's fields make each write dearer."""
        if self.is_floor:
            without_record = {"metadata": {"annotations": {READINESS_ANNOTATION: None}}}
            await for_each(names, lambda name: self.client.patch(NODES, name, without_record))
        await self.report(names, works=False)
        await self.report(names, works=True)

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


async def storm(stage: Stage, trial: Trial, nodes: int, targets: Sequence[float], with_variants: bool = False) -> None:
    """The variants use the same fleet: single failures before each storm, and storms beside a rival at the end."""
    size, random = trial.size(nodes), Random(trial.seed)
    names = [objects.node_name(number) for number in range(size)]

    async def prepare() -> None:
        await stage.add_nodes(size)
        await stage.client.create(RULES, objects.RULE)

    async def run(layout: Layout, is_floor: bool) -> None:
        all_at_once = trial.in_layout(layout, f"{size:,} nodes fail at once", "s", targets)
        writes = trial.figure(f"API writes per node, of {size:,}", "", at_most=1.1 if nodes >= 1000 else None)
        async with _fleet(stage, is_floor) as fleet:
            if layout is trial.layouts[0]:
                await fleet.take_over(names)
            if with_variants and layout is Layout.SHARED:
                one = trial.figure(f"one node of {size:,} fails", "ms", at_most=2)
                one.add(await fleet.fail_one_by_one(random.sample(names, min(SINGLE_FAILURES, size))), is_floor)
            async with (
                nullcontext() if is_floor else stage.counting_writes(writes, size, causes=size),
                stage.accounting(trial, layout, "a node", size, is_floor),
            ):
                all_at_once.add(await fleet.report(names, works=False), is_floor)
            trial.count(f"nodes tainted by {'the floor' if is_floor else 'Readygate'}", fleet.watch.counts[HELD])
            await fleet.report(names, works=True)

    await stage.in_pairs(trial, run, prepare)
    async with _fleet(stage, is_floor=False) as fleet:
        for _ in trial.each_run("storm beside a rival") if with_variants else ():
            await _storm_beside_rival(stage, trial, fleet, names, random)
            await fleet.report(names, works=True)


async def _storm_beside_rival(stage: Stage, trial: Trial, fleet: Fleet, names: list[str], random: Random) -> None:
    async def annotate(number: int) -> None:
        change = {"metadata": {"annotations": {"example.com/rival": f"{number} {time.time()}"}}}
        await stage.client.patch(NODES, random.choice(names), change)

    async with stage.counting(API_SERVER, REQUESTS) as requests, asyncio.TaskGroup() as tasks:
        rival = tasks.create_task(at_rate(itertools.count(), RIVAL_WRITES_PER_SECOND, annotate))
        seconds = await fleet.report(names, works=False)
        rival.cancel()
    conflicts = requests.of(resource="nodes", code="409")
    trial.figure("the storm beside a rival", "s").runs.append(seconds)
    trial.figure("writes that met a conflict", "%").runs.append(100 * conflicts / (conflicts + len(names)))
