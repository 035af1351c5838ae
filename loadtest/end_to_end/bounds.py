"""How near to the floor any controller could come, if it made Readygate's writes and took no time to decide.

The floor takes turns with the same bare client making Readygate's writes, with every part but a gang's later status.
Of the services, only the webhook runs, and only to prepare the pods.
"""

import time
from collections.abc import Awaitable, Callable

from loadtest import objects
from loadtest.end_to_end.client import for_each
from loadtest.end_to_end.imitations import REPORT, Failure, Imitation, LoneRelease, Release, Write, imitations
from loadtest.end_to_end.pods import GPUS_PER_MEMBER, MEMBERS, RACKS
from loadtest.end_to_end.stage import Stage
from loadtest.results import Trial
from readygate.kube.resources import NODES, PODS


async def _pod_floor(work: Imitation, numbers: range) -> Write:
    client, home, gate = work.stage.client, work.unmanaged, objects.FLOOR_GATE
    await for_each(numbers, lambda n: client.create(PODS, objects.pod(f"pod-{n}", {"policy": home}, 0, gate), home))
    patch = {"spec": objects.without_gates(gate)}
    return lambda number: client.patch(PODS, f"pod-{number}", patch, home)


async def _member_floor(work: Imitation, numbers: range) -> Write:
    client, home, gate = work.stage.client, work.unmanaged, objects.FLOOR_GATE
    pods = [objects.member(f"gang-{n // MEMBERS}", n, {"policy": home}, GPUS_PER_MEMBER, gate) for n in numbers]
    await for_each(pods, lambda pod: client.create(PODS, pod, home))
    patches = [{"spec": objects.freed_into_rack(number // MEMBERS % RACKS)} for number in numbers]
    return lambda number: client.patch(PODS, pods[number]["metadata"]["name"], patches[number], home)


async def _node_floor(work: Imitation, numbers: range) -> Write:
    client, held = work.stage.client, objects.tainted(objects.FLOOR_TAINT)
    await work.prepare(numbers, ())  # which leaves no trace of any part on the nodes
    await for_each(numbers, lambda number: client.report(objects.node_name(number), objects.FLOOR_READY, works=True))

    async def write(number: int) -> None:
        await client.report(objects.node_name(number), objects.FLOOR_READY, works=False)
        await client.patch(NODES, objects.node_name(number), held)

    return write


# With the sizes of the other rows.
FLOORS: dict[type[Imitation], tuple[Callable[[Imitation, range], Awaitable[Write]], int]] = {
    LoneRelease: (_pod_floor, 2000),
    Release: (_member_floor, 100 * MEMBERS),
    Failure: (_node_floor, 1000),
}


async def bounds(stage: Stage, trial: Trial) -> None:
    async with imitations(stage, trial.size(100 * MEMBERS, MEMBERS)) as works:
        for kind, (_, full) in FLOORS.items():
            work, size = works[kind], trial.size(full)
            async with work.watched():
                for _run in trial.each_run(work.title, has_floor=True):
                    async with stage.without_policies():
                        await _in_each_layout(trial, work, size, is_floor=True)
                    await _in_each_layout(trial, work, size, is_floor=False)


async def _in_each_layout(trial: Trial, work: Imitation, size: int, is_floor: bool) -> None:
    numbers, (floor, _) = range(size), FLOORS[type(work)]
    for layout in trial.layouts:
        write = await (floor(work, numbers) if is_floor else work.prepare(numbers, set(work.parts) - {REPORT}))
        with work.stage.laid_out(layout):
            async with work.stage.accounting(trial, layout, f"each time that {work.title}", size, is_floor):
                started = time.monotonic()
                await for_each(numbers, write)
                trial.in_layout(layout, f"{work.title}, {size:,} times", "s").add(time.monotonic() - started, is_floor)
        await work.clear()
