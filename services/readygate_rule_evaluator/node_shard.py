"""The I/O around `Fleet`."""

import asyncio
import time
from typing import Any

from readygate.decisions.conditions import Clock
from readygate.events import topics
from readygate.events.facts import NodeFact
from readygate.events.watermark import CLOCK_SKEW, is_fresh
from readygate.kube.resources import NODES, RULES
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.service import Context
from readygate.runtime.shards import Shard
from readygate.runtime.status import StatusWriter, rest_after_counting
from readygate.runtime.waker import Waker
from readygate.services import ADMISSION_WEBHOOK
from readygate_rule_evaluator.finalizers import set_finalizer
from readygate_rule_evaluator.fleet import Fleet
from readygate_rule_evaluator.rule_reports import EVALUATION, RuleReports
from readygate_rule_evaluator.tables import Tables

NODES_PER_TURN = 100
ADMISSION_IS_NEWS_FOR = 300.0


async def judge_nodes(context: Context[Any], tables: Tables, events: EventRecorder, shard: Shard) -> None:
    await _NodeShard(context, tables, events, shard).run()


class _NodeShard:
    def __init__(self, context: Context[Any], tables: Tables, events: EventRecorder, shard: Shard) -> None:
        self._kube = context.kube
        self._clock_watch = context.clock
        self._tables = tables
        self._events = events
        self._shard = shard
        self._fleet = Fleet(tables.nodes.items, tables.rules.items, tables.rules.unreadable)
        self._verdicts = context.publisher(topics.NODE_VERDICTS, shard)
        self._statuses = StatusWriter(context.kube, RULES, shard.held)
        self._reports = RuleReports(self._fleet, self._statuses, events)
        self._waker = Waker()
        self._rules_waker = Waker()

    async def run(self) -> None:
        with (
            self._waker.listening(self._tables.rules, lambda name, *_: self._fleet.rule_changed(name)),
            self._waker.listening(self._tables.nodes, self._node_changed),
            self._rules_waker.listening(self._tables.rules),
            Waker().listening(self._tables.pods, self._reports.pod_changed),
        ):
            try:
                async with asyncio.TaskGroup() as tasks:
                    for work in (self._verdicts.run, self._statuses.run, self._judge, self._report, self._finalize):
                        tasks.create_task(work())
            finally:
                self._reports.withdraw()

    def _clock(self) -> Clock | None:
        """None while the facts cannot be trusted, or may lack what was written on our predecessor's verdicts."""
        now, proven = time.time(), min(self._tables.nodes.complete_at, self._tables.rules.complete_at)
        if not (self._shard.held() and is_fresh(proven, now) and proven >= self._shard.inherited_at):
            return None
        return Clock(now, min(now, proven), self._clock_watch.stepped_at)

    async def _judge(self) -> None:
        while True:
            if clock := self._clock():
                started = time.perf_counter()
                for name, verdict in self._fleet.judge(clock, NODES_PER_TURN):
                    if verdict:
                        self._verdicts.put(name, verdict)
                    else:
                        self._verdicts.drop(name)
                    for rule in self._fleet.rules_of.get(name, ()):
                        EVALUATION.labels(rule).observe(time.perf_counter() - started)
                    started = time.perf_counter()
                self._verdicts.advance(self._fleet.covered({**self._tables.nodes.times, **self._tables.rules.times}))
                if not self._fleet.settled:
                    self._waker.wake()
            await self._waker.wait()

    async def _report(self) -> None:
        took = 0.0
        while True:
            await asyncio.sleep(rest_after_counting(took))
            took = await self._reports.refresh() if self._clock() else 0.0

    async def _finalize(self) -> None:
        deletion_seen: dict[str, float] = {}
        while True:
            rules = list(self._fleet.rules.values())
            deletion_seen = {rule.uid: deletion_seen.get(rule.uid, time.time()) for rule in rules if rule.deleting}
            for rule in rules:
                clock = self._clock()
                if not self._shard.held():
                    break
                if not rule.deleting and not rule.has_finalizer and rule.spec and not rule.spec.dry_run:
                    await set_finalizer(self._kube, rule, True)
                # A taint that was on its way when the rule was deleted shows in facts from a little later.
                elif rule.deleting and rule.has_finalizer and clock:
                    is_late_enough = clock.proven >= deletion_seen[rule.uid] + CLOCK_SKEW / 4
                    if is_late_enough and self._fleet.is_cleaned_up(rule):
                        await set_finalizer(self._kube, rule, False)
            await self._rules_waker.wait(0.25 if deletion_seen else 5.0)

    def _node_changed(self, name: str, before: NodeFact | None, after: NodeFact | None) -> None:
        self._fleet.node_changed(name)
        if after and (before is None or before.uid != after.uid):
            self._announce_admission(after)

    def _announce_admission(self, node: NodeFact) -> None:
        """The webhook cannot: a node that is being created has no UID yet, and may never exist."""
        for rule, record in node.record.items():
            change = record.last_change
            if change and change.actor == ADMISSION_WEBHOOK and time.time() < change.time + ADMISSION_IS_NEWS_FOR:
                message = f"Rule {rule} added {record.taint}: the node is new"
                self._events.record(NODES, node, "TaintAdded", message, once=record.uid, is_routine=True)
