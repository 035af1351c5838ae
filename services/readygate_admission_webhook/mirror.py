"""The webhook's view of the cluster, straight from the API server."""

import asyncio
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from readygate.events.watermark import MAX_AGE, is_fresh
from readygate.kube import ApiError, Kube, ListWatch, Resource
from readygate.kube.client import Json
from readygate.kube.errors import NO_ANSWER
from readygate.rate import Surge

E = TypeVar("E")

DIRECT_READS_PER_SECOND = 3
DIRECT_READS_AT_ONCE = 10
DIRECT_READ_TIMEOUT = 1.0
IDLE_PERIOD = 60.0
WAIT_FOR_PROOF = 6.0  # the API server waits 10 s for our answer about a pod


class Mirror(Generic[E]):
    """A watch runs a moment behind, and a pod made right after its policy could slip through that moment. So while
    requests are few, each reads the API server itself. In a flood the watch answers.

    Nothing needs a proof while no request comes, so the watch then gives few. A request waits for a fresh one.
    """

    def __init__(self, kube: Kube, resource: Resource, project: Callable[[Json], E]) -> None:
        self.watch = ListWatch(kube, resource, self, is_monotonic=True)  # a step must not make an old proof young
        self._kube = kube
        self._proven = asyncio.Event()
        self._project = project
        self._items: dict[str, tuple[str, E]] = {}  # by name: the version, and the fact
        self._flood = Surge(DIRECT_READS_PER_SECOND, DIRECT_READS_AT_ONCE)

    def seen(self, key: str, raw: Json, listed: bool) -> None:
        self._items[key] = raw["metadata"]["resourceVersion"], self._project(raw)

    def gone(self, key: str) -> None:
        self._items.pop(key, None)

    def proven(self, complete_at: float, unbroken_since: float) -> None:
        self._proven.set()

    def age(self) -> float:
        """For how long a proof has been due."""
        since = self.watch.unproven_since
        return 0.0 if since is None else time.monotonic() - since

    def problem(self) -> str:
        """Why a fresh proof is not to be expected, if there is none."""
        is_failing = self.age() > MAX_AGE or (self.age() > 0 and self.watch.error is not None)
        return self._unproven() if is_failing and not self._is_fresh() else ""

    async def all(self) -> list[E]:
        self._kube.pace.hurry()
        if not self._is_fresh():
            await self._wait_for_proof()
        elif self._may_read():
            try:
                async with asyncio.timeout(DIRECT_READ_TIMEOUT):
                    return [self._known(raw) for raw in await self._kube.list(self.watch.resource)]
            except (ApiError, TimeoutError):
                pass
        return [fact for _, fact in self._items.values()]

    async def get(self, name: str) -> E:
        self._kube.pace.hurry()
        if name not in self._items or not self._is_fresh():
            return self._project(await self._kube.get(self.watch.resource, name))
        fact = self._items[name][1]
        if self._may_read():
            try:
                async with asyncio.timeout(DIRECT_READ_TIMEOUT):
                    return self._known(await self._kube.get(self.watch.resource, name))
            except (ApiError, TimeoutError):
                pass
        return fact

    def _is_fresh(self) -> bool:
        return self.watch.complete_at > 0 and is_fresh(self.watch.complete_at, time.monotonic())

    def _unproven(self) -> str:
        cause = f": {self.watch.error}" if self.watch.error else ""
        return f"its watch of {self.watch.resource} is not proven{cause}"

    async def _wait_for_proof(self) -> None:
        try:
            async with asyncio.timeout(WAIT_FOR_PROOF):
                while not self._is_fresh():
                    self._proven.clear()
                    await self._proven.wait()
        except TimeoutError:
            raise ApiError(NO_ANSWER, self._unproven()) from None

    def _may_read(self) -> bool:
        self._flood.note(now := time.monotonic())
        return not self._flood.is_on(now)

    def _known(self, raw: Json) -> E:
        version, fact = self._items.get(raw["metadata"]["name"], ("", None))
        return fact if fact is not None and version == raw["metadata"]["resourceVersion"] else self._project(raw)
