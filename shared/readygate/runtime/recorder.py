"""Kubernetes Events, sent in the background so that they never delay a taint or a release."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Protocol

import structlog
from prometheus_client import Counter

from readygate.api.values import format_time
from readygate.events.digest import digest
from readygate.kube import ApiError, Kube, Resource
from readygate.kube.client import Json
from readygate.kube.resources import EVENTS
from readygate.runtime.waker import Waker
from readygate.scheduling.parse import parse_time

log = structlog.get_logger()

MAX_WAITING = 10_000
PAUSE = 0.02
PAUSE_WHILE_BUSY = 1.0
GIVES_WAY_FOR = 30.0  # an Event that has waited this long goes however busy we are

DROPPED = Counter("readygate_events_dropped", "Kubernetes Events that could not be sent.")


class Subject(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def uid(self) -> str: ...


class EventRecorder:
    """Best effort: the record that counts is the annotation written with the change."""

    def __init__(self, kube: Kube, service: str, busy: Callable[[], bool] = lambda: False) -> None:
        self._kube = kube
        self._component = f"readygate-{service}"
        self._busy = busy
        self._waiting: deque[Json] = deque(maxlen=MAX_WAITING)
        self._waker = Waker()

    def record(
        self,
        resource: Resource,
        subject: Subject,
        reason: str,
        message: str,
        warning: bool = False,
        once: object = None,
    ) -> None:
        """Events with the same subject, reason and `once` are one Event, also across restarts."""
        now, namespace = time.time(), getattr(subject, "namespace", "")
        suffix = digest(subject.uid, reason, (now, message) if once is None else once)
        if len(self._waiting) == MAX_WAITING:
            DROPPED.inc()
        self._waiting.append(
            {
                "metadata": {
                    "name": f"{subject.name[:230].rstrip('.-')}.{suffix}",
                    "namespace": namespace or "default",
                },
                "involvedObject": {
                    "apiVersion": resource.api_version,
                    "kind": resource.kind,
                    "namespace": namespace,
                    "name": subject.name,
                    "uid": subject.uid,
                },
                "type": "Warning" if warning else "Normal",
                "reason": reason,
                "message": message[:1024],
                "source": {"component": self._component},
                "firstTimestamp": format_time(now),
                "lastTimestamp": format_time(now),
                "count": 1,
            }
        )
        self._waker.wake()

    async def run(self) -> None:
        while True:
            while not self._waiting:
                await self._waker.wait()
            may_give_way = time.time() < parse_time(self._waiting[0]["firstTimestamp"]) + GIVES_WAY_FOR
            await asyncio.sleep(PAUSE_WHILE_BUSY if may_give_way and self._busy() else PAUSE)
            try:
                await self._kube.create(EVENTS, self._waiting.popleft())
            except ApiError as error:
                if not error.conflict:
                    DROPPED.inc()
                    log.debug("dropped an Event", cause=error.message)
                    await asyncio.sleep(error.retry_after)
