"""`python -m loadtest`: runs the rows that are named, or all, each on a sandbox or a bus of its own."""

import json
import logging
import os
import platform
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import aiohttp
import structlog
import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from loadtest.end_to_end import bounds, idle, nodes, parts, pods, scheduled
from loadtest.end_to_end.stage import Stage, fresh_stage
from loadtest.results import Layout, Trial, first_cause, table_of
from loadtest.synthetic import rows as synthetic
from loadtest.synthetic.lab import Lab, running_lab
from loadtest.synthetic.long_queue import long_queue
from loadtest.synthetic.workload import Workload
from readygate.errors import ReadygateError
from readygate_cli.sandbox.control_plane import SCHEDULER
from readygate_cli.sandbox.foreground import plain_console, run_until_stopped

Row = Callable[[Console, Path, Trial, Workload], Awaitable[None]]
GENERATOR = "The synthetic generator"


def on_sandbox(scenario: Callable[[Stage, Trial], Awaitable[None]], *also: str, replicas: int = 1) -> Row:
    async def row(console: Console, folder: Path, trial: Trial, _: Workload) -> None:
        trial.show("starting a sandbox")
        async with fresh_stage(console, folder, also, replicas) as stage:
            await scenario(stage, trial)

    return row


def on_bus(scenario: Callable[[Lab, Trial, Workload], Awaitable[None]]) -> Row:
    async def row(console: Console, folder: Path, trial: Trial, workload: Workload) -> None:
        async with running_lab(console, folder) as lab:
            await scenario(lab, trial, workload)

    return row


def _setting(text: str, least: float = 0, most: float = 100_000) -> Any:
    return typer.Option(help=text, min=least, max=most, rich_help_panel=GENERATOR)


ROWS: dict[str, Row] = {
    "nodes-100": on_sandbox(partial(nodes.storm, nodes=100, targets=(1.5,))),
    "nodes-1000": on_sandbox(partial(nodes.storm, nodes=1000, targets=(1.3, 1.2), with_variants=True)),
    "nodes-5000": on_sandbox(partial(nodes.storm, nodes=5000, targets=(1.3, 1.2))),
    "pods": on_sandbox(pods.one_signal),
    "pods-under-quota": on_sandbox(partial(pods.one_signal, under_quota=True)),
    "gangs": on_sandbox(pods.gangs),
    "parts": on_sandbox(parts.parts),
    "bounds": on_sandbox(bounds.bounds),
    "tenants": on_sandbox(pods.tenant_rates),
    "idle": on_sandbox(idle.idle),
    "idle-requests": on_sandbox(idle.idle_requests, replicas=2),
    "inference": on_sandbox(scheduled.inference, SCHEDULER),
    "savings": on_sandbox(scheduled.savings, SCHEDULER),
    "throughput": on_bus(synthetic.throughput),
    "memory": on_bus(synthetic.memory),
    "long-queue": on_bus(long_queue),
}


def main(
    rows: Annotated[list[str] | None, typer.Argument(help=f"Default: all. {', '.join(ROWS)}.")] = None,
    runs: Annotated[int | None, typer.Option(min=1, max=100, help="Default: 5 pairs with a floor, else 3.")] = None,
    layout: Annotated[Layout | None, typer.Option(help="Of the rows with a floor. Default: both.")] = None,
    scale: Annotated[float, typer.Option(min=0.001, max=10, help="Multiplies the numbers of objects.")] = 1.0,
    seed: int = 1,
    folder: Annotated[Path, typer.Option("--dir", help="Where ROW.json and the logs go.")] = Path("build/bench"),
    fleet: Annotated[int, _setting("Nodes.", 1)] = Workload.nodes,
    population: Annotated[int, _setting("Pods.", 0, 900_000)] = Workload.pods,
    tenants: Annotated[int, _setting("Each has one namespace.", 1)] = Workload.tenants,
    tenant_skew: Annotated[float, _setting("The exponent of Zipf's law; 0 is even.", 0, 10)] = Workload.tenant_skew,
    gang_size: Annotated[list[int] | None, _setting("Repeat it for a mix. Default: 4, 16 and 64.", 1, 4096)] = None,
    heartbeats: Annotated[float, _setting("Node heartbeats a second.")] = Workload.heartbeats,
    failures: Annotated[float, _setting("Node failures a second.")] = Workload.failures,
    arrivals: Annotated[float, _setting("New pods a second.")] = Workload.arrivals,
    seconds: Annotated[float, _setting("Of traffic, in each run.", 1, 3600)] = Workload.seconds,
) -> None:
    """Measure Readygate against its targets. Exits with 1 if a row fails to run or misses a target."""
    if unknown := set(rows or ()) - ROWS.keys():
        raise typer.BadParameter(f"no row is called {min(unknown)!r}: choose from {', '.join(ROWS)}")
    console, chosen = plain_console(), list(dict.fromkeys(rows or ROWS))
    sizes = tuple(gang_size or Workload.gang_sizes)
    workload = Workload(fleet, population, tenants, tenant_skew, sizes, heartbeats, failures, arrivals, seconds)
    faults = dict.fromkeys(chosen, "did not run to its end")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    folder.mkdir(parents=True, exist_ok=True)
    columns = (SpinnerColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))

    async def run_row(name: str, progress: Progress) -> None:
        def show(step: str) -> None:
            progress.update(progress.task_ids[0], description=f"{name}: {step}")
            if not console.is_terminal:
                console.print(f"{progress.tasks[0].elapsed:5.0f} s  {name}: {step}")

        layouts = (layout,) if layout else Trial.layouts
        trial = Trial(runs or Trial.runs, scale, seed, show, pairs=runs or Trial.pairs, layouts=layouts)
        try:
            await ROWS[name](console, folder / "logs" / name, trial, workload)
            missed = [title for title, figure in trial.figures.items() if figure.runs and not figure.met]
            faults[name] = "; ".join(f"missed: {title}" for title in missed)
        except* (ReadygateError, OSError, aiohttp.ClientError) as errors:
            faults[name] = first_cause(errors)
        finally:
            figures = {title: asdict(figure) for title, figure in trial.figures.items() if figure.runs}
            setting = {"scale": scale, "seed": seed, "cores": os.cpu_count(), "python": platform.python_version()}
            result = {**setting, "generator": asdict(workload), "fault": faults[name], "figures": figures}
            (folder / f"{name}.json").write_text(json.dumps(result, indent=2) + "\n")
            console.print(table_of(name, trial.figures))

    async def run() -> None:
        with Progress(*columns, console=console, refresh_per_second=2, transient=True) as progress:
            task = progress.add_task("", total=len(chosen))
            for name in chosen:
                await run_row(name, progress)
                progress.advance(task)

    run_until_stopped(run())
    for name, fault in faults.items():
        console.print(f"{name}: {fault or 'ok'}")
    raise typer.Exit(any(faults.values()))


if __name__ == "__main__":
    typer.run(main)
