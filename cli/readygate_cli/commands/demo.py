"""`readygate demo`."""

from typing import Annotated

import typer

from readygate_cli.commands.sandbox import FolderOption


def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Leave the sandbox up afterwards, until Ctrl-C.")] = False,
    folder: FolderOption = None,
) -> None:
    """Show nodes, pods and a gang being held and released on a local cluster."""
    from readygate_cli.demo.show import play_scenes
    from readygate_cli.sandbox.cluster import running_sandbox
    from readygate_cli.sandbox.foreground import plain_console, run_until_stopped, stay_up
    from readygate_cli.sandbox.programs import find_programs

    console = plain_console()
    programs = find_programs(console)
    passed = False

    async def play() -> None:
        nonlocal passed
        console.print("Starting etcd, Kubernetes, NATS and Readygate's services on this machine")
        async with running_sandbox(programs, console, folder) as sandbox:
            await play_scenes(sandbox, console)
            passed = True
            if keep:
                await stay_up(sandbox, console)

    run_until_stopped(play())
    if not passed:
        raise typer.Abort  # stopped before every outcome was checked
