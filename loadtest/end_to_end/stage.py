"""A sandbox as the rows use it: through its API server, and the metrics of its processes."""

import asyncio
import json
import os
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample
from rich.console import Console

from loadtest import objects
from loadtest.end_to_end.client import Client, bare_client, for_each
from loadtest.end_to_end.layouts import laid_out
from loadtest.results import Figure, Layout, Trial
from loadtest.usage import cpu_seconds
from loadtest.waiting import until_passes
from readygate.errors import ReadygateError
from readygate.events.watermark import CLOCK_SKEW
from readygate.kube import Kube, connect
from readygate.kube.client import Json
from readygate.kube.resources import NAMESPACES, NODES
from readygate.services import GATE_RELEASER, GROUP_PLANNER, SERVICES, TAINT_WRITER
from readygate_cli.demo import fleet
from readygate_cli.sandbox import probes
from readygate_cli.sandbox.cluster import OPTIONAL_PROCESSES, running_sandbox
from readygate_cli.sandbox.control_plane import API_SERVER
from readygate_cli.sandbox.programs import find_programs
from readygate_cli.sandbox.supervisor import Child
from readygate_cli.sandbox.workspace import LOOPBACK, STATE_FILE

REQUESTS, WRITES = "apiserver_request_total", "POST|PUT|PATCH|APPLY|DELETE"
QUEUE_DEPTH = "readygate_workqueue_depth"

Run = Callable[[Layout, bool], Awaitable[None]]  # with whether it is the floor's


@dataclass
class Stage:
    folder: Path
    kube: Kube
    client: Client
    services: list[Child]  # none on a sandbox that is not ours to stop

    def process(self, name: str) -> Json:
        return dict(self._processes()[name][0])

    def _processes(self) -> Json:
        return dict(json.loads((self.folder / STATE_FILE).read_text())["processes"])

    @asynccontextmanager
    async def client_of(self, service: str) -> AsyncIterator[Client]:
        """The bare client, with the service's account."""
        kubeconfig = self.folder / "config" / f"{service}.kubeconfig"
        async with connect(str(kubeconfig), agent="bench") as kube, bare_client(kube.credentials) as client:
            yield client

    async def namespace(self, managed: bool = True) -> str:
        name = f"bench-{secrets.token_hex(4)}"
        await self.client.create(NAMESPACES, fleet.namespace(name) if managed else {"metadata": {"name": name}})
        return name

    async def add_nodes(self, count: int, taints: list[Json] | None = None, driver_works: bool = True) -> list[str]:
        """With `taints` in place of the not-ready taint that every new node gets."""

        async def add(number: int) -> None:
            await self.client.create(NODES, objects.node(number, driver_works))
            if taints is not None:
                await self.client.patch(NODES, objects.node_name(number), {"spec": {"taints": taints}})

        await for_each(range(count), add)
        return [objects.node_name(number) for number in range(count)]

    @asynccontextmanager
    async def without_readygate(self) -> AsyncIterator[None]:
        """For the floor. Services and admission policies that only saw its writes would slow it, and flatter us."""
        async with self.stopped(SERVICES), self.without_policies():
            yield

    @asynccontextmanager
    async def stopped(self, services: Collection[str]) -> AsyncIterator[None]:
        children = [child for child in self.services if child.launch.name in services]
        for child in children:
            child.kept_down = True
            child.process.terminate()  # so that the next holders need not wait for writes that may still land
        for child in children:
            await asyncio.to_thread(child.process.wait)
        yield
        for child in children:
            child.kept_down = False
        for child in children:
            await until_passes(probes.answers(child.launch.port, "/readyz"))
        if children:
            await self.settle(beyond=CLOCK_SKEW)  # a new holder waits for that long

    @asynccontextmanager
    async def without_policies(self) -> AsyncIterator[None]:
        bindings = await self.kube.list(probes.BINDINGS) if self.services else []
        for binding in bindings:
            await self.kube.delete(probes.BINDINGS, binding["metadata"]["name"])
        await self.load_policies()
        yield
        for binding in bindings:
            await self.kube.create(
                probes.BINDINGS, {"metadata": {"name": binding["metadata"]["name"]}, "spec": binding["spec"]}
            )
        await self.load_policies()

    async def in_pairs(self, trial: Trial, run: Run, prepare: Callable[[], Awaitable[None]]) -> None:
        """The floor and Readygate take turns, in each layout. `prepare` comes first, while Readygate is away."""

        async def in_each_layout(is_floor: bool) -> None:
            for layout in trial.layouts:
                trial.show(f"pair {pair + 1} of {trial.pairs}, {'the floor' if is_floor else 'Readygate'}, {layout}")
                if not is_floor:
                    await self.come_to_rest()
                with self.laid_out(layout):
                    await run(layout, is_floor)

        for pair in range(trial.pairs):
            async with self.without_readygate():
                if not pair:
                    trial.show("preparing")
                    await prepare()
                await in_each_layout(is_floor=True)
            await in_each_layout(is_floor=False)

    def laid_out(self, layout: Layout) -> AbstractContextManager[None]:
        return laid_out(layout, self._pids())

    def _pids(self) -> dict[str, int]:
        return {name: each[0]["pid"] for name, each in self._processes().items()} | {"the load": os.getpid()}

    async def load_policies(self) -> None:
        if self.services:
            async with probes.policies_in_force(self.kube) as probe:
                await until_passes(probe)

    async def settle(self, beyond: float = 0.0) -> None:
        """Waits until the writers' watermarks cover all that has happened."""
        since = time.time() + beyond

        async def has_passed() -> None:
            for name in (TAINT_WRITER, GATE_RELEASER, GROUP_PLANNER):
                asked_at = time.time()
                for sample in await self.metric(name, "readygate_watermark_age_seconds"):
                    if asked_at - sample.value < since:
                        raise ReadygateError(f"{name} is behind on {sample.labels['input']}")

        await until_passes(has_passed)

    async def metric(self, process: str, name: str) -> list[Sample]:
        credentials, is_kubernetes = self.kube.credentials, process.startswith("kube-")
        url = f"{'https' if is_kubernetes else 'http'}://{LOOPBACK}:{self.process(process)['port']}/metrics"
        headers = {"Authorization": credentials.authorization} if process == API_SERVER else {}
        async with aiohttp.request("GET", url, ssl=credentials.tls, headers=headers, raise_for_status=True) as response:
            lines = [line for line in (await response.text()).splitlines() if line.startswith((name + "{", name + " "))]
        return [sample for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples]

    @asynccontextmanager
    async def accounting(
        self, trial: Trial, layout: Layout, what: str, count: int, is_floor: bool
    ) -> AsyncIterator[None]:
        """Notes where the CPU went during the block, for each of `count` objects, and what the API server allocated.

        That follows its work closely, and does not drift with the machine's speed.
        """
        pids, first, second = self._pids(), await self._allocated(), await self._allocated()
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        yield
        for name, pid in pids.items():
            if spent := cpu_seconds(pid) - before[name]:
                trial.in_layout(layout, f"CPU for {what}: {name}", "ms").add(1000 * spent / count, is_floor)
        allocated = await self._allocated() - second - (second - first)  # less what asking takes
        trial.in_layout(layout, f"the API server allocates for {what}", "KiB").add(allocated / 1024 / count, is_floor)

    async def _allocated(self) -> float:
        return (await self.metric(API_SERVER, "go_memstats_alloc_bytes_total"))[0].value

    @asynccontextmanager
    async def counting_writes(self, figure: Figure, count: int, causes: int) -> AsyncIterator["Increase"]:
        """For each of `count` objects, with the statuses and Events that follow the block.

        Leases are left out, and so are the benchmark's own writes, the `causes`.
        """
        await self.come_to_rest()
        async with self.counting(API_SERVER, REQUESTS) as requests:
            yield requests
            await self.come_to_rest()
        figure.runs.append((requests.of(verb=WRITES) - requests.of(verb=WRITES, resource="leases") - causes) / count)

    async def come_to_rest(self) -> None:
        """Waits until the statuses and Events of all that has happened are written."""

        async def has_passed() -> None:
            for name in (TAINT_WRITER, GATE_RELEASER, GROUP_PLANNER):
                if any(sample.value for sample in await self.metric(name, QUEUE_DEPTH)):
                    raise ReadygateError(f"{name} still has work queued")

        await self.settle()
        await until_passes(has_passed, 300)
        await self.settle()  # a status rests for 2 s before it is queued again

    @asynccontextmanager
    async def counting(self, process: str, name: str) -> AsyncIterator["Increase"]:
        increase = Increase(await self.metric(process, name), [])
        yield increase
        increase.after = await self.metric(process, name)


@dataclass
class Increase:
    """Of a counter, over a block."""

    before: list[Sample]
    after: list[Sample]

    def of(self, **labels: str) -> float:
        """Over the series that have these labels. `a|b` stands for either value."""

        def total(samples: list[Sample]) -> float:
            return sum(s.value for s in samples if all(s.labels[k] in v.split("|") for k, v in labels.items()))

        return total(self.after) - total(self.before)


@asynccontextmanager
async def stage_on(folder: Path, services: Collection[Child] = ()) -> AsyncIterator[Stage]:
    async with connect(str(folder / "kubeconfig"), agent="bench") as kube, bare_client(kube.credentials) as client:
        yield Stage(folder, kube, client, list(services))


@asynccontextmanager
async def fresh_stage(
    console: Console, folder: Path, also: Collection[str] = (), replicas: int = 1
) -> AsyncIterator[Stage]:
    """A new sandbox with the services, and of its other optional processes only those in `also`."""
    without = set(OPTIONAL_PROCESSES) - {*SERVICES, *also}
    async with running_sandbox(find_programs(console), Console(quiet=True), folder, replicas, without) as sandbox:
        services = [child for child in sandbox.supervisor.children if child.launch.name in SERVICES]
        async with stage_on(sandbox.workspace.folder, services) as stage:
            yield stage
