"""The I/O around `Waits`."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from readygate.bus import Publisher, Table
from readygate.decisions.requirements.base import Facts
from readygate.events import topics
from readygate.events.facts import KindFact
from readygate.events.verdicts import PodVerdict
from readygate.kube.resources import POLICIES
from readygate.runtime.service import Context
from readygate.runtime.shards import Shard
from readygate.runtime.status import StatusWriter, rest_after_counting
from readygate.runtime.waker import Waker
from readygate_rule_evaluator.policy_status import policy_status
from readygate_rule_evaluator.tables import Tables
from readygate_rule_evaluator.waits import OVERDUE_AFTER, Wait, Waits

WAITS_PER_TURN = 500
SECONDS_PER_TURN = 0.01  # one wait can take as long as thousands of others


async def judge_pods(context: Context[Any], tables: Tables, shard: Shard) -> None:
    evidence: tuple[Table[Any], ...] = (
        tables.signals, tables.objects, tables.kinds, tables.nodes, tables.rules, tables.images,
    )  # fmt: skip
    facts = Facts(**{table.topic.name: table.items for table in evidence})
    waits = Waits(tables.pods.items, tables.policies.items, facts, context.settings.gate_prefixes)
    verdicts, waker = context.publisher(topics.POD_VERDICTS, shard), Waker()
    statuses = StatusWriter(context.kube, POLICIES, shard.held, remembered="lastProgressTime")

    def on_change_of(topic: str) -> Callable[[str, object, object], None]:
        return lambda key, *_: waits.fact_changed(topic, key)

    with ExitStack() as listening:
        listening.enter_context(waker.listening(tables.policies, lambda *_: waits.policy_changed()))
        listening.enter_context(waker.listening(tables.pods, lambda key, *_: waits.pod_changed(key)))
        for table in evidence:
            listening.enter_context(waker.listening(table, on_change_of(table.topic.name)))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(verdicts.run())
            tasks.create_task(statuses.run())
            tasks.create_task(_report(waits, tables, statuses))
            await _judge(waits, (*evidence, tables.pods, tables.policies), verdicts, waker)


async def _judge(waits: Waits, inputs: tuple[Table[Any], ...], verdicts: Publisher[PodVerdict], waker: Waker) -> None:
    """Judges whatever it has. A verdict counts only as far as the watermarks of its own inputs, passed on here, go."""
    while True:
        turn_ends_at = time.monotonic() + SECONDS_PER_TURN
        for key, verdict in waits.judge(time.time(), WAITS_PER_TURN):
            if verdict:
                verdicts.put(key, verdict)
            else:
                verdicts.drop(key)
            if time.monotonic() > turn_ends_at:
                break
        # The policies come last: other topics repeat an older copy of their time.
        times = {name: at for table in inputs for name, at in table.times.items() if name != topics.POLICIES.name}
        verdicts.advance(waits.covered(times | dict(inputs[-1].times), time.time()))
        if not waits.settled:
            waker.wake()
        await waker.wait(waits.next_expiry() - time.time())


async def _report(waits: Waits, tables: Tables, statuses: StatusWriter) -> None:
    reported_kinds: dict[str, KindFact] = {}
    took = 0.0
    while True:
        await asyncio.sleep(rest_after_counting(took))
        report_by = time.monotonic() + OVERDUE_AFTER
        while not waits.settled and time.monotonic() < report_by:
            await asyncio.sleep(0.05)
        started = time.thread_time()
        is_proven = tables.pods.is_fresh(time.time()) and tables.policies.is_fresh(time.time())
        if is_proven and (waits.changed or reported_kinds != tables.kinds.items):
            waits.changed, reported_kinds = False, dict(tables.kinds.items)
            by_policy: dict[str, list[Wait]] = defaultdict(list)
            for wait in waits.waits.values():
                by_policy[wait.policy.name].append(wait)
            for name, policy in tables.policies.items.items():
                fault, progressed_at = waits.policies.fault_of(policy), waits.progressed_at.get(name)
                statuses.submit(policy, policy_status(policy, fault, by_policy[name], reported_kinds, progressed_at))
            statuses.keep_only({policy.uid for policy in tables.policies.items.values()})
        took = time.thread_time() - started
