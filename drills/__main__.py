"""`python -m drills`: first churn with the faults that kill no service, then those that do."""

import asyncio
import logging
import pickle
from pathlib import Path
from typing import Annotated

import structlog
import typer

from drills import report
from drills.drill import running_drill
from drills.schedule import HOLDERS, WEBHOOK, plan
from readygate_cli.sandbox.foreground import plain_console, run_until_stopped
from readygate_cli.sandbox.workspace import write_private_json


def main(
    seed: Annotated[int, typer.Option(help="Chooses the faults and the traffic.")] = 1,
    churn: Annotated[int, typer.Option(min=0, help="Seconds of faults that kill no service.")] = 900,
    kills: Annotated[int, typer.Option(min=0, help="Seconds of faults of every kind.")] = 390,
    replicas: Annotated[int, typer.Option(min=2, max=16, help="Processes for each service.")] = 3,
    folder: Annotated[Path, typer.Option("--dir", help="Where results.json and the logs go.")] = Path("build/drill"),
) -> None:
    """Inject faults into a sandbox under traffic, and check Readygate's promises. Exits with 1 if one breaks."""
    console, failures = plain_console(), ["it did not run to its end"]
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))

    async def run() -> None:
        console.print(f"Starting the sandbox in {folder}")
        async with running_drill(console, folder, dict.fromkeys((*HOLDERS, WEBHOOK), replicas), 3, seed) as drill:
            try:
                await drill.run_phase(plan(seed, churn, kills=False), churn, sample_memory=churn > 0)
                await drill.run_phase(plan(seed, kills, kills=True), kills)
                await drill.settle()
                failures.clear()
            finally:  # also at Ctrl-C
                results = {"seed": seed, "replicas": replicas, **report.results_of(drill)}
                write_private_json(folder / "results.json", results)
                await asyncio.to_thread((folder / "history.pickle").write_bytes, pickle.dumps(drill.observer.history))
                failures.extend(report.failures_in(results))
                console.print(report.tables_of(results))
                console.print(f"{results['faults']} faults; released {results['released']}; see {folder}/results.json")

    run_until_stopped(run())
    for failure in failures:
        console.print(f"FAILED: {failure}")
    raise typer.Exit(bool(failures))


if __name__ == "__main__":
    typer.run(main)
