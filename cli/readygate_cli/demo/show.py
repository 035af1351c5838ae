"""Plays the scenes on a sandbox."""

import time

from rich.console import Console
from rich.live import Live

from readygate.kube import connect
from readygate_cli.demo.board import board
from readygate_cli.demo.scenes import SCENES
from readygate_cli.demo.snapshot import Snapshot
from readygate_cli.demo.stage import Stage, WrongOutcomeError
from readygate_cli.sandbox.cluster import Sandbox


async def play_scenes(sandbox: Sandbox, console: Console) -> None:
    started = time.monotonic()
    async with connect(str(sandbox.workspace.kubeconfig)) as kube:
        with Live(console=console, auto_refresh=False, transient=not console.is_interactive) as live:

            def show(snapshot: Snapshot) -> None:
                if console.is_interactive:
                    live.update(board(snapshot), refresh=True)

            stage = Stage(kube, console, show)
            try:
                for number, (title, play) in enumerate(SCENES, 1):
                    stage.heading(f"{number}. {title}")
                    await play(stage)
            except WrongOutcomeError as error:
                raise WrongOutcomeError(f"{error} (logs are in {sandbox.workspace.logs})") from None
    seconds = time.monotonic() - started
    stage.heading(f"All {stage.checks_passed} checks passed in {seconds:.0f} s, each read back from the API server.")
