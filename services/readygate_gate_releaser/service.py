"""Shards by tenant. Every replica follows all pods, so a successor only waits for facts from after it took over."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from readygate.bus import Publisher, Table
from readygate.events import topics
from readygate.events.topics import Topic
from readygate.events.verdicts import WRITES_TIME, Setback
from readygate.kube.resources import TENANTS
from readygate.rate import Surge
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.service import Context, Service
from readygate.runtime.settings import WriterSettings
from readygate.runtime.shards import Shard, shard_of
from readygate.runtime.status import StatusWriter, rest_after_counting
from readygate.runtime.tenants import keeping_unreadable
from readygate.runtime.waker import Waker
from readygate.services import GATE_RELEASER
from readygate_gate_releaser.dispatcher import Dispatcher, Term
from readygate_gate_releaser.gated import GatedPods
from readygate_gate_releaser.proof import Proof
from readygate_gate_releaser.reports import Reports
from readygate_gate_releaser.sender import Sender
from readygate_gate_releaser.writes import Write

SHARDS = len(topics.SETBACKS)
MANY_WRITES = 50  # a second
GATHER_ANSWERS_FOR = 0.05  # while the API server has enough to do: writes cost us less several at a time


def setters(gated: GatedPods) -> dict[Topic[Any], Callable[[str, Any], None]]:
    return {
        topics.PODS: gated.set_pod,
        topics.NAMESPACES: gated.ledger.tenancies.set_namespace,
        topics.TENANTS: gated.ledger.tenancies.set_tenant,
        topics.POOLS: gated.set_pool,
        topics.POLICIES: gated.set_policy,
        topics.POD_VERDICTS: gated.set_verdict,
        topics.PLACEMENTS: gated.set_placement,
    }


class Releaser:
    def __init__(self, context: Context[WriterSettings]) -> None:
        self._context = context
        followed = (*topics.GRANT_INPUTS, topics.POD_VERDICTS, topics.PLACEMENTS)
        self._tables: dict[Topic[Any], Table[Any]] = {topic: context.follow(topic) for topic in followed}
        self._shards: dict[str, tuple[Shard, Term, Publisher[Setback]]] = {}
        self._answered: dict[str, int] = {}  # by shard: the planner's last fence that it has repeated
        self._waker = Waker()
        self._start_afresh()
        context.clock.on_step.append(lambda _: self._start_afresh())  # every timer is wrong then
        context.on_restore.append(self._forget_writes)
        self._writes = Surge(MANY_WRITES, MANY_WRITES)
        self._events = EventRecorder(context.kube, context.name, busy=self._needs_the_api_server)
        self._statuses = StatusWriter(
            context.kube, TENANTS, self._holds_a_shard, remembered="lastReleaseTime", busy=self._needs_the_api_server
        )
        queues = context.follow(topics.QUEUES)
        tenants = self._tables[topics.TENANTS].items
        self._reports = Reports(tenants, queues.items, self._statuses, self._events, self._serves)
        for topic, table in self._tables.items():
            table.on_change.append(self._passing_on(topic))
            table.on_watermark.append(self._prove)

    def start(self) -> None:
        for work in (self._dispatch, self._report, self._events.run, self._statuses.run):
            self._context.spawn(work())
        self._context.share({str(number): self._hold for number in range(SHARDS)})

    def _forget_writes(self) -> None:
        self._start_afresh()
        self._statuses.keep_only(set())

    def _start_afresh(self) -> None:
        settings = self._context.settings
        self._gated = GatedPods(settings.gate_prefixes, time.time())
        self._dispatcher = Dispatcher(self._gated, self._term_of, settings.concurrent_writes)
        self._setters = setters(self._gated)
        self._setters[topics.TENANTS] = keeping_unreadable(self._tables[topics.TENANTS], self._setters[topics.TENANTS])
        for topic, table in self._tables.items():
            for key in (*table.items, *table.unreadable):
                self._setters[topic](key, table.items.get(key))

    def _passing_on(self, topic: Topic[Any]) -> Callable[[str, Any, Any], None]:
        def changed(key: str, _before: object, after: object) -> None:
            self._setters[topic](key, after)
            self._waker.wake()

        return changed

    async def _hold(self, shard: Shard) -> None:
        term = Term(shard.inherited_at, shard.settled_at)
        shard.drain_with(lambda: self._dispatcher.is_drained(term, time.time()))
        while self._tables[topics.PODS].complete_at < shard.inherited_at:
            await asyncio.sleep(0.1)
        setbacks = self._context.publisher(topics.SETBACKS[int(shard.name)], shard)
        self._shards[shard.name] = shard, term, setbacks
        try:
            self._gated.announcements.changed.update(self._gated.announcements.current)
            self._prove()
            await setbacks.run()
        finally:
            del self._shards[shard.name]
            self._answered.pop(shard.name, None)

    def _term_of(self, tenant: str) -> Term | None:
        shard, term, _ = self._shards.get(shard_of(tenant, SHARDS), (None, None, None))
        return term if shard and shard.held() else None

    def _serves(self, tenant: str) -> bool:
        return self._term_of(tenant) is not None

    def _holds_a_shard(self) -> bool:
        return any(shard.held() for shard, _, _ in self._shards.values())

    def _is_busy(self) -> bool:
        return self._dispatcher.slots.is_busy

    def _needs_the_api_server(self) -> bool:
        """Also when many tenants go at their own pace. Few writes are in flight then, and every status changes."""
        return self._is_busy() or self._writes.is_on(time.monotonic())

    def _prove(self) -> None:
        facts = (self._tables[topic].complete_at for topic in topics.GRANT_INPUTS)
        placements = self._tables[topics.PLACEMENTS]
        proof = Proof.of(facts, self._tables[topics.POD_VERDICTS].times, placements.times, placements.fence)
        self._dispatcher.prove(proof, time.time())
        self._waker.wake()

    async def _dispatch(self) -> None:
        while True:
            while write := self._dispatcher.next_write(time.time()):
                self._context.spawn(self._send(self._dispatcher, write))
            self._tell_planner()
            rest = self._dispatcher.next_change(time.time()) - time.time()
            await self._waker.wait(min(rest, GATHER_ANSWERS_FOR) if self._is_busy() else rest)

    async def _send(self, dispatcher: Dispatcher, write: Write) -> None:
        sender = Sender(self._context.kube, self._events, self._context.settings.gate_prefixes, dispatcher.may_write)
        self._writes.note(time.monotonic())
        ending, error = await sender.send(write)
        dispatcher.book(write, ending, time.time(), error.message if error else "", error.retry_after if error else 0.0)
        if not dispatcher.slots.is_busy:
            self._waker.wake()

    def _tell_planner(self) -> None:
        announcements, fence = self._gated.announcements, self._tables[topics.PLACEMENTS].fence
        for name, (shard, term, setbacks) in self._shards.items():
            for subject in announcements.changed:
                tenant, setback = announcements.current.get(subject, ("", None))
                if setback and shard_of(tenant, SHARDS) == name:
                    setbacks.put(subject, setback)
                else:
                    setbacks.drop(subject)
            if self._answered.get(name) != fence and shard.held() and (answer := self._dispatcher.answer_fence(term)):
                self._answered[name] = answer[0]
                setbacks.advance({WRITES_TIME: answer[1]}, answer[0])
        announcements.changed.clear()

    async def _report(self) -> None:
        while True:
            started = time.thread_time()
            is_fresh = all(self._tables[topic].is_fresh(time.time()) for topic in topics.GRANT_INPUTS)
            if is_fresh or not self._holds_a_shard():
                self._reports.refresh(self._gated, time.time())
            await asyncio.sleep(rest_after_counting(time.thread_time() - started))


SERVICE = Service(GATE_RELEASER, WriterSettings, lambda context: Releaser(context).start())
