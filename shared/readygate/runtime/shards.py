"""Spreads a service's shards over its replicas, with Leases.

Each replica renews one Lease of its own. A shard's Lease names its holder and is written only when it changes hands,
so the cost to the API server does not grow with the number of shards.

A Lease does not fence. A holder stops well before others may take over, but a write that it had begun can still land.
"""

import asyncio
import secrets
import time
import zlib
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass

import structlog
from prometheus_client import Gauge

from readygate.api.names import PREFIX
from readygate.api.values import format_time
from readygate.events.watermark import CLOCK_SKEW
from readygate.kube import ApiError, Kube
from readygate.kube.client import Json
from readygate.kube.resources import LEASES
from readygate.tasks import stop_tasks

log = structlog.get_logger()

LEASE_DURATION = 12  # others take over when they have seen no renewal for this long, on their own clock
STOP_AFTER = 9.0  # the holder stops this long after it began its last renewal
RENEW_EVERY = 2.0
LOOK_EVERY = 1.0

SERVICE_LABEL = PREFIX + "service"
SHARD_LABEL = PREFIX + "shard"
WATERMARK_AGE_ANNOTATION = PREFIX + "watermark-age"

SHARD_HELD = Gauge("readygate_shard_held", "1 if this replica holds the shard.", ["shard"])


@dataclass(frozen=True, slots=True)
class Shard:
    name: str
    acquired_at: float
    held: Callable[[], bool]  # ask just before each write

    @property
    def inherited_at(self) -> float:
        """Facts that are complete up to this time show what the previous holder wrote."""
        return self.acquired_at + CLOCK_SKEW


Work = Callable[[Shard], Coroutine[None, None, None]]


def shard_of(key: str, count: int) -> str:
    return str(zlib.crc32(key.encode()) % count)


def assign(shards: list[str], replicas: list[str]) -> dict[str, str]:
    """Every replica works this out alike, so nobody has to lead."""
    replicas = sorted(replicas)
    return {shard: replicas[index % len(replicas)] for index, shard in enumerate(sorted(shards))}


class Shards:
    """Runs each shard's work while this replica holds it, and cancels it otherwise."""

    def __init__(
        self,
        kube: Kube,
        namespace: str,
        service: str,
        identity: str,
        work: Mapping[str, Work],
        watermark_age: Callable[[], float],
    ) -> None:
        self._kube = kube
        self._namespace = namespace
        self._service = service
        self._identity = identity
        self._holder = f"{identity}_{secrets.token_hex(4)}"  # differs from that of an earlier life of this replica
        self._work = work
        self._watermark_age = watermark_age
        self._running: dict[str, asyncio.Task[None]] = {}
        self._valid_until = 0.0
        self._term = 0  # goes up at each lapse: what was held before it is not held again by renewing
        self._renewals_seen: dict[str, tuple[str, float]] = {}  # by Lease: its version, and when we first saw that
        self._problem = "has not renewed its Lease yet"

    def problem(self) -> str:
        return "" if time.monotonic() < self._valid_until else self._problem

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                renewed = asyncio.Event()
                group.create_task(self._keep_renewing(renewed))
                await renewed.wait()
                while True:
                    with suppress(ApiError):  # the renewal reports what is wrong
                        await self._rebalance(group)
                    await asyncio.sleep(LOOK_EVERY)
        finally:
            # All work has stopped. Without our own Lease, our shards are free at once.
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(2):
                    await self._kube.delete(LEASES, self._replica_lease, self._namespace)

    @property
    def _replica_lease(self) -> str:
        return f"{self._service}-replica-{self._identity}"

    def _lease(self, name: str, metadata: Json, spec: Json) -> Json:
        labels = {SERVICE_LABEL: self._service, **metadata.get("labels", {})}
        return {
            "apiVersion": LEASES.api_version,
            "kind": LEASES.kind,
            "metadata": {**metadata, "name": name, "namespace": self._namespace, "labels": labels},
            "spec": spec,
        }

    async def _keep_renewing(self, renewed: asyncio.Event) -> None:
        while True:
            started = time.monotonic()
            spec = {
                "holderIdentity": self._holder,
                "leaseDurationSeconds": LEASE_DURATION,
                "renewTime": format_time(time.time(), "microseconds"),
            }
            metadata = {"annotations": {WATERMARK_AGE_ANNOTATION: f"{self._watermark_age():.1f}s"}}
            try:
                async with asyncio.timeout(STOP_AFTER / 2):
                    await self._kube.apply(LEASES, self._lease(self._replica_lease, metadata, spec))
            except (ApiError, TimeoutError) as error:
                self._problem = f"cannot renew its Lease: {str(error) or 'no answer'}"
                log.warning("cannot renew the Lease", cause=str(error) or "no answer")
            else:
                await self._stop_if_lapsed()
                self._valid_until = started + STOP_AFTER
                renewed.set()
            await self._stop_if_lapsed()
            await asyncio.sleep(RENEW_EVERY)

    async def _stop_if_lapsed(self) -> None:
        if time.monotonic() >= self._valid_until:
            self._term += 1
            for shard in list(self._running):
                await self._stop(shard)

    async def _rebalance(self, group: asyncio.TaskGroup) -> None:
        term = self._term
        leases = await self._kube.list(LEASES, self._namespace, labels=f"{SERVICE_LABEL}={self._service}")
        by_shard = {lease["metadata"]["labels"].get(SHARD_LABEL): lease for lease in leases}
        alive = await self._living([lease for lease in leases if SHARD_LABEL not in lease["metadata"]["labels"]])
        wanted = assign(list(self._work), alive) if alive else {}
        for shard in self._work:
            lease = by_shard.get(shard)
            holder = lease["spec"].get("holderIdentity") if lease else None
            is_for_us = wanted.get(shard) == self._holder
            if shard in self._running and not (is_for_us and holder == self._holder):
                await self._stop(shard)
            if holder == self._holder and not is_for_us:
                await self._write_holder(shard, lease, "")
            elif is_for_us and shard not in self._running and (holder == self._holder or holder not in alive):
                # Written even if it names us already: after a lapse, a rival may be about to take it.
                await self._write_holder(shard, lease, self._holder)
                self._start(group, shard, term)

    async def _living(self, replicas: list[Json]) -> list[str]:
        now, alive, seen = time.monotonic(), [], {}
        for lease in replicas:
            name, version = lease["metadata"]["name"], lease["metadata"]["resourceVersion"]
            last = self._renewals_seen.get(name)
            seen[name] = last if last and last[0] == version else (version, now)
            if now - seen[name][1] < LEASE_DURATION:
                alive.append(lease["spec"].get("holderIdentity", ""))
            else:  # fails with a conflict if it has just been renewed after all
                await self._kube.delete(LEASES, name, self._namespace, {"preconditions": {"resourceVersion": version}})
        self._renewals_seen = seen
        return alive

    async def _write_holder(self, shard: str, lease: Json | None, holder: str) -> None:
        metadata = {"labels": {SHARD_LABEL: shard}}
        spec = {"holderIdentity": holder, "acquireTime": format_time(time.time(), "microseconds")}
        body = self._lease(f"{self._service}-{shard}", metadata, spec)
        if lease is None:
            await self._kube.create(LEASES, body)
        else:
            body["metadata"]["resourceVersion"] = lease["metadata"]["resourceVersion"]
            await self._kube.replace(LEASES, body)

    def _start(self, group: asyncio.TaskGroup, name: str, term: int) -> None:
        def held() -> bool:
            return self._term == term and self._running.get(name) is task and time.monotonic() < self._valid_until

        if self._term == term and time.monotonic() < self._valid_until:
            task = self._running[name] = group.create_task(self._work[name](Shard(name, time.time(), held)))
            SHARD_HELD.labels(name).set(1)
            log.info("took a shard", shard=name)

    async def _stop(self, name: str) -> None:
        if task := self._running.pop(name, None):
            await stop_tasks(task)
            SHARD_HELD.labels(name).set(0)
            log.info("gave up a shard", shard=name)
