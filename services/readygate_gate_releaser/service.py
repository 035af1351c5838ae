"""Shards by tenant. Every replica counts all pods, so a successor only waits for facts from after it took over."""

import asyncio
import time
from typing import Any

from readygate.bus import Table
from readygate.events import topics
from readygate.kube.resources import TENANTS
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.service import Context, Service
from readygate.runtime.settings import WriterSettings
from readygate.runtime.shards import Shard, shard_of
from readygate.runtime.status import StatusWriter
from readygate.runtime.waker import Waker
from readygate.services import GATE_RELEASER
from readygate_gate_releaser.dispatcher import Dispatcher, Proof
from readygate_gate_releaser.ledger import PLACEMENTS_INPUT, Inputs, Ledger
from readygate_gate_releaser.reports import Reports
from readygate_gate_releaser.sender import Sender
from readygate_gate_releaser.writes import Write

SHARDS = 6
REPORT_EVERY = 1.0


class Releaser:
    def __init__(self, context: Context[WriterSettings]) -> None:
        self._context = context
        self._pods = pods = context.follow(topics.PODS)
        namespaces, tenants = context.follow(topics.NAMESPACES), context.follow(topics.TENANTS)
        policies = context.follow(topics.POLICIES)
        self._verdicts, self._placements = context.follow(topics.POD_VERDICTS), context.follow(topics.PLACEMENTS)
        self._facts: tuple[Table[Any], ...] = (pods, namespaces, tenants, policies)
        inputs = Inputs(
            pods.items, namespaces.items, tenants.items, policies.items, self._verdicts.items, self._placements.items
        )
        self._ledger = ledger = Ledger(inputs, context.settings.gate_prefixes)
        self._dispatcher = Dispatcher(ledger, self._serving_since)
        self._shards: dict[str, Shard] = {}
        self._writing = 0
        self._waker = Waker()
        self._events = EventRecorder(context.kube, context.name, busy=self._is_saturated)
        self._sender = Sender(context.kube, self._events, context.settings.gate_prefixes, self._dispatcher.may_write)
        self._statuses = StatusWriter(
            context.kube, TENANTS, self._holds_a_shard, remembered="lastReleaseTime", busy=self._is_saturated
        )
        self._reports = Reports(ledger, tenants.items, self._statuses, self._events, self._serves)

        pods.on_change.append(lambda key, *_: ledger.pod_changed(key))
        namespaces.on_change.append(lambda name, *_: ledger.namespace_changed(name))
        tenants.on_change.append(lambda *_: ledger.tenants_changed())
        policies.on_change.append(lambda *_: ledger.policies_changed())
        self._verdicts.on_change.append(lambda key, *_: ledger.verdict_changed(key))
        self._placements.on_change.append(lambda key, *_: ledger.placement_changed(key))
        for table in (*self._facts, self._verdicts, self._placements):
            table.on_change.append(lambda *_: self._waker.wake())
            table.on_watermark.append(self._prove)

    def start(self) -> None:
        for work in (self._dispatch, self._report, self._events.run, self._statuses.run):
            self._context.spawn(work())
        self._context.share({str(number): self._hold for number in range(SHARDS)})

    async def _hold(self, shard: Shard) -> None:
        while self._pods.complete_at < shard.inherited_at:
            await asyncio.sleep(0.1)
        self._shards[shard.name] = shard
        try:
            self._dispatcher.stir()
            self._waker.wake()
            await asyncio.Future()
        finally:
            del self._shards[shard.name]

    def _serving_since(self, tenant: str) -> float | None:
        shard = self._shards.get(shard_of(tenant, SHARDS))
        return shard.inherited_at if shard and shard.held() else None

    def _serves(self, tenant: str) -> bool:
        return self._serving_since(tenant) is not None

    def _holds_a_shard(self) -> bool:
        return any(shard.held() for shard in self._shards.values())

    def _is_saturated(self) -> bool:
        return self._writing >= self._context.settings.concurrent_writes

    def _prove(self) -> None:
        facts = min(table.complete_at for table in self._facts)
        proof = Proof(facts, {**self._verdicts.times, PLACEMENTS_INPUT: self._placements.complete_at})
        self._dispatcher.prove(proof, time.time())
        self._waker.wake()

    async def _dispatch(self) -> None:
        """A write is chosen only when it can be sent at once, so none waits while its evidence ages."""
        while True:
            while not self._is_saturated() and (write := self._dispatcher.next_write(time.time())):
                self._writing += 1
                self._context.spawn(self._send(write))
            if self._is_saturated():
                await self._waker.wait()
            else:
                await self._waker.wait(self._dispatcher.next_change(time.time()) - time.time())

    async def _send(self, write: Write) -> None:
        outcome, error = await self._sender.send(write)
        self._writing -= 1
        self._dispatcher.book(
            write, outcome, time.time(), error.message if error else "", error.retry_after if error else 0.0
        )
        self._waker.wake()

    async def _report(self) -> None:
        while True:
            started = time.perf_counter()
            if all(table.is_fresh(time.time()) for table in self._facts) or not self._holds_a_shard():
                self._reports.refresh(time.time())
            # With very many gated pods, counting them must stay a small part of our time.
            await asyncio.sleep(max(REPORT_EVERY, 50 * (time.perf_counter() - started)))


SERVICE = Service(GATE_RELEASER, WriterSettings, lambda context: Releaser(context).start())
