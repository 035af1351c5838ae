"""Starts a service, supervises its tasks, and stops it cleanly."""

import asyncio
import gc
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import structlog
import uvloop
from prometheus_client import Gauge

from readygate import __version__
from readygate.bus import Bus, Publisher, Table
from readygate.collector import tune_collector as tune_collector
from readygate.errors import ReadygateError
from readygate.events.topics import ANSWERS, Topic
from readygate.kube import Kube, connect
from readygate.runtime.clock import ClockWatch
from readygate.runtime.guarded_table import GuardedTable
from readygate.runtime.http import health_app, serve
from readygate.runtime.logs import configure_logs
from readygate.runtime.settings import BusSettings, Settings, read_settings
from readygate.runtime.shards import Shard, Shards, Work

log = structlog.get_logger()
S = TypeVar("S", bound=Settings)
E = TypeVar("E")

BUILD_INFO = Gauge("readygate_build_info", "Always 1.", ["service", "version"])
WATERMARK_AGE = Gauge("readygate_watermark_age_seconds", "How far behind the cluster an input is.", ["input"])


@dataclass
class Context(Generic[S]):
    """What a service is given to work with."""

    name: str
    settings: S
    kube: Kube
    tasks: asyncio.TaskGroup
    connected_bus: Bus | None
    readiness: list[Callable[[], str]] = field(default_factory=list)  # each returns what is wrong, or ""
    ages: dict[str, Callable[[], float]] = field(default_factory=dict)
    clock: ClockWatch = field(default_factory=ClockWatch)
    on_restore: list[Callable[[], None]] = field(default_factory=list)  # see `Shards`
    sharing: dict[Shards, asyncio.Task[None]] = field(default_factory=dict)

    @property
    def bus(self) -> Bus:
        assert self.connected_bus, "only a service with BusSettings has a bus"
        return self.connected_bus

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """If it fails, the process ends."""
        self.tasks.create_task(work)

    def follow(self, topic: Topic[E]) -> Table[E]:
        """Answers do not count toward the service's health, since nothing waits for them."""
        is_input = topic not in ANSWERS
        table = GuardedTable(self.bus, topic, self.clock) if is_input else Table(self.bus, topic)
        self.spawn(table.run())
        if is_input:
            self.ages[topic.name] = table.age
            WATERMARK_AGE.labels(topic.name).set_function(table.age)
        return table

    def publisher(self, topic: Topic[E], shard: Shard) -> Publisher[E]:
        """Run it within the shard's work."""
        return Publisher(self.bus, topic, shard.held)

    @contextmanager
    def reporting_age(self, name: str, age: Callable[[], float]) -> Iterator[None]:
        """For an input that is followed only for a while."""
        self.ages[name] = age
        WATERMARK_AGE.labels(name).set_function(age)
        try:
            yield
        finally:
            del self.ages[name]
            WATERMARK_AGE.remove(name)

    def share(self, work: Mapping[str, Work]) -> None:
        """Runs each shard's work on one replica at a time."""
        assert isinstance(self.settings, BusSettings)
        namespace, identity = self.settings.namespace, self.settings.identity
        shards = Shards(self.kube, namespace, self.name, identity, work, self._oldest_age, self.clock, self.on_restore)
        self.readiness.append(shards.problem)
        self.sharing[shards] = self.tasks.create_task(shards.run())

    async def hand_over(self) -> None:
        for shards, running in self.sharing.items():
            shards.leave()
            await asyncio.wait([running])

    def problems(self) -> list[str]:
        return [problem for check in self.readiness if (problem := check())]

    def _oldest_age(self) -> float:
        return max((age() for age in self.ages.values()), default=0.0)


@dataclass(frozen=True)
class Service(Generic[S]):
    name: str
    settings: type[S]
    start: Callable[[Context[S]], None]  # spawns the service's tasks
    serves_in_an_outage: bool = False  # it starts, and is ready, without the API server and NATS


async def collect_garbage(at_most_every: float = 30.0) -> None:
    """A broken connection leaves cycles, and at our thresholds the old ones would stay for days."""
    gc.freeze()  # what was imported need not be walked again
    took = 0.0
    while True:
        await asyncio.sleep(max(at_most_every, 1000 * took))  # a large heap is walked rarely
        started = time.thread_time()
        gc.collect()
        took = time.thread_time() - started


def run_service(service: Service[S], arguments: Sequence[str]) -> None:
    settings = read_settings(service.settings, f"readygate run {service.name}", arguments)
    configure_logs(service.name, settings.log_level)
    BUILD_INFO.labels(service.name, __version__).set(1)
    tune_collector()
    try:
        uvloop.run(until_signalled(_run(service, settings)))
    except ExceptionGroup as errors:
        first: BaseException = errors
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        if isinstance(first, ReadygateError):
            raise first from None
        log.error("a task failed", exc_info=errors)
        sys.exit(1)


async def until_signalled(work: Awaitable[None]) -> None:
    """Cancels `work` on SIGTERM or SIGINT, and lets it clean up."""
    task = asyncio.ensure_future(work)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    with suppress(asyncio.CancelledError):
        await task


async def _run(service: Service[S], settings: S) -> None:
    bus = Bus(settings.bus_address, settings.stream_replicas) if isinstance(settings, BusSettings) else None
    contexts: list[Context[S]] = []
    health = health_app(lambda: contexts[0].problems() if contexts else ["is starting"])
    async with (
        connect(settings.kubeconfig, settings.context, agent=f"readygate-{service.name}", patience=0) as kube,
        serve(health, settings.host, settings.port),
    ):
        try:
            if not service.serves_in_an_outage:
                await _wait_for_dependencies(kube, bus, settings.startup_wait)
            async with asyncio.TaskGroup() as tasks:
                context = Context(service.name, settings, kube, tasks, bus)
                if bus and not service.serves_in_an_outage:
                    context.readiness.append(lambda: "" if bus.connected else "is not connected to NATS")
                context.spawn(collect_garbage())
                context.spawn(context.clock.run(kube))
                service.start(context)
                contexts.append(context)
                log.info("started", version=__version__)
                try:
                    await asyncio.Future()
                finally:
                    # A signal cancels us, and the group's tasks only when we leave it: until then writes can finish.
                    await context.hand_over()
        finally:
            if bus:
                await bus.close()


async def _wait_for_dependencies(kube: Kube, bus: Bus | None, patience: float) -> None:
    give_up_at = time.monotonic() + patience
    while True:
        try:
            await kube.require_crds()
            if bus:
                await bus.connect()
            return
        except ReadygateError:
            if time.monotonic() >= give_up_at:
                raise
        await asyncio.sleep(0.5)
