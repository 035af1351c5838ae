"""Writes status in the background: one object at a time, each at most every 2 s, and only when it changed."""

import math
import time
from collections.abc import Callable

import structlog
from prometheus_client import Counter

from readygate.api.base import Status
from readygate.api.values import format_time
from readygate.events.facts import ResourceFact
from readygate.kube import ApiError, Kube, Resource
from readygate.kube.client import Json
from readygate.runtime.workqueue import GivingWay, WorkQueue

log = structlog.get_logger()

STATUS_INTERVAL = 2.0
PAUSE_WHILE_BUSY = 0.2  # between statuses, while taints or releases need the API server
GIVES_WAY_FOR = 10.0  # a status that has waited this long goes however busy we are
STATUS_WRITES = Counter("readygate_status_writes", "Writes of a status.", ["resource", "result"])


def rest_after_counting(took: float) -> float:
    """Counting for statuses and metrics gets 0.5% of our time, or up to 2% where they would be over 5 s old."""
    return max(1.0, min(200 * took, 5.0), 50 * took)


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
        self._kube = kube
        self._resource = resource
        self._may_write = may_write
        self._wanted: dict[str, tuple[ResourceFact, Json]] = {}
        self._stored: dict[str, Json | None] = {}
        self._written_at: dict[str, float] = {}
        self._queue = WorkQueue(
            f"{resource.plural}-status", longest_backoff=0.0, gives_way=GivingWay(busy, PAUSE_WHILE_BUSY, GIVES_WAY_FOR)
        )

    def submit(self, owner: ResourceFact, status: Status) -> None:
        document = status.but(observed_generation=owner.generation).to_json()
        if owner.uid not in self._wanted or self._wanted[owner.uid][1] != document:
            self._wanted[owner.uid] = owner, document
            written_at = self._written_at.get(owner.uid, -math.inf)
            self._queue.add_after(owner.uid, written_at + STATUS_INTERVAL - time.monotonic())

    def keep_only(self, uids: set[str]) -> None:
        for uid in self._wanted.keys() - uids:
            del self._wanted[uid]
            self._stored.pop(uid, None)
            self._written_at.pop(uid, None)
            self._queue.discard(uid)

    async def run(self) -> None:
        await self._queue.run(self._keep_current, workers=1)

    async def _keep_current(self, uid: str) -> None:
        owner, wanted = self._wanted[uid]
        stored = await self._write(owner, wanted) if self._may_write() else None
        if uid not in self._wanted:
            return
        self._written_at[uid] = time.monotonic()
        self._stored[uid] = stored
        if stored is None or self._wanted[uid][1] is not wanted:
            self._queue.back_off(uid, at_least=STATUS_INTERVAL)

    async def _write(self, owner: ResourceFact, wanted: Json) -> Json | None:
        """Returns the status that is stored now, if that is known."""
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
        return stored
