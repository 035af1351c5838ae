"""What `readygate sandbox` and `readygate demo` share as commands that run in a terminal until they are stopped."""

import asyncio
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from rich.console import Console

from readygate_cli.sandbox.cluster import Sandbox


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that has gone, as after `| head`, is no reason to take the cluster down."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def plain_console() -> Console:
    """Prints text as it is given: paths and messages are not markup."""
    return _Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """Runs `work` to its end, or cancels it at Ctrl-C, SIGTERM or a closed terminal."""

    async def main() -> None:
        task = asyncio.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(main())


async def stay_up(sandbox: Sandbox, console: Console) -> None:
    """Says how to use the sandbox, and waits to be cancelled."""
    console.print("The sandbox is ready. To use it from another terminal:\n")
    console.print(f"  export KUBECONFIG={shlex.quote(str(sandbox.workspace.kubeconfig))}")
    if shutil.which("kubectl") != str(sandbox.kubectl):
        console.print(f'  export PATH={shlex.quote(str(sandbox.kubectl.parent))}:"$PATH"')
    console.print("  kubectl get nodes,nodereadinessrules,gatepolicies,tenants\n")
    if sandbox.dashboard_url:
        console.print(f"The dashboard is at {sandbox.dashboard_url}")
    console.print(f"Logs are in {sandbox.workspace.logs}. Ctrl-C stops it.")
    await asyncio.Event().wait()
