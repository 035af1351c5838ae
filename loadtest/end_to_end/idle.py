"""What the services use on an empty cluster."""

import asyncio

from loadtest.end_to_end.stage import REQUESTS, Stage
from loadtest.results import Trial
from loadtest.usage import cpu_seconds, peak_mebibytes
from readygate.kube.pace import BUSY_FOR
from readygate.services import SERVICES
from readygate_cli.sandbox.control_plane import API_SERVER

WINDOW = 4.0  # two rounds of watches and renewals
REQUESTS_WINDOW = 300.0  # what is asked least often is asked once in it
OWN_REQUESTS_WINDOW = 60.0


async def idle(stage: Stage, trial: Trial) -> None:
    await stage.settle()
    pids = {name: stage.process(name)["pid"] for name in SERVICES}
    for _ in trial.each_run("idling"):
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        await asyncio.sleep(WINDOW)
        for name, pid in pids.items():
            trial.figure(f"{name}, idle CPU", "%", at_most=2).runs.append(
                100 * (cpu_seconds(pid) - before[name]) / WINDOW
            )
            trial.figure(f"{name}, idle memory", "MiB", at_most=120).runs.append(peak_mebibytes(pid))


async def idle_requests(stage: Stage, trial: Trial) -> None:
    """For two replicas of each service, as `--ha` has. The API server's requests to itself are taken off."""

    async def per_second(window: float) -> float:
        async with stage.counting(API_SERVER, REQUESTS) as requests:
            await asyncio.sleep(window * trial.scale)
        return requests.of() / (window * trial.scale)

    async with stage.without_readygate():
        its_own = await per_second(OWN_REQUESTS_WINDOW)
    trial.show("idling")
    await asyncio.sleep(BUSY_FOR)
    ours = await per_second(REQUESTS_WINDOW) - its_own
    trial.figure("idle requests, with two replicas", "a second", at_most=9).runs.append(ours)
