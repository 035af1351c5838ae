"""What each of Readygate's parts costs the API server.

The bare client repeats the writes that the services made for one gang and one node. Each step leaves out one more part,
until the floor's write is left, and a part's cost is the CPU that its going saves. The steps take turns in small
batches, so that the machine's drift is in all alike. The median batch leaves out most of Go's garbage collection.
"""

import asyncio
import statistics
from collections.abc import Sequence
from itertools import pairwise
from random import Random

from loadtest.end_to_end.client import for_each
from loadtest.end_to_end.imitations import Creation, Imitation, Release, Taint, imitations
from loadtest.end_to_end.pods import MEMBERS
from loadtest.end_to_end.stage import Stage
from loadtest.results import Trial
from loadtest.usage import cpu_seconds
from readygate_cli.sandbox.control_plane import API_SERVER

BATCH, BATCHES = 2 * MEMBERS, 20  # of each step, in a round
WATCHES_TAKE = 0.005  # to hear of a batch's last write


async def parts(stage: Stage, trial: Trial) -> None:
    batches, random = trial.size(BATCHES), Random(trial.seed)
    async with imitations(stage, BATCH * batches) as works:
        for number in range(trial.pairs):
            for work in (works[Creation], works[Release], works[Taint]):
                trial.show(f"round {number + 1} of {trial.pairs}, {work.title}")
                costs = await costs_of(stage, work, [work.parts[gone:] for gone in range(len(work.parts) + 1)], random)
                saved = ([a - b for a, b in zip(*pair, strict=True)] for pair in pairwise(costs))
                rows = zip(("with every part", *work.parts, "with none"), (costs[0], *saved, costs[-1]), strict=True)
                for name, values in rows:
                    trial.figure(f"{work.title}: {name}", "ms").runs.append(statistics.median(values))


async def costs_of(stage: Stage, work: Imitation, steps: Sequence[Sequence[str]], random: Random) -> list[list[float]]:
    """For each step and each of its batches, the API server's milliseconds of CPU for one object."""
    pid, costs = stage.process(API_SERVER)["pid"], [list[float]() for _ in steps]
    async with work.watched():
        for first in range(0, work.size, BATCH):
            order = random.sample(range(len(steps)), len(steps))
            for step in order:
                write = await work.prepare(range(first, first + BATCH), steps[step])
                await asyncio.sleep(WATCHES_TAKE)
                before = cpu_seconds(pid)
                await for_each(range(first, first + BATCH), write)
                await asyncio.sleep(WATCHES_TAKE)
                costs[step].append(1000 * (cpu_seconds(pid) - before) / BATCH)
    await work.clear()
    return costs
