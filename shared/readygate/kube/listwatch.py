"""Follows one kind: a list, then short watches, each of which proves that nothing was missed."""

import asyncio
import time
from http import HTTPStatus
from typing import Protocol

import structlog
from prometheus_client import Counter

from readygate.backoff import backoff
from readygate.kube.client import Json, Kube
from readygate.kube.errors import NO_ANSWER, ApiError
from readygate.kube.parsing import parse_json
from readygate.kube.resources import Resource
from readygate.rate import TokenBucket

log = structlog.get_logger()

# A quiet watch and a hung one look alike, and bookmarks come once a minute. A watch that the server ends on time
# was alive and drained, so we ask for short ones.
WATCH_SECONDS = 2
ON_TIME_WITHIN = 2.0
# The server also ends a watch on time with events still queued. So a busy one proves itself by reaching a version.
BUSY_AT_EVENTS = 100
GAP_THAT_BREAKS = 3 * WATCH_SECONDS
# Waking up for an event costs more than handling it, here and in every service downstream. So past a few turns in
# quick succession, a watch lets events gather for a moment. A lone event is never kept waiting.
TURNS_PER_SECOND, TURNS_AT_ONCE = 25, 5
BEHIND_AT_BYTES = 2**16

WATCH_ERRORS = Counter("readygate_watch_errors", "Lists and watches that failed.", ["resource", "reason"])
MALFORMED_OBJECTS = Counter("readygate_malformed_objects", "Objects that could not be understood.", ["resource"])


class Observer(Protocol):
    def seen(self, key: str, raw: Json, listed: bool) -> None:
        """`listed` means that changes before this one may have been missed."""

    def gone(self, key: str) -> None: ...

    def proven(self, complete_at: float, unbroken_since: float) -> None:
        """Everything up to `complete_at` has been passed on; the API server has answered since `unbroken_since`."""


def object_key(raw: Json) -> str:
    metadata = raw["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if metadata.get("namespace") else str(metadata["name"])


class ListWatch:
    def __init__(
        self,
        kube: Kube,
        resource: Resource,
        observer: Observer,
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        gathers: bool = True,
    ) -> None:
        self.resource = resource
        self.complete_at = 0.0
        self.error: ApiError | None = None
        self._kube = kube
        self._observer = observer
        self._namespace = namespace
        self._labels = labels
        self._fields = fields
        self._turns = TokenBucket(0.0) if gathers else None
        self._keys: set[str] = set()
        self._version = ""
        self._unbroken_since = 0.0
        self._checkpoint: tuple[int, float] | None = None  # the server's version, and a time when it was not past it

    async def run(self) -> None:
        failures = 0
        while True:
            try:
                await (self._watch() if self._version else self._list())
                failures = 0
            except ApiError as error:
                failures += 1
                WATCH_ERRORS.labels(str(self.resource), error.reason).inc()
                # 410: our version is too old. "Too large": the server's storage went back, as after a restore.
                if error.status == HTTPStatus.GONE or "Too large resource version" in error.message:
                    self._version = ""
                else:
                    if self.error is None or self.error.reason != error.reason:
                        log.warning("watch failed", resource=str(self.resource), cause=error.message)
                    self.error = error
                await asyncio.sleep(max(error.retry_after, backoff(failures, longest=3.0)))

    async def _list(self) -> None:
        started, version = time.time(), ""
        listed: set[str] = set()
        async for page in self._kube.pages(self.resource, self._namespace, self._labels, self._fields):
            version = page["metadata"]["resourceVersion"]
            listed.update(self._pass_on(raw, listed=True) for raw in page["items"] or ())
        for key in self._keys - listed:
            self._observer.gone(key)
        self._keys, self._version, self._checkpoint = listed, version, None
        self._prove(started)

    async def _watch(self) -> None:
        params = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(WATCH_SECONDS),
            "labelSelector": self._labels,
            "fieldSelector": self._fields,
        }
        started, stopwatch = time.time(), time.monotonic()
        path = self.resource.path(self._namespace)
        async with self._kube.stream("GET", path, params, WATCH_SECONDS + 2 * ON_TIME_WITHIN) as response:
            unfinished, events = b"", 0
            async for chunk in response.content.iter_any():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in filter(None, lines):
                    self._handle(parse_json(line))
                events += len(lines)
                self._pass_checkpoint()
                if self._turns and len(chunk) < BEHIND_AT_BYTES:
                    await asyncio.sleep(self._turns.borrow(time.monotonic(), TURNS_PER_SECOND, TURNS_AT_ONCE))
                else:
                    await asyncio.sleep(0)  # a full buffer never blocks, and would starve the other tasks
        lateness = time.monotonic() - stopwatch - WATCH_SECONDS
        if unfinished or lateness < -0.1:
            raise ApiError(NO_ANSWER, "the watch was closed early", "ClosedEarly")
        if events >= BUSY_AT_EVENTS and self._version.isdecimal():
            self._checkpoint = self._checkpoint or await self._take_checkpoint()
            self._pass_checkpoint()
        elif lateness < ON_TIME_WITHIN:
            self._checkpoint = None
            self._prove(started + WATCH_SECONDS)

    async def _take_checkpoint(self) -> tuple[int, float]:
        """A list of one name in one namespace costs the server a single look-up, and tells its current version."""
        asked_at, path = time.time(), self.resource.path(self._namespace or "default")
        page = await self._kube.request("GET", path, params={"fieldSelector": "metadata.name=readygate-checkpoint"})
        return int(page["metadata"]["resourceVersion"]), asked_at

    def _pass_checkpoint(self) -> None:
        if self._checkpoint and int(self._version) >= self._checkpoint[0]:
            (_, reached_at), self._checkpoint = self._checkpoint, None
            self._prove(reached_at)

    def _handle(self, event: Json) -> None:
        raw = event["object"]
        match event["type"]:
            case "ADDED" | "MODIFIED":
                self._pass_on(raw, listed=False)
            case "DELETED":
                key = object_key(raw)
                self._keys.discard(key)
                self._observer.gone(key)
            case "ERROR":
                raise ApiError(raw.get("code", 500), raw.get("message", ""), raw.get("reason", ""))
        self._version = raw["metadata"]["resourceVersion"]

    def _pass_on(self, raw: Json, listed: bool) -> str:
        key = object_key(raw)
        self._keys.add(key)
        try:
            self._observer.seen(key, raw, listed)
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
            MALFORMED_OBJECTS.labels(str(self.resource)).inc()
            log.warning("skipped a malformed object", resource=str(self.resource), key=key, cause=repr(error)[:300])
            self._observer.gone(key)  # its older state must not go on counting as evidence
        return key

    def _prove(self, complete_at: float) -> None:
        if self.error is not None or complete_at - self.complete_at > GAP_THAT_BREAKS:
            self._unbroken_since = complete_at
        self.error = None
        self.complete_at = complete_at
        self._observer.proven(complete_at, self._unbroken_since)
