"""Kubernetes Events, sent in the background so that they never delay a taint or a release."""

import asyncio
import itertools
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple, Protocol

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
MAX_MESSAGE = 1024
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


class _Event(NamedTuple):
    """Most of a storm's are never sent, so the name and the document are made last."""

    resource: Resource
    namespace: str
    name: str  # the subject's, like the UID
    uid: str
    reason: str
    message: str
    warning: bool
    time: float
    suffix: str  # of its name, if that must be the same each time that it is recorded

    @property
    def sort(self) -> str:
        return f"{self.resource.kind}/{self.namespace}/{self.reason}"

    def to_json(self, component: str) -> Json:
        stamp, suffix = format_time(self.time), self.suffix or digest(self.uid, self.reason, (self.time, self.message))
        name = f"{self.name[:230].rstrip('.-')}.{suffix}"
        return {
            "metadata": {"name": name, "namespace": self.namespace or "default"},
            "involvedObject": {
                "apiVersion": self.resource.api_version,
                "kind": self.resource.kind,
                "namespace": self.namespace,
                "name": self.name,
                "uid": self.uid,
            },
            "type": "Warning" if self.warning else "Normal",
            "reason": self.reason,
            "message": self.message[:MAX_MESSAGE],
            "source": {"component": component},
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
            "count": 1,
        }


class EventRecorder:
    """Best effort: the record that counts is the annotation written with the change."""

    def __init__(self, kube: Kube, service: str, busy: Callable[[], bool] = lambda: False) -> None:
        self._kube = kube
        self._component = f"readygate-{service}"
        self._waiting: OrderedDict[str, _Event] = OrderedDict()  # by key
        self._numbers = itertools.count()
        self._routine: dict[str, dict[str, None]] = {}  # by sort: the keys of the routine ones among them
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
        suffix = "" if once is None else digest(subject.uid, reason, once)
        key = f"{subject.name}.{suffix or next(self._numbers)}"
        if key in self._waiting:
            return
        if len(self._waiting) == MAX_WAITING:
            DROPPED.inc()
            self._take(next(iter(self._waiting)))
        message = message[:MAX_MESSAGE]
        event = _Event(resource, namespace, subject.name, subject.uid, reason, message, warning, now, suffix)
        self._waiting[key] = event
        if is_routine:
            self._routine.setdefault(event.sort, {})[key] = None
        self._queue.add(key)

    async def run(self) -> None:
        await self._queue.run(self._send, workers=1)

    async def _send(self, key: str) -> None:
        pause = PAUSE
        try:
            await self._kube.create(EVENTS, self._take_with_its_storm(key).to_json(self._component))
        except ApiError as error:
            if not error.conflict:
                DROPPED.inc()
                log.debug("dropped an Event", cause=error.message)
                pause += error.retry_after
        await asyncio.sleep(pause)

    def _take_with_its_storm(self, key: str) -> _Event:
        sort, now = self._waiting[key].sort, time.monotonic()
        alike = self._routine.get(sort, {})
        self._storms.pop_due(now)
        if key not in alike or not (len(alike) >= STORM_BEGINS_AT or sort in self._storms):
            return self._take(key)
        event = self._take(key)
        if others := [self._take(each).name for each in list(alike)]:
            self._storms.set(sort, now + STORM_ENDS_AFTER)
            named = ", ".join(others[:NAMED_IN_A_STORM]) + (" and others" if len(others) > NAMED_IN_A_STORM else "")
            return event._replace(message=f"{event.message[:512]} (it also stands for {len(others)} more: {named})")
        return event

    def _take(self, key: str) -> _Event:
        event = self._waiting.pop(key)
        self._queue.discard(key)
        if (alike := self._routine.get(sort := event.sort)) is not None:
            alike.pop(key, None)
            if not alike:
                del self._routine[sort]
        return event
