"""`status --watch`: looks again and again, and outlasts an API server that goes away."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from readygate.explain import Overview
from readygate.kube import ApiError
from readygate_cli.output import console, styled

REST_FACTOR = 5  # every look lists the cluster, so on a large one it rests for this many times as long as that took


async def watch(
    look: Callable[[], Awaitable[Overview]], show: Callable[[Overview], None], redraw: bool, every: float
) -> None:
    """With `redraw` each look replaces the last. Otherwise one is printed only when it differs."""
    shown = None
    while True:
        started = time.monotonic()
        try:
            overview = await look()
        except ApiError as error:
            console(stderr=True).print(styled(f"{time.strftime('%H:%M:%S')} out of date: {error.message}", "red"))
        else:
            # Watermark ages, and the messages that quote them, differ every time.
            health = {name: replace(each, message="", watermark_age=None) for name, each in overview.health.items()}
            if redraw or shown != replace(overview, health=health):
                shown = replace(overview, health=health)
                show(overview)
        await asyncio.sleep(max(every, min(REST_FACTOR * (time.monotonic() - started), 60.0)))
