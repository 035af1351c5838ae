"""Stopping tasks for certain."""

import asyncio
from typing import Any


async def stop_tasks(*tasks: asyncio.Task[Any]) -> None:
    """Cancels them until they have ended, and discards how.

    Once is not enough: nats-py, and `asyncio.wait_for` in Python 3.11, can swallow a cancellation. If we are cancelled
    ourselves meanwhile, that waits until they have ended, so that none outlives us.
    """
    interruption = None
    while running := [task for task in tasks if task.cancel()]:
        try:
            await asyncio.wait(running, timeout=0.2)
        except asyncio.CancelledError as cancellation:
            interruption = cancellation
    for task in tasks:
        if not task.cancelled():
            task.exception()
    if interruption:
        raise interruption
