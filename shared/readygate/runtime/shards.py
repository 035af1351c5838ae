"""Spreads a service's shards over its replicas, with Leases.

Each replica renews one Lease of its own. A shard's Lease names its holder and is written only when it changes hands,
so the cost to the API server does not grow with the number of shards.

A Lease does not fence. A holder stops well before others may take over, but a write that it had begun can still land.
So a holder that hands a shard over says on its Lease for how long that can happen. Without that, the worst is assumed.

Replicas of two versions may know different shards, and would then each leave some to the other. So while its peers'
lists differ from its own, a replica keeps what it has and takes whatever is free.

A successor waits for facts from after it took over, so that it counts what its predecessor wrote, and it starts with
empty rate buckets. A replica that restarts under the same identity takes its shards back at once. One that finds its
last renewal undone, as after a restore of etcd, forgets its own writes and starts its shards' work again.
"""

import asyncio
import math
import secrets
import time
import zlib
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import structlog
from prometheus_client import Gauge

from readygate.api.names import PREFIX
from readygate.api.values import format_time
from readygate.events.digest import digest
from readygate.events.project import Raw, annotations_of
from readygate.events.watermark import CLOCK_SKEW
from readygate.kube import ApiError, Kube
from readygate.kube.client import WRITE_TIMEOUT, Json
from readygate.kube.resources import LEASES
from readygate.kube.versions import revision_of, version_of
from readygate.runtime.clock import ClockWatch
from readygate.runtime.lease_news import LeaseNews, Renewal
from readygate.tasks import stop_tasks

log = structlog.get_logger()

LEASE_DURATION = 12  # others take over when they have seen no renewal for this long, on their own clock
STOP_AFTER = 9.0  # the holder stops this long after it began its last renewal
RENEW_EVERY = 3.0
RENEW_AGAIN_AFTER = 1.0  # a failure
LOOK_EVERY = 1.0
LIST_AT_LEAST_EVERY = 300.0
DRAIN_WITHIN = 0.75
WRITES_LAND_WITHIN = WRITE_TIMEOUT + 1  # the server's timeout starts only when the request has reached it

SERVICE_LABEL = PREFIX + "service"
SHARD_LABEL = PREFIX + "shard"
WATERMARK_AGE_ANNOTATION = PREFIX + "watermark-age"
CLOCK_WARNING_ANNOTATION = PREFIX + "clock-warning"
SHARDS_ANNOTATION = PREFIX + "shards"  # a digest of the names of those that the replica knows
WRITES_LAND_ANNOTATION = PREFIX + "writes-land-within"  # a duration, so that no two clocks need agree

SHARD_HELD = Gauge("readygate_shard_held", "1 if this replica holds the shard.", ["shard"])


@dataclass(frozen=True, slots=True)
class Shard:
    name: str
    acquired_at: float
    held: Callable[[], bool]  # ask just before each write
    inherited_writes_land_within: float = 0.0  # seconds from `acquired_at`
    drain_checks: list[Callable[[], bool]] = field(default_factory=list, compare=False)

    @property
    def inherited_at(self) -> float:
        """Facts that are complete up to this time show what earlier holders had written when we took over."""
        return self.acquired_at + CLOCK_SKEW

    @property
    def settled_at(self) -> float:
        """Facts that are complete up to this time show all that earlier holders wrote, even what was then in flight."""
        return self.inherited_at + self.inherited_writes_land_within

    def drain_with(self, is_drained: Callable[[], bool]) -> None:
        """Spares a successor the wait for our writes. Call it first thing in the shard's work.

        `is_drained` is asked after `held` has become false, while the work still runs. It must be false while a write
        can still land, which includes one that timed out or was cancelled.
        """
        self.drain_checks.append(is_drained)


Work = Callable[[Shard], Coroutine[None, None, None]]


def shard_of(key: str, count: int) -> str:
    return str(zlib.crc32(key.encode()) % count)


def assign(shards: list[str], replicas: list[str]) -> dict[str, str]:
    """Every replica works this out alike, so nobody has to lead."""
    replicas = sorted(replicas)
    return {shard: replicas[index % len(replicas)] for index, shard in enumerate(sorted(shards))}


def seconds_in(lease: Raw, annotation: str) -> float:
    """Infinite if the annotation is missing, or is no duration."""
    try:
        seconds = float(annotations_of(lease).get(annotation, "").removesuffix("s"))
    except ValueError:
        return math.inf
    return math.inf if math.isnan(seconds) else max(seconds, 0.0)


def _holder_of(lease: Json | None) -> str | None:
    return lease["spec"].get("holderIdentity") if lease else None


@dataclass(slots=True)
class _Tenure:
    shard: Shard
    lease: Json  # as we wrote it when we took the shard
    task: asyncio.Task[None]
    is_clock_steady: Callable[[], bool]
    is_ending: bool = False


class Shards:
    """Runs each shard's work while this replica holds it, and cancels it otherwise.

    After a step of the wall clock the work starts afresh, so it may keep wall times. So it does after etcd was restored
    from a copy, so it may remember its own writes. `on_restore` is for what a service keeps outside that work.
    """

    def __init__(
        self,
        kube: Kube,
        namespace: str,
        service: str,
        identity: str,
        work: Mapping[str, Work],
        watermark_age: Callable[[], float],
        clock: ClockWatch | None = None,
        on_restore: Iterable[Callable[[], None]] = (),
    ) -> None:
        self._on_restore = on_restore
        self._clock = clock or ClockWatch()
        self._kube = kube
        self._namespace = namespace
        self._service = service
        self._identity = identity
        self._holder = f"{identity}_{secrets.token_hex(4)}"  # differs from that of an earlier life of this replica
        self._work = work
        self._known_shards = digest(sorted(work))
        self._watermark_age = watermark_age
        self._running: dict[str, _Tenure] = {}
        self._writes_land_until: dict[str, float] = {}  # by shard: those of all holders but the running one
        self._renewed = asyncio.Event()
        self._asked_to_leave = asyncio.Event()
        self._valid_until = 0.0
        self._term = 0  # goes up at each lapse: what was held before it is not held again by renewing
        self._renewals_seen: dict[str, Renewal] = {}  # by Lease
        self._news = LeaseNews(kube, namespace, f"{SERVICE_LABEL}={service}", RENEW_EVERY + LOOK_EVERY)
        self._problem = "has not renewed its Lease yet"

    def problem(self) -> str:
        return "" if time.monotonic() < self._valid_until else self._problem

    def leave(self) -> None:
        """Makes `run` hand over every shard and return. Cancelling it stops the work at once, and drains nothing."""
        self._asked_to_leave.set()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                renewing = group.create_task(self._keep_renewing())
                balancing = group.create_task(self._keep_balancing(group))
                listening = group.create_task(self._news.run())
                await self._asked_to_leave.wait()
                await stop_tasks(renewing, balancing, listening)
                await asyncio.gather(*map(self._leave_shard, self._running.values()))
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

    async def _keep_balancing(self, group: asyncio.TaskGroup) -> None:
        await self._renewed.wait()
        ours: set[str] | None = None  # None: the last look has failed
        list_at = 0.0
        while True:
            is_settled = self._running.keys() == ours and all(each.is_clock_steady() for each in self._running.values())
            if self._news.take() or not is_settled or time.monotonic() >= list_at:
                ours, list_at = None, time.monotonic() + LIST_AT_LEAST_EVERY
                with suppress(ApiError):  # the renewal reports what is wrong
                    ours = await self._rebalance(group)
            await asyncio.sleep(LOOK_EVERY)

    async def _keep_renewing(self) -> None:
        revision, answered_at, has_failed = 0, 0.0, False  # of the last renewal
        while True:
            next_at = time.monotonic() + RENEW_EVERY
            try:
                # A restore that takes a while leaves a gap in the renewals, and the next one would hide it.
                has_gap = has_failed or time.monotonic() - answered_at > RENEW_EVERY + 1
                if revision and has_gap and await self._is_undone(revision):
                    revision = 0
                    await self._start_afresh()
                before, revision = revision, await self._renew()
                answered_at, has_failed = time.monotonic(), False
                if revision < before:  # one that was too quick for a gap
                    next_at = answered_at
                    await self._start_afresh()
            except (ApiError, TimeoutError) as error:
                self._problem = f"cannot renew its Lease: {str(error) or 'no answer'}"
                log.warning("cannot renew the Lease", cause=str(error) or "no answer")
                next_at, has_failed = next_at - RENEW_EVERY + RENEW_AGAIN_AFTER, True
            await self._stop_if_lapsed()
            await asyncio.sleep(next_at - time.monotonic())

    async def _renew(self) -> int:
        """Returns the revision of etcd at which it did."""
        started = time.monotonic()
        spec = {
            "holderIdentity": self._holder,
            "leaseDurationSeconds": LEASE_DURATION,
            "renewTime": format_time(time.time() - self._clock.offset, "microseconds"),
        }
        age = f"{self._watermark_age():.1f}s"
        metadata = {"annotations": {WATERMARK_AGE_ANNOTATION: age, SHARDS_ANNOTATION: self._known_shards}}
        if warnings := self._clock.warnings():
            metadata["annotations"][CLOCK_WARNING_ANNOTATION] = "; ".join(warnings)
        async with asyncio.timeout(STOP_AFTER / 2):
            lease = await self._kube.apply(LEASES, self._lease(self._replica_lease, metadata, spec))
        await self._stop_if_lapsed()
        self._valid_until = started + STOP_AFTER
        self._renewed.set()
        return revision_of(version_of(lease))

    async def _is_undone(self, revision: int) -> bool:
        """Whether our renewal at that revision is missing from etcd. Our other writes may then be, too."""
        async with asyncio.timeout(STOP_AFTER / 2):
            found = await self._kube.list(LEASES, self._namespace, fields=f"metadata.name={self._replica_lease}")
        return not found or revision_of(version_of(found[0])) < revision

    async def _start_afresh(self) -> None:
        log.warning("the Lease is gone or etcd went back, so all work starts again")
        self._valid_until = 0.0
        await self._stop_if_lapsed()
        for forget in self._on_restore:
            forget()

    async def _stop_if_lapsed(self) -> None:
        if time.monotonic() >= self._valid_until:
            self._term += 1
            for shard in list(self._running):
                await self._stop(shard)

    async def _rebalance(self, group: asyncio.TaskGroup) -> set[str]:
        """Returns the shards that should be ours."""
        term = self._term
        leases = await self._kube.list(LEASES, self._namespace, labels=f"{SERVICE_LABEL}={self._service}")
        by_shard = {lease["metadata"]["labels"].get(SHARD_LABEL): lease for lease in leases}
        replicas = await self._living([lease for lease in leases if SHARD_LABEL not in lease["metadata"]["labels"]])
        alive = [_holder_of(lease) or "" for lease in replicas]
        if self._holder not in alive:
            ours = set()
        elif self._are_alike(replicas):
            ours = {shard for shard, holder in assign(list(self._work), alive).items() if holder == self._holder}
        else:
            others = set(alive) - {self._holder}
            ours = {shard for shard in self._work if _holder_of(by_shard.get(shard)) not in others}
        kept = {shard for shard in ours if _holder_of(by_shard.get(shard)) == self._holder}
        ending = [each for shard, each in self._running.items() if shard not in kept or not each.is_clock_steady()]
        await asyncio.gather(*map(self._drain, ending))
        for shard in self._work:
            lease = by_shard.get(shard)
            holder = _holder_of(lease)
            if holder == self._holder and shard not in ours:
                await self._write_holder(shard, lease, "")
            elif shard in ours and shard not in self._running and (holder == self._holder or holder not in alive):
                if lease and holder != self._holder:
                    self._expect_writes(shard, min(seconds_in(lease, WRITES_LAND_ANNOTATION), WRITES_LAND_WITHIN))
                # Written even if it names us already: after a lapse, a rival may be about to take it.
                self._start(group, shard, await self._write_holder(shard, lease, self._holder), term)
        return ours

    def _are_alike(self, replicas: list[Json]) -> bool:
        return all(annotations_of(lease).get(SHARDS_ANNOTATION) == self._known_shards for lease in replicas)

    async def _living(self, replicas: list[Json]) -> list[Json]:
        now, alive, seen = time.monotonic(), [], {}
        for lease in replicas:
            name, version = lease["metadata"]["name"], lease["metadata"]["resourceVersion"]
            sightings = self._renewals_seen.get(name), self._news.renewals.get(name), Renewal(version, now)
            seen[name] = min(each for each in sightings if each and each.version == version)
            if now - seen[name].seen_at < LEASE_DURATION:
                alive.append(lease)
            else:  # fails with a conflict if it has just been renewed after all
                await self._kube.delete(LEASES, name, self._namespace, {"preconditions": {"resourceVersion": version}})
        self._renewals_seen = seen
        return alive

    async def _write_holder(self, shard: str, lease: Json | None, holder: str) -> Json:
        metadata = {"labels": {SHARD_LABEL: shard}}
        if not holder:
            metadata["annotations"] = {WRITES_LAND_ANNOTATION: f"{self._writes_land_within(shard):.3f}s"}
        spec = {"holderIdentity": holder, "acquireTime": format_time(time.time(), "microseconds")}
        body = self._lease(f"{self._service}-{shard}", metadata, spec)
        if lease is None:
            return await self._kube.create(LEASES, body)
        body["metadata"]["resourceVersion"] = lease["metadata"]["resourceVersion"]
        return await self._kube.replace(LEASES, body)

    def _expect_writes(self, shard: str, within: float) -> None:
        self._writes_land_until[shard] = time.monotonic() + max(within, self._writes_land_within(shard))

    def _writes_land_within(self, shard: str) -> float:
        return max(self._writes_land_until.get(shard, 0.0) - time.monotonic(), 0.0)

    def _start(self, group: asyncio.TaskGroup, name: str, lease: Json, term: int) -> None:
        self._clock.look()
        is_clock_steady = self._clock.steadiness()

        def is_valid() -> bool:
            return self._term == term and time.monotonic() < self._valid_until and is_clock_steady()

        def held() -> bool:
            return is_valid() and not tenure.is_ending

        if is_valid():
            shard = Shard(name, time.time(), held, self._writes_land_within(name))
            task = group.create_task(self._work[name](shard))
            tenure = self._running[name] = _Tenure(shard, lease, task, is_clock_steady)
            SHARD_HELD.labels(name).set(1)
            log.info("took a shard", shard=name, earlier_writes_land_within=round(shard.inherited_writes_land_within))

    async def _leave_shard(self, tenure: _Tenure) -> None:
        if await self._drain(tenure):
            with suppress(ApiError, TimeoutError):  # then our successor assumes the worst
                async with asyncio.timeout(1):
                    await self._write_holder(tenure.shard.name, tenure.lease, "")

    async def _drain(self, tenure: _Tenure) -> bool:
        """Lets the work's writes finish, briefly, and stops it. Returns whether they did."""
        tenure.is_ending = True
        checks, give_up_at, drained = tenure.shard.drain_checks, time.monotonic() + DRAIN_WITHIN, False
        # Work that was cancelled meanwhile has nothing in flight either, but only because it has lost count.
        while checks and not tenure.task.cancelling() and time.monotonic() < give_up_at:
            if drained := all(is_drained() for is_drained in checks):
                break
            await asyncio.sleep(0.01)
        await self._stop(tenure.shard.name, drained)
        return drained

    async def _stop(self, name: str, drained: bool = False) -> None:
        if tenure := self._running.pop(name, None):
            tenure.is_ending = True
            if not drained:
                self._expect_writes(name, WRITES_LAND_WITHIN)
            await stop_tasks(tenure.task)
            SHARD_HELD.labels(name).set(0)
            log.info("gave up a shard", shard=name, drained=drained)
