"""Cold starts, and then traffic. Speeds are events for each second of CPU, which other load hardly changes."""

import asyncio
import statistics
import time
from collections import defaultdict
from dataclasses import replace

from loadtest.results import Trial
from loadtest.synthetic.generator import Generator
from loadtest.synthetic.lab import Lab
from loadtest.synthetic.workload import Simulation, Workload
from loadtest.waiting import until_passes
from readygate.events.topics import NODE_VERDICTS, PODS
from readygate.services import CONDITION_WATCHER, DASHBOARD, GATE_RELEASER, GROUP_PLANNER, RULE_EVALUATOR, TAINT_WRITER
from readygate_cli.sandbox import probes

CONSUMERS = (RULE_EVALUATOR, TAINT_WRITER, GROUP_PLANNER, GATE_RELEASER)  # each after those that it reads
REAL, TABLES, BARE = "real", "tables", "bare"
WARM_UP = 5.0  # until the scripts that begin and those that end are in balance


def scaled(workload: Workload, factor: float) -> Workload:
    return replace(workload, nodes=max(round(workload.nodes * factor), 1), pods=round(workload.pods * factor))


async def drive(
    lab: Lab, trial: Trial, workload: Workload, traffic_seconds: float = 0, most_memory: float | None = None
) -> None:
    """With traffic, each service is also compared with a bare consumer of its topics.

    With `most_memory` the dashboard runs too, and serves one view.
    """
    began_at, size = time.time() - 60, f"{workload.nodes:,} nodes and {workload.pods:,} pods"

    async def cold_start(service: str) -> None:
        host = lab.start(service, REAL)
        await lab.published(service, host.started_at)
        reading = await host.passes(host.started_at)
        trial.figure(f"{service}, cold start, {size}", "s", at_most=60).runs.append(time.time() - host.started_at)
        if service == DASHBOARD:
            await until_passes(probes.answers(lab.page_port, "/api/view"))
        trial.figure(f"{service}, CPU, {size}", "s").runs.append(reading.cpu)
        trial.figure(f"{service}, memory, {size}", "MiB", at_most=most_memory).runs.append(host.mebibytes())
        trial.count(f"{service}, events, {size}", reading.events)
        if traffic_seconds and service in CONSUMERS:
            bare = await lab.start(service, BARE).passes(time.time())
            speed = trial.figure(f"{service}, replay", "events/s", at_least=0.5)
            speed.runs.append(reading.events / reading.cpu)
            speed.floor.append(bare.events / bare.cpu)

    trial.show(f"writing the lists of {size}")
    lab.write_lists(Simulation(workload, trial.seed, began_at).start())
    for _ in trial.each_run(f"{CONDITION_WATCHER} starts"):
        await cold_start(CONDITION_WATCHER)
        lab.stop_hosts()
        await lab.wipe()
    for _ in trial.each_run("all start at once") if traffic_seconds else ():
        trial.figure(f"all services at once, cold start, {size}", "s", at_most=60).runs.append(await _start_all(lab))
    generator = Generator(lab.bus, Simulation(workload, trial.seed, began_at))
    async with asyncio.TaskGroup() as tasks:
        trial.show(f"publishing {size}")
        generating = tasks.create_task(generator.run())
        await lab.published(CONDITION_WATCHER, began_at)
        for _ in trial.each_run("the other services start", has_floor=bool(traffic_seconds)):
            lab.stop_hosts()
            for service in (*CONSUMERS, DASHBOARD) if most_memory else CONSUMERS:
                await cold_start(service)
        if traffic_seconds:
            await generator.play(min(WARM_UP, traffic_seconds))
            for _ in trial.each_run("traffic", has_floor=True):
                await _traffic(lab, trial, generator, traffic_seconds)
            await _traffic_on_tables(lab, trial, generator, traffic_seconds)
        lab.stop_hosts()
        generating.cancel()
    await lab.wipe()


async def _start_all(lab: Lab) -> float:
    """Seconds from an empty bus until every service has caught up."""
    hosts = [lab.start(service, REAL) for service in (CONDITION_WATCHER, *CONSUMERS)]
    for host in hosts:
        await host.passes(host.started_at)
    took = time.time() - hosts[0].started_at
    lab.stop_hosts()
    await lab.wipe()
    return took


async def _traffic(lab: Lab, trial: Trial, generator: Generator, seconds: float) -> None:
    before, changes = {key: host.read() for key, host in lab.hosts.items()}, generator.changes
    lags: dict[str, list[float]] = defaultdict(list)
    playing = asyncio.ensure_future(generator.play(seconds))
    while not playing.done():
        await asyncio.wait([playing], timeout=0.1)
        for service in CONSUMERS:
            busiest = NODE_VERDICTS if service == TAINT_WRITER else PODS
            lags[service].append(time.time() - lab.hosts[service, REAL].read().complete_at[busiest.name])
    trial.figure("changes generated", "a second").runs.append((generator.changes - changes) / seconds)
    for (service, mode), host in lab.hosts.items():
        first, last = before[service, mode], await host.reads_more_than(before[service, mode])
        speed = trial.figure(f"{service}, traffic", "events/s", at_least=0.5)
        speed.add(last.speed_since(first), is_floor=mode == BARE)
        if mode == REAL:
            trial.figure(f"{service}, CPU under traffic", "%").runs.append(100 * (last.cpu - first.cpu) / seconds)
            trial.figure(f"{service}, worst lag", "s").runs.append(max(lags[service]))


async def _traffic_on_tables(lab: Lab, trial: Trial, generator: Generator, seconds: float) -> None:
    """The bound for a service that decides nothing, but keeps its facts and checks them against the watermarks."""
    for service in CONSUMERS:
        await lab.start(service, TABLES).passes(time.time())
    hosts = {key: host for key, host in lab.hosts.items() if key[1] != REAL}
    for _ in trial.each_run("traffic on the tables alone", has_floor=True):
        before = {key: host.read() for key, host in hosts.items()}
        await generator.play(seconds)
        for (service, mode), first in before.items():
            speed = (await hosts[service, mode].reads_more_than(first)).speed_since(first)
            trial.figure(f"{service}, its tables alone, traffic", "events/s").add(speed, is_floor=mode == BARE)


async def throughput(lab: Lab, trial: Trial, workload: Workload) -> None:
    """The workload, and a tenth of it for the growth between the two."""
    full = scaled(workload, trial.scale)
    await drive(lab, trial, scaled(full, 0.1))
    await drive(lab, trial, full, full.seconds)
    for service in (CONDITION_WATCHER, *CONSUMERS):
        for what, most in (("CPU", 12), ("memory", 10)):
            sizes = [figure.runs for name, figure in trial.figures.items() if name.startswith(f"{service}, {what}, ")]
            growth = statistics.median(sizes[-1]) / statistics.median(sizes[0])
            trial.figure(f"{service}, growth of {what}", "times", at_most=most).runs.append(growth)


async def memory(lab: Lab, trial: Trial, workload: Workload) -> None:
    await drive(lab, trial, scaled(replace(workload, nodes=5000, pods=50_000), trial.scale), most_memory=300)
