"""Sleeping until there is something to do."""

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from readygate.bus import Table

E = TypeVar("E")


class Waker:
    """A wake-up that comes while nobody waits is kept for the next wait."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def wake(self) -> None:
        self._event.set()

    async def wait(self, at_most: float = math.inf) -> None:
        if self._event.is_set():
            await asyncio.sleep(0)  # a busy loop must still let others run
        elif math.isinf(at_most):
            await self._event.wait()
        else:
            timer = asyncio.get_running_loop().call_later(max(at_most, 0.001), self._event.set)
            try:
                await self._event.wait()
            finally:
                timer.cancel()
        self._event.clear()

    @contextmanager
    def listening(
        self,
        table: Table[E],
        on_change: Callable[[str, E | None, E | None], None] | None = None,
        from_the_start: bool = True,
    ) -> Iterator[None]:
        """Wakes on each change and watermark of the table. `from_the_start`: `on_change` first hears all it holds."""

        def changed(key: str, before: E | None, after: E | None) -> None:
            if on_change:
                on_change(key, before, after)
            self.wake()

        for key, event in table.items.items() if from_the_start else ():
            changed(key, None, event)
        table.on_change.append(changed)
        table.on_watermark.append(self.wake)
        try:
            yield
        finally:
            table.on_change.remove(changed)
            table.on_watermark.remove(self.wake)
