"""The webhook's view of the cluster, straight from the API server."""

import asyncio
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from readygate.events.watermark import is_fresh
from readygate.kube import ApiError, Kube, ListWatch, Resource
from readygate.kube.client import Json
from readygate.rate import TokenBucket

E = TypeVar("E")

DIRECT_READS_PER_SECOND = 3
DIRECT_READS_AT_ONCE = 10
DIRECT_READ_TIMEOUT = 1.0


class Mirror(Generic[E]):
    """A watch runs a moment behind, and a pod made right after its policy could slip through that moment. So while
    requests are few, each reads the API server itself. In a flood the watch answers."""

    def __init__(self, kube: Kube, resource: Resource, project: Callable[[Json], E]) -> None:
        self.watch = ListWatch(kube, resource, self)
        self._kube = kube
        self._project = project
        self._items: dict[str, tuple[str, E]] = {}  # by name: the version, and the fact
        self._budget = TokenBucket(0.0)

    def seen(self, key: str, raw: Json, listed: bool) -> None:
        self._items[key] = raw["metadata"]["resourceVersion"], self._project(raw)

    def gone(self, key: str) -> None:
        self._items.pop(key, None)

    def proven(self, complete_at: float, unbroken_since: float) -> None:
        """The watch itself remembers it."""

    def age(self) -> float:
        return time.time() - self.watch.complete_at

    def problem(self) -> str:
        if is_fresh(self.watch.complete_at, time.time()):
            return ""
        return f"its watch of {self.watch.resource} is not proven" + (
            f": {self.watch.error}" if self.watch.error else ""
        )

    async def all(self) -> list[E]:
        if self._may_read():
            try:
                async with asyncio.timeout(DIRECT_READ_TIMEOUT):
                    return [self._known(raw) for raw in await self._kube.list(self.watch.resource)]
            except (ApiError, TimeoutError):
                pass
        return [fact for _, fact in self._items.values()]

    async def get(self, name: str) -> E:
        if name not in self._items:
            return self._project(await self._kube.get(self.watch.resource, name))
        fact = self._items[name][1]
        if self._may_read():
            try:
                async with asyncio.timeout(DIRECT_READ_TIMEOUT):
                    return self._known(await self._kube.get(self.watch.resource, name))
            except (ApiError, TimeoutError):
                pass
        return fact

    def _may_read(self) -> bool:
        self._budget.refill(time.monotonic(), DIRECT_READS_PER_SECOND, DIRECT_READS_AT_ONCE)
        if allowed := self._budget.tokens >= 1:
            self._budget.tokens -= 1
        return allowed

    def _known(self, raw: Json) -> E:
        version, fact = self._items.get(raw["metadata"]["name"], ("", None))
        return fact if fact is not None and version == raw["metadata"]["resourceVersion"] else self._project(raw)
