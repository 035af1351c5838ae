"""The queue of keys that background writers work from. It runs on the monotonic clock."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from weakref import WeakSet

from prometheus_client import Gauge

from readygate.backoff import backoff
from readygate.runtime.idle_workers import IdleWorkers
from readygate.timers import Timers

DEPTH = Gauge("readygate_workqueue_depth", "Keys that are due and wait for a worker.", ["name"])
_QUEUES: "WeakSet[WorkQueue]" = WeakSet()


@dataclass(frozen=True, slots=True)
class GivingWay:
    """While `busy()`, keys that are not urgent go one every `pause` seconds, until they have waited `at_most`."""

    busy: Callable[[], bool]
    pause: float
    at_most: float


class WorkQueue:
    """Hands out keys in the order in which they were added, urgent ones first.

    A key waits at most once, and is never handled twice at once: if it is added while it is handled, it is handed out
    again after `done`. Queues of one name share one series of the metric.
    """

    def __init__(
        self, name: str, first_backoff: float = 0.5, longest_backoff: float = 10.0, gives_way: GivingWay | None = None
    ) -> None:
        self.name = name
        self._first_backoff = first_backoff
        self._longest_backoff = longest_backoff
        self._gives_way = gives_way
        self._urgent: OrderedDict[str, float] = OrderedDict()  # both with the time since when each key has waited
        self._ordinary: OrderedDict[str, float] = OrderedDict()
        self._handling: dict[str, bool] = {}  # both with whether the key is urgent
        self._deferred: dict[str, bool] = {}  # added, but still being handled or backing off
        self._delays = Timers()
        self._backoffs = Timers()
        self._failures: dict[str, int] = {}
        self._last_ordinary_at = -math.inf
        self._idle = IdleWorkers()
        _QUEUES.add(self)
        DEPTH.labels(name).set_function(lambda: sum(queue.depth for queue in _QUEUES if queue.name == name))

    @property
    def depth(self) -> int:
        return len(self._urgent) + len(self._ordinary)

    def add(self, key: str, urgent: bool = False) -> None:
        """Never cuts a backoff short. A key that waits already keeps its place, unless this makes it urgent."""
        if key in self._handling or key in self._backoffs:
            self._deferred[key] = urgent or self._deferred.get(key, False)
            return
        if urgent:
            self._ordinary.pop(key, None)
            self._urgent.setdefault(key, time.monotonic())
        elif key not in self._urgent:
            self._ordinary.setdefault(key, time.monotonic())
        if not self._gives_way:
            self._idle.call(self.depth)
        elif urgent or len(self._ordinary) == 1:  # behind another key, it changes nothing that a worker waits for
            self._idle.call(len(self._urgent) or 1)

    def add_after(self, key: str, seconds: float) -> None:
        """Of several delays, the one that ends first counts. An `add` meanwhile leaves it running."""
        if seconds <= 0:
            self.add(key)
        elif (when := time.monotonic() + seconds) < self._delays.due_at(key):
            self._delays.set(key, when)
            self._idle.call_one_at(when)

    def back_off(self, key: str, at_least: float = 0.0) -> float:
        """Counts a failure, and keeps the key back for the seconds that it returns. An urgent key comes back urgent."""
        failures = self._failures[key] = self.failures(key) + 1
        wait = max(at_least, backoff(failures, self._first_backoff, self._longest_backoff))
        self._backoffs.set(key, time.monotonic() + wait)
        self.add(key, urgent=key in self._urgent or self._handling.get(key, False))
        self._urgent.pop(key, None)
        self._ordinary.pop(key, None)
        self._idle.call_one_at(self._backoffs.due_at(key))
        return wait

    def failures(self, key: str) -> int:
        return self._failures.get(key, 0)

    def forget(self, key: str) -> None:
        """Clears the key's failures, so that its next backoff is short again."""
        self._failures.pop(key, None)

    def discard(self, key: str) -> None:
        """Clears the key's place, delay, backoff and failures. If it is being handled, that goes on."""
        self._urgent.pop(key, None)
        self._ordinary.pop(key, None)
        self._deferred.pop(key, None)
        self._delays.clear(key)
        self._backoffs.clear(key)
        self.forget(key)

    async def get(self) -> str:
        """Waits for the next key. Call `done` when it has been handled."""
        while True:
            now = time.monotonic()
            for key in self._backoffs.pop_due(now):
                self._add_deferred(key)
            for key in self._delays.pop_due(now):
                self.add(key)
            if self._urgent or self._next_ordinary_at(now) <= now:
                return self._hand_out(now)
            await self._idle.wait(until=self._next_due(now))

    def done(self, key: str) -> None:
        del self._handling[key]
        self._add_deferred(key)

    async def run(self, handle: Callable[[str], Awaitable[None]], workers: int) -> None:
        """Handles keys until it is cancelled or `handle` raises. To have a key tried again, `handle` backs it off."""

        async def work() -> None:
            while True:
                key = await self.get()
                try:
                    await handle(key)
                finally:
                    self.done(key)
                await asyncio.sleep(0)  # a handler that never waits must still let others run

        _QUEUES.add(self)
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(workers):
                    tasks.create_task(work())
        finally:
            _QUEUES.discard(self)  # what a shard that was given up leaves behind is no backlog

    def _hand_out(self, now: float) -> str:
        is_urgent = bool(self._urgent)
        key = (self._urgent or self._ordinary).popitem(last=False)[0]
        self._handling[key] = is_urgent
        if not is_urgent:
            self._last_ordinary_at = now
        if (next_due := self._next_due(now)) <= now:  # this worker is busy now, so another must see to the rest
            self._idle.call(1)
        else:
            self._idle.call_one_at(next_due)
        return key

    def _next_due(self, now: float) -> float:
        if self._urgent:
            return now
        return min(self._next_ordinary_at(now), self._backoffs.next_due(), self._delays.next_due())

    def _add_deferred(self, key: str) -> None:
        if key in self._deferred:
            self.add(key, self._deferred.pop(key))

    def _next_ordinary_at(self, now: float) -> float:
        if not self._ordinary:
            return math.inf
        if self._gives_way is None or not self._gives_way.busy():
            return now
        waits_since = next(iter(self._ordinary.values()))
        return min(self._last_ordinary_at + self._gives_way.pause, waits_since + self._gives_way.at_most)
