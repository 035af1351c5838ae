"""Waiting for the cluster to catch up."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from readygate.errors import ReadygateError

POLL_SECONDS = 0.25


async def wait_until_none(lacking: Callable[[], Awaitable[list[str]]], timeout: float, advice: str) -> None:
    """`lacking` names what is still waited for."""
    give_up_at = time.monotonic() + timeout
    while names := await lacking():
        if time.monotonic() >= give_up_at:
            raise ReadygateError(f"waited {timeout:g} s for {', '.join(names)}. {advice}")
        await asyncio.sleep(POLL_SECONDS)
