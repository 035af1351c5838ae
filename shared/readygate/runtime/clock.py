"""Notices when the wall clock steps or differs from the API server's, and keeps what a person should be told.

After a step a service stops writing at once, drops its watermarks, and starts its shards' work again. That restarts
running `holdAfter` and `releaseAfter` timers. A pod that waits while every clock steps back expires that much later.
If the webhook's clock is slow, a pod's deadline counts from its creation. If it is fast, the pod expires on time, or
at worst after twice its timeout.
"""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime

import structlog
from prometheus_client import Counter, Gauge

from readygate.events.watermark import CLOCK_SKEW
from readygate.explain.words import brief
from readygate.kube import ApiError, Kube

log = structlog.get_logger()

SMALLEST_STEP = 1.0
TOLERATED_OFFSET = CLOCK_SKEW / 2  # two hosts that are each this far from the API server still agree with each other
LOOK_EVERY = 0.25
COMPARE_EVERY = 300.0  # and at once after a step; a clock that does not step drifts slowly
COMPARE_WHILE_OFF_EVERY = 10.0
WARNING_LASTS = 300.0

OFFSET = Gauge("readygate_clock_offset_seconds", "How far our clock is ahead of the API server's. 0 within about 2 s.")
STEPS = Counter("readygate_clock_steps", "Times that our clock has jumped by more than 1 s.")
WARNINGS = Gauge("readygate_clock_warnings", "Current warnings about a clock, which the log names.")


async def measure_offset(kube: Kube) -> float:
    """How far our clock is ahead of the API server's. 0 unless it is certainly further off than is tolerated."""
    sent_at = time.time()
    async with kube.stream("GET", "/version", {}, timeout=5) as response:
        answered_at = time.time()
        await response.read()
    if "Date" not in response.headers:
        return 0.0
    server_time = parsedate_to_datetime(response.headers["Date"]).timestamp()  # rounded down to the second
    at_least, at_most = sent_at - server_time - 1, answered_at - server_time
    if at_least > TOLERATED_OFFSET or at_most < -TOLERATED_OFFSET:
        return (at_least + at_most) / 2
    return 0.0


def describe_offset(seconds: float) -> str:
    return f"{brief(round(abs(seconds)))} {'ahead of' if seconds > 0 else 'behind'}"


class ClockWatch:
    def __init__(self) -> None:
        self.offset = 0.0  # from the API server's clock
        self.stepped_at = 0.0  # when the last step was noticed, on the clock as it is now
        self.on_step: list[Callable[[float], None]] = []
        self._wall_at_zero = time.time() - time.monotonic()
        self._steps = 0
        self._warnings: dict[str, tuple[str, float]] = {}  # by subject: the text, and when it lapses
        self._compare_now = asyncio.Event()

    def steadiness(self) -> Callable[[], bool]:
        """A test that fails from the very moment of the next step. No time from before a step means anything after."""
        steps = self._steps
        return lambda: self._steps == steps and not self._pending_step()

    def warn(self, subject: str, text: str, lasts: float = WARNING_LASTS) -> None:
        """Logged when the subject is new. `text` follows the service's name, as in "has a clock that ..."."""
        now = time.monotonic()
        if subject not in self._warnings or self._warnings[subject][1] <= now:
            log.warning(text, clock_skew=subject)
        self._warnings[subject] = text, now + lasts

    def warnings(self) -> list[str]:
        return [text for text, lapses_at in self._warnings.values() if time.monotonic() < lapses_at]

    async def run(self, kube: Kube) -> None:
        WARNINGS.set_function(lambda: len(self.warnings()))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_comparing(kube))
            while True:
                await asyncio.sleep(LOOK_EVERY)
                self.look()

    def look(self) -> None:
        """If the clock has stepped, tells the listeners, and takes the new time as steady."""
        if step := self._pending_step():
            self._take_in(step)

    def _pending_step(self) -> float:
        before, wall, after = time.monotonic(), time.time(), time.monotonic()
        step = wall - before - self._wall_at_zero
        # Being frozen between two readings is no step.
        return step if abs(step) > SMALLEST_STEP and after - before < SMALLEST_STEP / 10 else 0.0

    def _take_in(self, step: float) -> None:
        self._wall_at_zero += step
        self._steps += 1
        self.stepped_at = time.time()
        STEPS.inc()
        self._warnings.pop("step", None)  # every step is logged
        self.warn("step", f"saw its clock step {'forward' if step > 0 else 'back'} by {brief(round(abs(step)))}")
        self._compare_now.set()
        for listener in self.on_step:
            listener(step)

    async def _keep_comparing(self, kube: Kube) -> None:
        while True:
            self._compare_now.clear()
            is_steady, agrees = self.steadiness(), False
            with suppress(ApiError):  # others report that the API server is away
                offset = await measure_offset(kube)
                if is_steady():
                    self._note_offset(offset)
                    agrees = not offset
            with suppress(TimeoutError):
                async with asyncio.timeout(COMPARE_EVERY if agrees else COMPARE_WHILE_OFF_EVERY):
                    await self._compare_now.wait()

    def _note_offset(self, offset: float) -> None:
        self.offset = offset
        OFFSET.set(offset)
        if offset:
            self.warn("offset", f"has a clock that is {describe_offset(offset)} the API server's", math.inf)
        elif self._warnings.pop("offset", None):
            log.info("the clock agrees with the API server's again")
