"""Kubernetes Events, sent in the background so that they never delay a taint or a release."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Protocol

import structlog
from prometheus_client import Counter

from readygate.api.values import format_time
from readygate.events.digest import digest
from readygate.kube import ApiError, Kube, Resource
from readygate.kube.client import Json
from readygate.kube.resources import EVENTS
from readygate.runtime.workqueue import GivingWay, WorkQueue
from readygate.timers import Timers

log = structlog.get_logger()

MAX_WAITING = 10_000
PAUSE = 0.02
PAUSE_WHILE_BUSY = 1.0
GIVES_WAY_FOR = 30.0  # an Event that has waited this long goes however busy we are
STORM_BEGINS_AT = 50  # routine Events of one sort that wait
STORM_ENDS_AFTER = 5.0
NAMED_IN_A_STORM = 10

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
        self._waiting: OrderedDict[str, Json] = OrderedDict()  # by name
        self._routine: dict[str, dict[str, None]] = {}  # by sort: the names of the routine ones among them
        self._storms = Timers()  # by sort: when each ends
        self._queue = WorkQueue("events", gives_way=GivingWay(busy, PAUSE_WHILE_BUSY, GIVES_WAY_FOR))

    def record(
        self,
        resource: Resource,
        subject: Subject,
        reason: str,
        message: str,
        warning: bool = False,
        once: object = None,
        is_routine: bool = False,
    ) -> None:
        """Events with the same subject, reason and `once` are one Event, also across restarts.

        In a storm, one routine Event speaks for all that wait with the same kind, namespace and reason.
        """
        now, namespace = time.time(), getattr(subject, "namespace", "")
        suffix = digest(subject.uid, reason, (now, message) if once is None else once)
        name = f"{subject.name[:230].rstrip('.-')}.{suffix}"
        if name in self._waiting:
            return
        if len(self._waiting) == MAX_WAITING:
            DROPPED.inc()
            self._take(next(iter(self._waiting)))
        stamp = format_time(now)
        self._waiting[name] = {
            "metadata": {"name": name, "namespace": namespace or "default"},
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
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
            "count": 1,
        }
        if is_routine:
            self._routine.setdefault(_sort_of(self._waiting[name]), {})[name] = None
        self._queue.add(name)

    async def run(self) -> None:
        await self._queue.run(self._send, workers=1)

    async def _send(self, name: str) -> None:
        pause = PAUSE
        try:
            await self._kube.create(EVENTS, self._take_with_its_storm(name))
        except ApiError as error:
            if not error.conflict:
                DROPPED.inc()
                log.debug("dropped an Event", cause=error.message)
                pause += error.retry_after
        await asyncio.sleep(pause)

    def _take_with_its_storm(self, name: str) -> Json:
        sort, now = _sort_of(self._waiting[name]), time.monotonic()
        alike = self._routine.get(sort, {})
        self._storms.pop_due(now)
        if name not in alike or not (len(alike) >= STORM_BEGINS_AT or sort in self._storms):
            return self._take(name)
        event = self._take(name)
        if others := [self._take(each)["involvedObject"]["name"] for each in list(alike)]:
            self._storms.set(sort, now + STORM_ENDS_AFTER)
            named = ", ".join(others[:NAMED_IN_A_STORM]) + (" and others" if len(others) > NAMED_IN_A_STORM else "")
            event["message"] = f"{event['message'][:512]} (it also stands for {len(others)} more: {named})"[:1024]
        return event

    def _take(self, name: str) -> Json:
        event = self._waiting.pop(name)
        self._queue.discard(name)
        if (alike := self._routine.get(sort := _sort_of(event))) is not None:
            alike.pop(name, None)
            if not alike:
                del self._routine[sort]
        return event


def _sort_of(event: Json) -> str:
    return f"{event['involvedObject']['kind']}/{event['metadata']['namespace']}/{event['reason']}"
