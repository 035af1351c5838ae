"""Waiting for a condition."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from readygate.errors import ReadygateError


async def until_passes(probe: Callable[[], Awaitable[None]], patience: float = 120.0) -> None:
    """The probe raises until all is well. Past `patience`, its error is ours."""
    give_up_at = time.monotonic() + patience
    while True:
        try:
            return await probe()
        except ReadygateError:
            if time.monotonic() > give_up_at:
                raise
        await asyncio.sleep(0.2)
