"""Feeds the planner from the bus, and carries out what it wants, while this replica holds the shard."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from readygate.bus import Publisher, Table
from readygate.events import topics
from readygate.events.topics import Topic
from readygate.events.verdicts import Placement
from readygate.events.watermark import MAX_AGE
from readygate.kube import Kube
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.shards import Shard
from readygate.runtime.waker import Waker
from readygate_group_planner import metrics
from readygate_group_planner.chores import Chores
from readygate_group_planner.planner import Planner
from readygate_group_planner.provisioner import Provisioner
from readygate_group_planner.status_writer import GroupWriter
from readygate_group_planner.world import World

PLANNING_SLICE = 0.05  # then facts, commits and the Lease get their turn
METRICS_EVERY = 1.0

Setter = Callable[[str, Any], None]


def setters(world: World) -> dict[Topic[Any], Setter]:
    return {
        topics.NODES: world.room.set_node,
        topics.RULES: world.room.set_rule,
        topics.CLAIMS: world.volumes.set_claim,
        topics.VOLUMES: world.volumes.set_volume,
        topics.NAMESPACES: world.set_namespace,
        topics.TENANTS: world.set_tenant,
        topics.POLICIES: world.set_policy,
        topics.POD_VERDICTS: world.set_verdict,
        topics.PODS: world.set_pod,
        topics.GROUPS: world.set_group,
    }


class Shell:
    def __init__(
        self, planner: Planner, tables: Mapping[Topic[Any], Table[Any]], placements: Publisher[Placement], shard: Shard
    ) -> None:
        self._planner = planner
        self._tables = tables
        # The releaser checks verdicts itself, so groups without policies do not wait for rule-evaluator.
        self._inputs = [table for topic, table in tables.items() if topic is not topics.POD_VERDICTS]
        self._placements = placements
        self._shard = shard
        self._waker = Waker()

    async def run(self, kube: Kube, events: EventRecorder, concurrent_writes: int) -> None:
        planner, wake = self._planner, self._waker.wake
        while not (self._may_act() and self._sees_predecessor()):
            await asyncio.sleep(0.05)
        with ExitStack() as stack:
            stack.callback(metrics.show_groups, ())
            for topic, setter in setters(planner.world).items():
                stack.enter_context(self._waker.listening(self._tables[topic], _passing_to(setter)))
            async with asyncio.TaskGroup() as tasks:
                chores = Chores(kube, planner, events, self._may_act, wake)
                writer = GroupWriter(kube, planner, events, tasks, concurrent_writes, self._may_act, wake)
                tasks.create_task(self._placements.run())
                tasks.create_task(chores.run())
                tasks.create_task(chores.watch_scheduler())
                tasks.create_task(Provisioner(kube, planner, self._may_act, wake).run())
                tasks.create_task(self._show_metrics())
                await self._cycle(writer, chores)

    async def _cycle(self, writer: GroupWriter, chores: Chores) -> None:
        planner, acted_at = self._planner, 0.0
        while True:
            if not self._may_act():
                acted_at = 0.0
                await self._waker.wait(1.0)
                continue
            now = time.time()
            if now - acted_at > MAX_AGE:
                planner.working_since = now
            self._step(now)
            writer.send(now)
            chores.take_reviewed()
            acted_at = time.time()
            await asyncio.sleep(min(max(acted_at - now, 0.002), PLANNING_SLICE))  # facts come in batches this way
            if not planner.has_work:
                await self._waker.wait(min(planner.next_due(), writer.next_due(), now + 1.0) - time.time())

    def _step(self, now: float) -> None:
        planner, plans, started = self._planner, self._planner.queue.search.plans, time.perf_counter()
        pods_complete_at = self._tables[topics.PODS].complete_at
        planner.step(now, pods_complete_at, lambda: time.perf_counter() - started < PLANNING_SLICE)
        if planner.queue.search.plans > plans:
            metrics.PLANS.inc(planner.queue.search.plans - plans)
            metrics.PLANNING.observe(time.perf_counter() - started)
        while planner.outbox.placements_changed:
            key = planner.outbox.placements_changed.pop()
            if key in planner.outbox.placements:
                self._placements.put(key, planner.outbox.placements[key])
            else:
                self._placements.drop(key)
        self._placements.advance({name: at for table in self._inputs for name, at in table.times.items()})

    def _may_act(self) -> bool:
        now = time.time()
        return self._shard.held() and all(table.is_fresh(now) for table in self._inputs)

    def _sees_predecessor(self) -> bool:
        written = (self._tables[topics.PODS], self._tables[topics.GROUPS])
        return all(table.complete_at >= self._shard.inherited_at for table in written)

    async def _show_metrics(self) -> None:
        while True:
            await asyncio.sleep(METRICS_EVERY)
            metrics.show_groups(self._planner.world.groups.values())


def _passing_to(setter: Setter) -> Callable[[str, Any, Any], None]:
    return lambda key, _before, after: setter(key, after)
