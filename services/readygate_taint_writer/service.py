"""Shards by node."""

import asyncio
import time

from readygate.events import topics
from readygate.events.facts import RuleFact
from readygate.rate import Surge
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.service import Context, Service
from readygate.runtime.settings import WriterSettings
from readygate.runtime.shards import Shard
from readygate.services import TAINT_WRITER
from readygate_taint_writer.router import Router
from readygate_taint_writer.writer import SHARDS, Writer, forget_rule

STORM_AT_CHANGES = 20  # of verdicts, at once and then each second: past that, Events give way
METRICS_OUTLIVE_A_RULE_BY = 300.0  # so that its last lifts are scraped


def start(context: Context[WriterSettings]) -> None:
    verdicts, rules = context.follow(topics.NODE_VERDICTS), context.follow(topics.RULES)
    slots = asyncio.Semaphore(context.settings.concurrent_writes)
    router = Router(verdicts, SHARDS)
    storm = Surge(STORM_AT_CHANGES, STORM_AT_CHANGES)
    verdicts.on_change.append(lambda *_: storm.note(time.monotonic()))
    events = EventRecorder(context.kube, context.name, busy=lambda: slots.locked() or storm.is_on(time.monotonic()))
    context.spawn(events.run())

    def rule_changed(name: str, _before: RuleFact | None, after: RuleFact | None) -> None:
        if after is None:
            asyncio.get_running_loop().call_later(METRICS_OUTLIVE_A_RULE_BY, forget_if_gone, name)

    def forget_if_gone(name: str) -> None:
        if name not in rules.items:
            forget_rule(name)

    async def write(shard: Shard) -> None:
        await Writer(context.kube, verdicts, slots, events, shard).run(context.settings.concurrent_writes, router)

    rules.on_change.append(rule_changed)
    context.share({str(number): write for number in range(SHARDS)})


SERVICE = Service(TAINT_WRITER, WriterSettings, start)
