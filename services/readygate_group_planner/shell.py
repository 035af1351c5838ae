"""Feeds the planner from the bus, and carries out what it wants, while this replica holds the shard."""

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import structlog

from readygate.bus import Publisher, Table
from readygate.events import topics
from readygate.events.topics import Topic
from readygate.events.verdicts import WRITES_TIME
from readygate.events.watermark import MAX_AGE
from readygate.kube import ApiError, Kube
from readygate.kube.resources import LEASES
from readygate.rate import Surge
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.shards import Shard
from readygate.runtime.tenants import keeping_unreadable
from readygate.runtime.waker import Waker
from readygate_group_planner import metrics
from readygate_group_planner.cycle import Completeness, Patience, Planner
from readygate_group_planner.deciding.fences import Fences
from readygate_group_planner.deciding.outbox import Events
from readygate_group_planner.knowledge.inputs import input_setters
from readygate_group_planner.knowledge.world import World
from readygate_group_planner.writing.pool_writer import PoolWriter
from readygate_group_planner.writing.provisioner import Provisioner
from readygate_group_planner.writing.status_writer import GroupWriter
from readygate_group_planner.writing.upkeep import Upkeep

log = structlog.get_logger()

SHORTEST_PAUSE, LONGEST_PAUSE = 0.002, 0.05
METRICS_EVERY = 1.0
LANES_EVERY = 1.0
REST_AFTER_LANES = 20  # times as long as their reports took
LOADED_AT_ONCE = 1000
MANY_POD_CHANGES = 100  # a second

Setter = Callable[[str, Any], None]


def setters(world: World) -> dict[Topic[Any], Setter]:
    """In the order in which a new planner reads them. A group must not be reviewed before all its members are known."""
    return {
        topics.NAMESPACES: world.set_namespace,
        topics.TENANTS: world.ledger.tenancies.set_tenant,
        topics.RULES: world.room.set_rule,
        topics.NODES: world.set_node,
        topics.POOLS: world.set_pool,
        **input_setters(world.room),
        topics.POLICIES: world.set_policy,
        topics.POD_VERDICTS: world.set_verdict,
        **{topic: partial(world.set_setback, shard) for shard, topic in enumerate(topics.SETBACKS)},
        topics.OWNERS: world.set_owner,
        topics.STOP_REPORTS: world.set_stop_report,
        topics.PODS: world.set_pod,
        topics.GROUPS: world.set_group,
    }


def is_fact(topic: Topic[Any]) -> bool:
    return topic.publisher == topics.PODS.publisher


class Shell:
    def __init__(
        self,
        tables: Mapping[Topic[Any], Table[Any]],
        publisher: Callable[[Topic[Any]], Publisher[Any]],
        shard: Shard,
        gate_prefixes: tuple[str, ...],
        patience: Patience,
    ) -> None:
        fences = Fences(secrets.randbits(52), shard.acquired_at)
        self.planner = Planner(World(gate_prefixes, time.time()), patience, fences)
        self._tables = tables
        self._facts = {topic.name: table for topic, table in tables.items() if is_fact(topic)}
        self._placements, self._queues = publisher(topics.PLACEMENTS), publisher(topics.QUEUES)
        self._stops = publisher(topics.STOP_ORDERS)
        self._shard = shard
        self._waker = Waker()
        self._jobs_waker = Waker()
        self._pod_changes = Surge(MANY_POD_CHANGES, MANY_POD_CHANGES)

    def is_busy(self) -> bool:
        """Whether statuses and Events should leave the API server to the pods."""
        return self.planner.is_busy(time.time()) or self._pod_changes.is_on(time.monotonic())

    async def run(self, kube: Kube, events: EventRecorder, concurrent_writes: int) -> None:
        planner, wake = self.planner, self._waker.wake
        await self._wait_for_predecessors_writes()
        with ExitStack() as stack:
            stack.callback(metrics.show_groups, ())
            await self._load(stack)
            await self._wait_for_predecessors_writes()
            async with asyncio.TaskGroup() as tasks:
                upkeep = Upkeep(kube, planner, events, self._may_write, wake)
                writer = GroupWriter(kube, planner, events, self._may_write, wake, self.is_busy)
                provisioner = Provisioner(kube, planner, self._may_write, wake)
                pool_writer = PoolWriter(kube, planner, self._may_write)
                for work in (self._placements, self._queues, self._stops, pool_writer, upkeep, provisioner):
                    tasks.create_task(work.run())
                tasks.create_task(writer.run(concurrent_writes))
                tasks.create_task(self._run_jobs())
                tasks.create_task(self._watch_scheduler(kube))
                tasks.create_task(self._show_metrics())
                tasks.create_task(self._report_lanes())
                await self._cycle(writer, pool_writer, upkeep)

    async def _wait_for_predecessors_writes(self) -> None:
        written = [self._tables[topic] for topic in (topics.PODS, topics.GROUPS, topics.POOLS)]
        while not (self._may_write() and all(table.complete_at >= self._shard.inherited_at for table in written)):
            await asyncio.sleep(0.05)

    async def _load(self, stack: ExitStack) -> None:
        """A little at a time, so that the Lease is renewed however large the cluster is."""
        for topic, setter in setters(self.planner.world).items():
            table = self._tables[topic]
            setter = keeping_unreadable(table, setter) if topic is topics.TENANTS else setter
            stack.enter_context(self._waker.listening(table, _passing_to(setter), from_the_start=False))
            for count, key in enumerate((*table.items, *table.unreadable), start=1):
                setter(key, table.items.get(key))
                if count % LOADED_AT_ONCE == 0:
                    self.planner.take_in(time.time(), self._known())
                    await asyncio.sleep(0)
        stack.enter_context(self._waker.listening(self._tables[topics.PODS], self._note_pod, from_the_start=False))

    def _note_pod(self, *_: object) -> None:
        self._pod_changes.note(time.monotonic())

    async def _cycle(self, writer: GroupWriter, pool_writer: PoolWriter, upkeep: Upkeep) -> None:
        planner, acted_at = self.planner, 0.0
        while True:
            now = time.time()
            if not (self._shard.held() and all(self._tables[topic].is_fresh(now) for topic in topics.GRANT_INPUTS)):
                acted_at = 0.0
                await self._waker.wait(1.0)
                continue
            if now - acted_at > MAX_AGE:
                planner.groups.working_since = now
            self._step(now)
            writer.take_changed()
            pool_writer.take_changed()
            upkeep.take_reviewed()
            self._jobs_waker.wake()
            acted_at = time.time()
            # Facts come in batches this way. But a tenant gets nothing while its backlog is sorted, so that goes on.
            backlog = planner.world.backlog
            pause = 0.0 if any(map(backlog.is_sorting, backlog)) else min(acted_at - now, LONGEST_PAUSE)
            await asyncio.sleep(max(pause, SHORTEST_PAUSE))
            if not planner.has_work:
                await self._waker.wait(min(planner.next_due(), now + 1.0) - time.time())

    def _step(self, now: float) -> None:
        planner, search, started = self.planner, self.planner.attempts.search, time.perf_counter()
        for shard, topic in enumerate(topics.SETBACKS):
            if WRITES_TIME in (table := self._tables[topic]).times:
                planner.fences.note_answer(shard, table.fence, table.times[WRITES_TIME])
        plans, known = search.plans, self._known()
        planner.step(now, known)
        if search.plans > plans:
            metrics.PLANS.inc(search.plans - plans)
            metrics.PLANNING.observe(time.perf_counter() - started)
        _publish(planner.outbox.placements, self._placements)
        _publish(planner.outbox.queues, self._queues)
        _publish(planner.outbox.stops, self._stops)
        self._stops.advance(known.stop_orders)
        self._placements.advance(known.facts, planner.fences.number)
        if not self._queues.times:  # nothing waits for its watermark, which only has the stream tidied
            self._queues.advance(known.facts)

    def _known(self) -> Completeness:
        facts = {name: table.complete_at for name, table in self._facts.items()}
        return Completeness(
            facts, self._tables[topics.POD_VERDICTS].times, self._tables[topics.STOP_REPORTS].complete_at
        )

    def _may_write(self) -> bool:
        now = time.time()
        return self._shard.held() and all(table.is_fresh(now) for table in self._facts.values())

    async def _run_jobs(self) -> None:
        """One at a time, and for at most half of the time."""
        while True:
            if (started := self.planner.attempts.jobs.start_next()) is None:
                await self._jobs_waker.wait()
                continue
            (job, run), began = started, time.monotonic()
            try:
                await asyncio.to_thread(run)
            finally:
                job.budget.is_abandoned = True  # if we were cancelled, the thread is still at it
            self.planner.job_ended(job)
            self._waker.wake()
            await asyncio.sleep(time.monotonic() - began)

    async def _watch_scheduler(self, kube: Kube) -> None:
        """It is alive if its Lease is being renewed. One that elects no leader has none, and the pods must tell."""
        last_renewal = None
        while True:
            await asyncio.sleep(1.0)
            if not self.planner.outbox.awaiting_scheduler:
                last_renewal = None
                continue
            try:
                lease = await kube.find(LEASES, "kube-scheduler", "kube-system")
            except ApiError as error:
                log.warning("cannot tell whether the scheduler is alive", cause=error.message)
                continue
            renewal = lease and lease["spec"].get("renewTime")
            if lease is None or last_renewal not in (None, renewal):
                self.planner.groups.scheduler_seen(time.time())
                self._waker.wake()
            last_renewal = renewal

    async def _report_lanes(self) -> None:
        while True:
            began, spent = time.perf_counter(), 0.0
            for _ in self.planner.lanes.refresh(time.time()) if self._may_write() else ():
                spent += time.perf_counter() - began
                await asyncio.sleep(0)
                began = time.perf_counter()
            spent += time.perf_counter() - began
            _publish(self.planner.outbox.queues, self._queues)
            await asyncio.sleep(max(LANES_EVERY, REST_AFTER_LANES * spent))

    async def _show_metrics(self) -> None:
        while True:
            await asyncio.sleep(METRICS_EVERY)
            metrics.show_groups(self.planner.world.groups.values())


def _passing_to(setter: Setter) -> Callable[[str, Any, Any], None]:
    return lambda key, _before, after: setter(key, after)


def _publish(events: Events[Any], publisher: Publisher[Any]) -> None:
    for key, event in events.take_changes():
        if event:
            publisher.put(key, event)
        else:
            publisher.drop(key)
