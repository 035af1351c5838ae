"""Watches the API server directly, and writes down what it shows."""

import asyncio
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from drills import objects
from drills.history import History, Sighting
from readygate.kube import Kube, ListWatch, resources
from readygate.kube.client import Json
from readygate.runtime.shards import SERVICE_LABEL, SHARD_LABEL
from readygate_cli.sandbox.manifests import SYSTEM_NAMESPACE

S = TypeVar("S")

POLL_SECONDS = 0.05


class Log(Generic[S]):
    """The sightings of one kind."""

    def __init__(self, kube: Kube, resource: resources.Resource, read: Callable[[Json], S], **scope: str) -> None:
        self.sightings: list[Sighting[S]] = []
        self.now: dict[str, S] = {}
        self.watch = ListWatch(kube, resource, self, gathers=False, is_monotonic=False, pace=None, **scope)
        self._read = read
        self._versions: dict[str, str] = {}

    def seen(self, key: str, raw: Json, listed: bool) -> None:
        version, state = raw["metadata"]["resourceVersion"], self._read(raw)
        # A list that shows a new version of the same state may hide a change there and back.
        if state != self.now.get(key) or (listed and version != self._versions[key]):
            self._note(key, state, listed)
        self.now[key], self._versions[key] = state, version

    def gone(self, key: str) -> None:
        if self.now.pop(key, None) is not None:
            del self._versions[key]
            self._note(key, None, listed=False)

    def proven(self, complete_at: float, unbroken_since: float) -> None:
        """The watch itself remembers it."""

    def _note(self, key: str, state: S | None, listed: bool) -> None:
        now = time.time()
        is_late = listed or self.watch.error is not None
        self.sightings.append(Sighting(key, state, now, (self.watch.complete_at or now) if is_late else now))


class Observer:
    def __init__(self, kube: Kube) -> None:
        self.nodes = Log(kube, resources.NODES, objects.read_node)
        self.signals = Log(kube, resources.SIGNALS, objects.read_signal)
        self.pods = Log(kube, resources.PODS, objects.read_pod, labels=f"!{objects.OWNED}")
        self.leases = Log(kube, resources.LEASES, _read_lease, namespace=SYSTEM_NAMESPACE, labels=SHARD_LABEL)
        self.history = History(self.nodes.sightings, self.signals.sightings, self.pods.sightings, objects.ALL_LIMITS)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for log in (self.nodes, self.signals, self.pods, self.leases):
                tasks.create_task(log.watch.run())

    def holders(self, service: str) -> dict[str, str]:
        """By shard. A holder is a replica's identity, `_`, and a token that is new in each of its lives."""
        return {shard: holder for owner, shard, holder in self.leases.now.values() if owner == service}


def _read_lease(raw: Json) -> tuple[str, str, str]:
    labels = raw["metadata"]["labels"]
    return labels[SERVICE_LABEL], labels[SHARD_LABEL], raw["spec"].get("holderIdentity", "")


async def until(condition: Callable[[], object], at_most: float = float("inf")) -> bool:
    deadline = time.monotonic() + at_most
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(POLL_SECONDS)
    return True
