"""Workers that have nothing to do. Only as many wake as there is work for, and one timer serves them all."""

import asyncio
import math
import time


class IdleWorkers:
    """A call that finds nobody asleep is lost, so a worker must look for work before each `wait`."""

    def __init__(self) -> None:
        self._asleep: list[asyncio.Future[None]] = []
        self._on_their_way = 0
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf

    def call(self, count: int) -> None:
        """Wakes workers until that many are on their way."""
        while self._asleep and self._on_their_way < count:
            if not (alarm := self._asleep.pop()).cancelled():
                alarm.set_result(None)
                self._on_their_way += 1

    def call_one_at(self, when: float) -> None:
        """On the monotonic clock. An earlier time stays, and the worker that it wakes names the next."""
        if self._asleep and when < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(max(when - time.monotonic(), 0.001), self._ring)
            self._timer_at = when

    async def wait(self, until: float) -> None:
        alarm = asyncio.get_running_loop().create_future()
        self._asleep.append(alarm)
        self.call_one_at(until)
        try:
            await alarm
        except asyncio.CancelledError:
            if alarm in self._asleep:
                self._asleep.remove(alarm)
            elif not alarm.cancelled():
                self.call(self._on_their_way + 1)  # another goes in its place
            raise
        finally:
            if not alarm.cancelled():
                self._on_their_way -= 1

    def _ring(self) -> None:
        self._timer, self._timer_at = None, math.inf
        self.call(1)
