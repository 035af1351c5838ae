"""Follows the bus, and takes snapshots of it."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from readygate.bus import Table
from readygate.errors import ReadygateError
from readygate.events import topics
from readygate.events.facts import PodFact
from readygate.events.verdicts import Setback, pod_subject
from readygate.explain import World
from readygate.explain.world import ServiceHealth
from readygate.runtime.health import read_lease_health
from readygate.runtime.service import Context
from readygate.services import DASHBOARD
from readygate_dashboard.snapshot import RATE_WINDOW, Snapshot
from readygate_dashboard.trail_reader import TrailReader

PATIENCE = 1.5  # for the Leases and the audit stream: the page matters most when they do not answer


class RecentReleases:
    """Counted as they happen: a pod that finishes leaves the facts, and would be missed in a count of those."""

    def __init__(self) -> None:
        self._by_second: dict[int, Counter[str]] = {}

    def note(self, before: PodFact | None, after: PodFact | None, now: float) -> None:
        if after is None or after.released_at is None or (before and before.released_at == after.released_at):
            return
        second = int(after.released_at)
        if abs(now - second) < RATE_WINDOW:
            if second not in self._by_second:
                self._by_second = self._recent(now) | {second: Counter()}
            self._by_second[second][after.namespace] += 1

    def by_namespace(self, now: float) -> Counter[str]:
        return sum(self._recent(now).values(), Counter())

    def _recent(self, now: float) -> dict[int, Counter[str]]:
        return {second: counts for second, counts in self._by_second.items() if now - second < RATE_WINDOW}


def refusals_in(shards: Iterable[Mapping[str, Setback]]) -> dict[str, str]:
    of_pods = pod_subject("")
    return {each.uid: each.message for shard in shards for key, each in shard.items() if key.startswith(of_pods)}


class Source:
    def __init__(self, context: Context[Any]) -> None:
        self._context = context
        apart = (topics.AUDIT, *topics.SETBACKS)
        followed = (topic for topic in topics.TOPICS if DASHBOARD in topic.readers and topic not in apart)
        self._setbacks = [context.follow(topic) for topic in topics.SETBACKS]
        self._tables: dict[str, Table[Any]] = {topic.name: context.follow(topic) for topic in followed}
        self._complete_at = dict.fromkeys(self._tables, 0.0)
        self._releases = RecentReleases()
        self._audit = TrailReader(context.bus)
        context.spawn(self._audit.run())
        self._tables[topics.PODS.name].on_change.append(
            lambda _key, before, after: self._releases.note(before, after, time.time())
        )
        for table in self._tables.values():
            table.on_watermark.append(self._note_watermarks)

    async def snapshot(self) -> Snapshot:
        (health, unseen), trail = await asyncio.gather(self._health(), self._audit.look(PATIENCE))
        copies: dict[str, Any] = {name.replace("-", "_"): dict(table.items) for name, table in self._tables.items()}
        copies["refusals"] = refusals_in(table.items for table in self._setbacks)
        now = time.time()
        return Snapshot(
            now=now,
            world=World(**copies, health=health, unseen=unseen, gate_prefixes=self._context.settings.gate_prefixes),
            complete_at=dict(self._complete_at),
            releases=self._releases.by_namespace(now),
            trail=trail,
            bus_problem="" if self._context.bus.connected else trail.problem or "NATS is not connected",
        )

    def _note_watermarks(self) -> None:
        """A table forgets its watermark when the bus breaks, and the page must still tell how old its data is."""
        for name, table in self._tables.items():
            self._complete_at[name] = table.complete_at or self._complete_at[name]

    async def _health(self) -> tuple[dict[str, ServiceHealth], dict[str, str]]:
        try:
            async with asyncio.timeout(PATIENCE):
                return await read_lease_health(self._context.kube, self._context.settings.namespace), {}
        except (ReadygateError, TimeoutError) as error:
            return {}, {"health": f"The services' Leases cannot be read: {str(error) or 'no answer'}"}
