"""Puts a simulation on the bus in the condition-watcher's place, with its projections and its publisher."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any, Protocol

from loadtest.synthetic.store import Change
from loadtest.synthetic.workload import TICKS_PER_SECOND
from readygate.bus import Bus, Publisher
from readygate.events import topics
from readygate.events.heartbeats import snapshot_node
from readygate.kube.resources import NODES
from readygate.services import CONDITION_WATCHER
from readygate_condition_watcher.kinds import KINDS, TENANT_STATUSES, Kind

CHANGES_PER_TURN = 500
FACT_TOPICS = [topic for topic in topics.TOPICS if topic.publisher == CONDITION_WATCHER and topic is not topics.AUDIT]

_NODES = Kind(NODES, topics.NODES, lambda raw: snapshot_node(raw, {}, time.time()))
_KINDS: tuple[Kind[Any], ...] = (*KINDS, TENANT_STATUSES, _NODES)
_KINDS_OF = {each.resource: [kind for kind in _KINDS if kind.resource is each.resource] for each in _KINDS}


class Scripted(Protocol):
    def start(self) -> Iterable[Change]: ...
    def tick(self) -> Iterable[Change]: ...


class Generator:
    def __init__(self, bus: Bus, simulation: Scripted) -> None:
        self.changes = 0
        self._simulation = simulation
        self._publishers = {topic: Publisher(bus, topic, lambda: True) for topic in FACT_TOPICS}
        self._ticks_wanted = 0
        self._played = asyncio.Event()

    async def run(self) -> None:
        """Publishes the first state, and then a watermark every tick. Each tick has its time, even if we are late."""
        async with asyncio.TaskGroup() as tasks:
            for publisher in self._publishers.values():
                tasks.create_task(publisher.run())
            await self.publish(self._simulation.start())
            due = time.time()
            while True:
                if self._ticks_wanted:
                    await self.publish(self._simulation.tick())
                    self._ticks_wanted -= 1
                else:
                    self._played.set()
                    due = time.time()
                for topic, publisher in self._publishers.items():
                    is_busy = self._ticks_wanted and topic in (topics.PODS, topics.NODES)
                    publisher.advance({topic.name: due if is_busy else due // 1})  # the watcher's come every 2 s
                due += 1 / TICKS_PER_SECOND
                await asyncio.sleep(due - time.time())

    async def play(self, seconds: float) -> None:
        self._played.clear()
        self._ticks_wanted = max(round(seconds * TICKS_PER_SECOND), 1)
        await self._played.wait()

    async def publish(self, changes: Iterable[Change]) -> None:
        for resource, key, raw in changes:
            for kind in _KINDS_OF[resource]:
                if raw is None:
                    self._publishers[kind.topic].drop(key)
                else:
                    self._publishers[kind.topic].put(key, kind.project(raw))
            self.changes += 1
            if self.changes % CHANGES_PER_TURN == 0:
                await asyncio.sleep(0)
