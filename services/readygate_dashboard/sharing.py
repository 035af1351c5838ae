"""Works an answer out when it is asked for, once for all who ask at about the same time."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

SHORTEST_LIFE = 1.0
# An answer is kept this many times as long as it took, so that watching a large cluster leaves the CPU to the bus.
REST_FACTOR = 2
LONGEST_LIFE = 4.0
MOST_ANSWERS = 32


class Busy(Exception):
    """Too many different answers are being worked out."""


@dataclass
class _Entry(Generic[T]):
    task: asyncio.Future[T]
    expires_at: float | None = None  # None while it is being worked out


class SharedAnswers(Generic[T]):
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._entries: dict[Hashable, _Entry[T]] = {}

    async def get(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        now = self._clock()
        self._entries = {k: e for k, e in self._entries.items() if e.expires_at is None or now < e.expires_at}
        if key not in self._entries:
            self._make_room()
            entry = self._entries[key] = _Entry(asyncio.ensure_future(work()))
            entry.task.add_done_callback(lambda _: self._set_expiry(entry, now))
        # One viewer who leaves must not cancel it for the others.
        return await asyncio.shield(self._entries[key].task)

    def _make_room(self) -> None:
        if len(self._entries) >= MOST_ANSWERS:
            finished = [key for key, entry in self._entries.items() if entry.expires_at is not None]
            if not finished:
                raise Busy
            del self._entries[finished[0]]

    def _set_expiry(self, entry: _Entry[T], started: float) -> None:
        now = self._clock()
        entry.expires_at = now + min(max(SHORTEST_LIFE, REST_FACTOR * (now - started)), LONGEST_LIFE)
