"""How often watches prove that they are complete. A proof costs a request, so an idle cluster gets fewer."""

import asyncio
import math
import time

BUSY_PERIOD = 2.0
BUSY_FOR = 30.0


class Pace:
    """Shared by the watches of one process."""

    def __init__(self, idle_period: float = BUSY_PERIOD) -> None:
        self.idle_period = idle_period
        self.sleepers: set[asyncio.Event] = set()  # each is set when idleness ends
        self._busy_until = -math.inf

    @property
    def is_busy(self) -> bool:
        return time.monotonic() < self._busy_until

    @property
    def period(self) -> float:
        return BUSY_PERIOD if self.is_busy else self.idle_period

    def hurry(self) -> None:
        """Says that somebody may be waiting for proofs, now and for the next `BUSY_FOR` seconds."""
        now = time.monotonic()
        if now >= self._busy_until:
            for sleeper in self.sleepers:
                sleeper.set()
        self._busy_until = now + BUSY_FOR
