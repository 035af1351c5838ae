"""How near to the floor any controller could come, if it made Readygate's writes and took no time to decide.

The bare client makes the writes with no part, and then with all. Of the services, only the webhook runs, and only to
prepare the pods. The write with no part is a little dearer than the floor's, since its pod has come through the webhook
and the bindings' selectors are still asked. So the true bounds are somewhat higher than these.
"""

import time

from loadtest.end_to_end.client import for_each
from loadtest.end_to_end.imitations import Failure, Imitation, LoneRelease, Parts, Release, imitations
from loadtest.end_to_end.pods import MEMBERS
from loadtest.end_to_end.stage import Stage
from loadtest.results import Layout, Trial

SIZES: dict[type[Imitation], int] = {LoneRelease: 2000, Release: 100 * MEMBERS, Failure: 1000}  # as in the other rows


async def bounds(stage: Stage, trial: Trial) -> None:
    async with imitations(stage, trial.size(SIZES[Release], MEMBERS)) as works:
        for kind, full in SIZES.items():
            work, size = works[kind], trial.size(full)
            async with work.watched():
                for _ in trial.each_run(work.title, has_floor=True):
                    for layout in trial.layouts:
                        figure = trial.in_layout(layout, f"{work.title}, {size:,} times", "s")
                        figure.floor.append(await _seconds(trial, work, size, (), layout))
                        figure.runs.append(await _seconds(trial, work, size, work.parts, layout))


async def _seconds(trial: Trial, work: Imitation, size: int, present: Parts, layout: Layout) -> float:
    write = await work.prepare(range(size), present)
    with work.stage.laid_out(layout):
        async with work.stage.accounting(trial, layout, f"each time that {work.title}", size, is_floor=not present):
            started = time.monotonic()
            await for_each(range(size), write)
            took = time.monotonic() - started
    await work.clear()
    return took
