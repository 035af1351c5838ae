"""Follows one kind with a list and a long watch, and proves every few seconds that nothing was missed.

A watch cannot prove that itself. It is just as quiet when its connection is dead, when the API server's cache lags,
and when etcd was restored from a copy. So each proof begins with a consistent read, and succeeds in one of three ways:

- The watch passes the revision that etcd was at.
- A second, short watch gets a bookmark at that revision, with no change before it.
- The versions of all objects are the same in etcd as here. That takes one request, so small kinds do it while they
  are quiet. So does a large one on an etcd older than 3.4.31 or 3.5.13, which gives it no such bookmark.

After any break in a watch, the last change before the break must still be in etcd's history. A watch that differs from
etcd, or finds that the revision went back, lists again.
"""

import asyncio
import math
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import structlog
from prometheus_client import Counter

from readygate.backoff import backoff
from readygate.events.watermark import MAX_AGE
from readygate.kube.client import Json, Kube
from readygate.kube.errors import NO_ANSWER, ApiError
from readygate.kube.pace import Pace
from readygate.kube.parsing import parse_json
from readygate.kube.resources import Resource
from readygate.kube.versions import (
    WatchedChange,
    WatchScope,
    answered_in_time,
    is_unknown_version,
    revision_of,
    version_of,
)
from readygate.kube.versions import object_key as object_key
from readygate.rate import TokenBucket
from readygate.tasks import stop_tasks

log = structlog.get_logger()

WATCH_SECONDS = 1800  # the proofs find a dead watch, so it need not be renewed often
SHORTEST_WATCH = 5.0  # one that is closed sooner has failed; later, a load balancer may just have had enough of it
SMALL_KIND = 100  # objects
TINY_KIND = 10  # reading them all costs the API server little more than asking for the revision does
QUIET_AFTER = 0.3  # a large kind with no event for this long will not pass a revision by itself
PROOF_GRID = 0.25  # proofs that fall due at about the same time go together, and wake each service once
STUCK_AFTER = 1.5  # a watch that is known to have missed something gets this long for each next event
ASK_ABOUT_BOOKMARKS_EVERY = 60.0
MAX_DOUBTS = 4
GAP_THAT_BREAKS = MAX_AGE
# Waking up for an event costs more than handling it, here and in every service downstream. So past a few turns in
# quick succession, a watch lets events gather for a moment. A lone event is never kept waiting.
TURNS_PER_SECOND, TURNS_AT_ONCE = 25, 5
FLOOD_AT_EVENTS, TURNS_FOR_A_FLOOD = 6, 3  # a turn with that many events counts as several, so more gather
BEHIND_AT_BYTES = 2**16

WATCH_ERRORS = Counter("readygate_watch_errors", "Lists and watches that failed.", ["resource", "reason"])
MALFORMED_OBJECTS = Counter("readygate_malformed_objects", "Objects that could not be understood.", ["resource"])


def report_malformed(resource: Resource, key: str, error: Exception) -> None:
    MALFORMED_OBJECTS.labels(str(resource)).inc()
    log.warning("skipped a malformed object", resource=str(resource), key=key, cause=repr(error)[:300])


class Observer(Protocol):
    def seen(self, key: str, raw: Json, listed: bool) -> None:
        """`listed` means that changes before this one may have been missed."""

    def gone(self, key: str) -> None: ...

    def proven(self, complete_at: float, unbroken_since: float) -> None:
        """Everything up to `complete_at` has been passed on; the API server has answered since `unbroken_since`."""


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
        is_monotonic: bool = False,
        pace: Pace | None = None,
    ) -> None:
        """Its times are the wall clock's, which other hosts can read, unless `is_monotonic`."""
        self._pace = pace or kube.pace
        self._now = time.monotonic if is_monotonic else time.time
        self.resource = resource
        self.complete_at = 0.0
        self.unproven_since: float | None = 0.0  # when the proof that is still wanting fell due
        self._scope = WatchScope(kube, resource, namespace, labels, fields, self._now)
        self._observer = observer
        self._turns = TokenBucket(0.0) if gathers else None
        self._versions: dict[str, str] = {}  # of the objects that were passed on
        self._version = ""  # of the last list or change; never a bookmark's, which `_doubts` could not vouch for
        self._needs_list = True
        self._last_change: WatchedChange | None = None
        # The last change before each break in the watch: etcd may have been restored meanwhile. None: there was none.
        self._doubts: set[WatchedChange | None] = set()
        self._went_back = False
        self._has_bookmarks = False
        self._asked_about_bookmarks_at = -math.inf
        self._watching: asyncio.Task[None] | None = None
        self._is_open = False
        self._moved = asyncio.Event()
        self._wake = asyncio.Event()
        self._moved_at = -math.inf
        self._rest_until = 0.0
        self._watch_error: ApiError | None = None
        self._proof_error: ApiError | None = None
        self._unbroken_since: float | None = None

    @property
    def error(self) -> ApiError | None:
        return self._proof_error or self._watch_error

    async def run(self) -> None:
        sleepers, failures = self._pace.sleepers, 0
        sleepers.add(self._wake)
        try:
            while True:
                self._wake.clear()
                started = time.monotonic()
                if self.unproven_since is None:
                    self.unproven_since = self._now()
                try:
                    if not self._needs_list:
                        await self._check()
                    if self._needs_list:
                        await self._list()
                except ApiError as error:
                    failures += 1
                    self._proof_error = self._note(error, self._proof_error)
                    await asyncio.sleep(max(error.retry_after, backoff(failures, longest=3.0)))
                else:
                    failures = 0
                    await self._rest(started)
                if self._watching and self._watching.done():
                    self._watching.result()  # a fault of the observer's is ours too
        finally:
            sleepers.discard(self._wake)
            await self._stop_watching()

    async def _rest(self, started: float) -> None:
        """Until the next proof is due. One that is slow to make starts up to a second sooner."""
        age = max(self._now() - self.complete_at, 0.0)
        period_began = time.monotonic() - age - min(age, 1.0)
        due = round((period_began + self._pace.period) / PROOF_GRID) * PROOF_GRID
        with suppress(TimeoutError):
            async with asyncio.timeout(due - time.monotonic()):
                await self._wake.wait()
        await asyncio.sleep(max(self._rest_until, started + QUIET_AFTER) - time.monotonic())

    # Following

    async def _list(self) -> None:
        await self._stop_watching()
        scope, started, version = self._scope, self._now(), ""
        listed: set[str] = set()
        async for page in scope.kube.pages(self.resource, scope.namespace, scope.labels, scope.fields):
            version = version_of(page)
            listed.update(self._pass_on(raw, listed=True) for raw in page["items"] or ())
        for key in self._versions.keys() - listed:
            self._forget(key)
        if revision_of(version) < revision_of(self._version):
            log.warning("etcd went back", resource=str(self.resource), was=self._version, now=version)
            self._went_back = True
        self._version, self._needs_list, self._last_change, self._doubts = version, False, None, set()
        self._start_watching(resumed=False)
        self._prove(started)

    def _start_watching(self, resumed: bool) -> None:
        self._watching = asyncio.create_task(self._keep_watching(resumed))
        self._watching.add_done_callback(self._watching_ended)

    def _watching_ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self._wake.set()

    async def _stop_watching(self) -> None:
        if self._watching:
            watching, self._watching = self._watching, None
            await stop_tasks(watching)

    async def _keep_watching(self, resumed: bool) -> None:
        """Ends when only a list can help."""
        failures = 0
        while True:
            version = self._version
            try:
                await self._require_sound_cache()
                await self._watch(resumed)
                failures = 0
            except ApiError as error:
                failures = failures + 1 if self._version == version else 1
                if is_unknown_version(error):
                    WATCH_ERRORS.labels(str(self.resource), error.reason).inc()
                    await asyncio.sleep(backoff(failures))
                    self._needs_list = True
                    return
                self._watch_error = self._note(error, self._watch_error)
                await asyncio.sleep(max(error.retry_after, backoff(failures, longest=3.0)))
            resumed = True

    async def _require_sound_cache(self) -> None:
        """An API server that outlived a restore of etcd would replay the changes that the restore has undone."""
        if self._went_back and await self._scope.cached_revision() > await self._scope.stored_revision():
            raise ApiError(NO_ANSWER, "the API server's cache is ahead of etcd: restart the API server", "CacheAhead")
        self._went_back = False

    async def _watch(self, resumed: bool) -> None:
        scope, seconds = self._scope, round(WATCH_SECONDS * random.uniform(0.8, 1.0))
        params, started = scope.watch_params(self._version, seconds), time.monotonic()
        unfinished, gathered = b"", 0
        try:
            async with (
                answered_in_time() as opening,
                scope.kube.stream("GET", scope.path, params, seconds + MAX_AGE) as response,
            ):
                opening.reschedule(None)
                self._opened(resumed)
                async for chunk in response.content.iter_any():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    for line in filter(None, lines):
                        self._handle(parse_json(line))
                    self._moved.set()
                    self._moved_at = time.monotonic()
                    gathered += len(lines)
                    if self._turns and len(chunk) < BEHIND_AT_BYTES:
                        turns, gathered = TURNS_FOR_A_FLOOD if gathered >= FLOOD_AT_EVENTS else 1, 0
                        wait = self._turns.borrow(time.monotonic(), TURNS_PER_SECOND, TURNS_AT_ONCE, turns)
                        await asyncio.sleep(wait)
                    else:
                        await asyncio.sleep(0)  # a full buffer never blocks, and would starve the other tasks
        finally:
            self._is_open = False
        if unfinished or time.monotonic() - started < SHORTEST_WATCH:
            raise ApiError(NO_ANSWER, "the watch was closed early", "ClosedEarly")

    def _opened(self, resumed: bool) -> None:
        self._is_open, self._watch_error = True, None
        if resumed:
            self._doubts.add(self._last_change if len(self._doubts) < MAX_DOUBTS else None)
        if resumed or self.unproven_since is not None:
            self._wake.set()

    def _handle(self, event: Json) -> None:
        raw, is_deletion = event["object"], event["type"] == "DELETED"
        if event["type"] == "ERROR":
            raise ApiError(raw.get("code", 500), raw.get("message", ""), raw.get("reason", ""))
        if event["type"] == "BOOKMARK":
            return
        key = self._forget(object_key(raw)) if is_deletion else self._pass_on(raw, listed=False)
        self._version = version_of(raw)
        self._last_change = WatchedChange(key, self._version, is_deletion)

    def _pass_on(self, raw: Json, listed: bool) -> str:
        key = object_key(raw)
        self._versions[key] = version_of(raw)
        try:
            self._observer.seen(key, raw, listed)
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
            report_malformed(self.resource, key, error)
            self._observer.gone(key)  # its older state must not go on counting as evidence
        return key

    def _forget(self, key: str) -> str:
        if self._versions.pop(key, None) is not None:
            self._observer.gone(key)
        return key

    # Proving

    async def _check(self) -> None:
        """Ends in a proof, in the need for a list, or in neither if the watch is broken."""
        is_small = len(self._versions) <= SMALL_KIND
        if not is_small and not self._is_open:
            return None
        started = self._now()
        doubts, self._doubts = self._doubts, set()
        try:
            if not is_small and await self._are_groundless(doubts):
                doubts = set()
                if await self._reach_stored_revision():
                    return self._prove(started)
                if self._needs_list or self._doubts or not self._is_open:
                    return None
            if is_small and not doubts and await self._passes_stored_revision():
                return self._prove(started)
            compared_at = self._now()
            if await self._equals_stored(is_in_doubt=bool(doubts)):
                self._prove(compared_at)
            else:
                WATCH_ERRORS.labels(str(self.resource), "Differs").inc()
                log.warning("a watch differs from etcd, so it lists again", resource=str(self.resource))
                self._needs_list = True
            if not is_small:  # never keep the API server listing for more than half of the time
                self._rest_until = time.monotonic() + (self._now() - compared_at) - (compared_at - started)
        except ApiError:
            self._doubts |= doubts
            raise

    async def _are_groundless(self, doubts: set[WatchedChange | None]) -> bool:
        for change in doubts:
            if change is None or not await self._scope.remembers(change):
                return False
        return True

    async def _passes_stored_revision(self) -> bool:
        """The proof of a small kind while it changes all the time, which is when the API server has least to spare."""
        if len(self._versions) <= TINY_KIND or time.monotonic() - self._moved_at > QUIET_AFTER:
            return False
        before, stored = self._revision, await self._scope.stored_revision()
        if not 0 < before <= stored or not await self._moves_until(lambda: self._revision >= stored, QUIET_AFTER):
            return False
        return self._is_open and not self._doubts

    async def _reach_stored_revision(self) -> bool:
        """The proof of a large kind. False if the watch is broken, or the server cannot tell that it is complete."""
        before, asking = self._revision, asyncio.create_task(self._scope.stored_revision())
        try:
            # A slow answer is not waited for, or the short watch would add its own delay to it.
            await asyncio.wait([asking], timeout=QUIET_AFTER)
            is_early = not asking.done()
            quiet_until = await self._quiet_until() if is_early and self._revision == before else 0
            stored = await asking
        finally:
            await stop_tasks(asking)
        if stored < before:
            self._needs_list = True
        if not stored or self._needs_list:
            return False
        while quiet_until < stored and not await self._moves_until(lambda: self._revision >= stored, QUIET_AFTER):
            await self._ask_about_bookmarks(stored)
            revision = self._revision
            quiet_until = await self._quiet_until()
            if quiet_until < stored and self._revision == revision:
                self._has_bookmarks = False
                return False
        return self._is_open and not self._doubts

    async def _ask_about_bookmarks(self, stored: int) -> None:
        """With an old etcd, the watch cache of a quiet kind stays at its last change, and so do its bookmarks."""
        if not self._has_bookmarks and time.monotonic() - self._asked_about_bookmarks_at > ASK_ABOUT_BOOKMARKS_EVERY:
            self._has_bookmarks = await self._scope.cached_revision() >= stored
            self._asked_about_bookmarks_at = time.monotonic()

    async def _quiet_until(self) -> int:
        """A revision up to which we have all changes, or 0. Replaces the long watch if that has missed one."""
        if not self._has_bookmarks:
            return 0
        version = self._version
        revision = await self._scope.quiet_until(version)
        if revision is None and not await self._moves_until(lambda: self._version != version, STUCK_AFTER):
            await self._stop_watching()
            self._start_watching(resumed=True)
            raise ApiError(NO_ANSWER, "the watch missed a change, so it was opened again", "Stuck")
        return revision or 0

    async def _equals_stored(self, is_in_doubt: bool) -> bool:
        before = self._revision
        versions, stored = await self._scope.stored_versions()
        if stored < before:
            return False
        await self._moves_until(lambda: self._revision > stored or self._versions == versions, STUCK_AFTER)
        return self._versions == versions or (self._revision > stored > 0 and not is_in_doubt and not self._doubts)

    async def _moves_until(self, is_reached: Callable[[], bool], patience: float) -> bool:
        """Waits for as long as events keep coming."""
        while not is_reached():
            self._moved.clear()
            try:
                async with asyncio.timeout(patience):
                    await self._moved.wait()
            except TimeoutError:
                return is_reached()
        return True

    @property
    def _revision(self) -> int:
        return revision_of(self._version)

    def _prove(self, complete_at: float) -> None:
        if self._unbroken_since is None or not 0 <= complete_at - self.complete_at <= GAP_THAT_BREAKS:
            self._unbroken_since = complete_at
        self._unbroken_since, self._scope.stalled_until = max(self._unbroken_since, self._scope.stalled_until), 0.0
        self.complete_at, self.unproven_since, self._proof_error = complete_at, None, None
        self._observer.proven(complete_at, self._unbroken_since)

    def _note(self, error: ApiError, earlier: ApiError | None) -> ApiError:
        WATCH_ERRORS.labels(str(self.resource), error.reason).inc()
        if earlier is None or earlier.reason != error.reason:
            log.warning("watch failed", resource=str(self.resource), cause=error.message)
        self._unbroken_since = None
        return error
