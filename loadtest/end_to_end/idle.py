"""What the services use on an empty cluster."""

import asyncio

from loadtest.end_to_end.stage import Stage
from loadtest.results import Trial
from loadtest.usage import cpu_seconds, peak_mebibytes
from readygate.services import SERVICES

WINDOW = 4.0  # two rounds of watches and renewals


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
