"""Writes status in the background: one object at a time, each at most every 2 s, and only when it changed."""

import asyncio
import time
from collections.abc import Callable

import structlog
from prometheus_client import Counter

from readygate.api.base import Status
from readygate.api.values import format_time
from readygate.events.facts import ResourceFact
from readygate.kube import ApiError, Kube, Resource
from readygate.kube.client import Json
from readygate.runtime.waker import Waker
from readygate.timers import Timers

log = structlog.get_logger()

STATUS_INTERVAL = 2.0
PAUSE_WHILE_BUSY = 0.2  # between statuses, while taints or releases need the API server
GIVES_WAY_FOR = 10.0  # a status that has waited this long goes however busy we are
STATUS_WRITES = Counter("readygate_status_writes", "Writes of a status.", ["resource", "result"])


def with_transition_times(status: Json, stored: Json, now: float) -> Json:
    """A condition keeps its lastTransitionTime for as long as it keeps its status."""
    before = {(each["type"], each["status"]): each.get("lastTransitionTime") for each in stored.get("conditions", ())}
    conditions = [
        each
        | {
            "observedGeneration": status["observedGeneration"],
            "lastTransitionTime": before.get((each["type"], each["status"])) or format_time(now),
        }
        for each in status["conditions"]
    ]
    return status | {"conditions": conditions}


class StatusWriter:
    def __init__(
        self,
        kube: Kube,
        resource: Resource,
        may_write: Callable[[], bool],
        remembered: str = "",
        busy: Callable[[], bool] = lambda: False,
    ) -> None:
        """`remembered` is a field that keeps its stored value while we have none, as after a restart."""
        self._remembered = remembered
        self._busy = busy
        self._kube = kube
        self._resource = resource
        self._may_write = may_write
        self._wanted: dict[str, tuple[ResourceFact, Json]] = {}
        self._stored: dict[str, Json] = {}
        self._written_at: dict[str, float] = {}
        self._due = Timers()
        self._waker = Waker()

    def submit(self, owner: ResourceFact, status: Status) -> None:
        document = status.but(observed_generation=owner.generation).to_json()
        if owner.uid not in self._wanted or self._wanted[owner.uid][1] != document:
            self._wanted[owner.uid] = owner, document
            self._schedule(owner.uid)

    def keep_only(self, uids: set[str]) -> None:
        for uid in self._wanted.keys() - uids:
            del self._wanted[uid]
            self._stored.pop(uid, None)
            self._written_at.pop(uid, None)
            self._due.clear(uid)

    async def run(self) -> None:
        while True:
            began = time.monotonic()
            for uid in self._due.pop_due(began):
                if self._busy() and time.monotonic() < began + GIVES_WAY_FOR:
                    await asyncio.sleep(PAUSE_WHILE_BUSY)
                if uid in self._wanted and self._may_write():
                    await self._write(*self._wanted[uid])
            await self._waker.wait(self._due.next_due() - time.monotonic())

    def _schedule(self, uid: str) -> None:
        self._due.set(uid, self._written_at.get(uid, -STATUS_INTERVAL) + STATUS_INTERVAL)
        self._waker.wake()

    async def _write(self, owner: ResourceFact, wanted: Json) -> None:
        resource, stored, result = self._resource, self._stored.get(owner.uid), "written"
        try:
            if stored is None:
                stored = (await self._kube.get(resource, owner.name, owner.namespace)).get("status") or {}
            status = with_transition_times(wanted, stored, time.time())
            if self._remembered in stored:
                status.setdefault(self._remembered, stored[self._remembered])
            if status == stored:
                result = "unchanged"
            else:
                operations = [
                    {"op": "test", "path": "/metadata/uid", "value": owner.uid},
                    {"op": "add", "path": "/status", "value": status},
                ]
                await self._kube.patch(resource, owner.name, operations, owner.namespace, "status", "json")
            stored = status
        except ApiError as error:
            stored, result = None, "failed"
            if not error.not_found:
                log.warning("cannot write a status", resource=str(resource), key=owner.key, cause=error.message)
        STATUS_WRITES.labels(str(resource), result).inc()
        if owner.uid in self._wanted:
            self._written_at[owner.uid] = time.monotonic()
            self._due.clear(owner.uid)  # it may have been set meanwhile, from the write before this one
            if stored is None:
                self._stored.pop(owner.uid, None)
            else:
                self._stored[owner.uid] = stored
            if stored is None or self._wanted[owner.uid][1] != wanted:
                self._schedule(owner.uid)
