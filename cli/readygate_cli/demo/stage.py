"""What a scene works with: the API server, a voice, and checks that end the demo when they fail."""

import asyncio
import textwrap
import time
from collections.abc import Callable

from rich.console import Console
from rich.text import Text

from readygate.errors import ReadygateError
from readygate.kube import Kube
from readygate_cli.demo.snapshot import Snapshot, read_snapshot
from readygate_cli.text import printable

LOOK_EVERY_SECONDS = 0.2
PATIENCE_SECONDS = 60
MARGIN = 6  # columns for "ok" or "FAIL"

Condition = Callable[[Snapshot], bool]


class WrongOutcomeError(ReadygateError):
    pass


class Stage:
    def __init__(self, kube: Kube, console: Console, show: Callable[[Snapshot], None]) -> None:
        self.kube = kube
        self.checks_passed = 0
        self._console = console
        self._show = show

    def heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def say(self, text: str) -> None:
        self._line("", "", text)

    def check(self, claim: str, is_true: bool) -> None:
        if not is_true:
            self._line("FAIL", "bold red", claim)
            raise WrongOutcomeError(f"the demo expected this, and it is not so: {claim}")
        self.checks_passed += 1
        self._line("ok", "green", claim)

    async def expect(self, claim: str, condition: Condition) -> Snapshot:
        """Waits for `condition`, and returns the snapshot that met it."""
        snapshot = await self._watch(PATIENCE_SECONDS, until=condition)
        self.check(claim, condition(snapshot))
        return snapshot

    async def expect_to_last(self, claim: str, condition: Condition, seconds: float = 2.5) -> None:
        snapshot = await self._watch(seconds, until=lambda now: not condition(now))
        self.check(claim, condition(snapshot))

    async def pause(self, seconds: float) -> Snapshot:
        """Gives the viewer time to follow."""
        return await self._watch(seconds, until=lambda _: False)

    async def _watch(self, seconds: float, until: Condition) -> Snapshot:
        deadline = time.monotonic() + seconds
        while True:
            is_last_look = time.monotonic() >= deadline
            snapshot = await read_snapshot(self.kube)
            self._show(snapshot)
            if is_last_look or until(snapshot):
                return snapshot
            await asyncio.sleep(LOOK_EVERY_SECONDS)

    def _line(self, mark: str, style: str, text: str) -> None:
        text = printable(text)
        if self._console.is_terminal:
            text = f"\n{'':{MARGIN}}".join(textwrap.wrap(text, max(self._console.width - MARGIN, 20)))
        self._console.print(Text.assemble((f"{mark}  ".rjust(MARGIN), style), text))
