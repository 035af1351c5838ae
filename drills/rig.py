"""A sandbox whose services reach the API server and NATS through the drill's proxies, one pair for each replica."""

import asyncio
import random
import signal
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from rich.console import Console

from drills.api_proxy import ApiProxy, api_proxy
from drills.bus_proxy import BusProxy, bus_proxy
from drills.observer import until
from readygate.services import GATE_RELEASER
from readygate_cli.sandbox.cluster import Sandbox, running_sandbox
from readygate_cli.sandbox.programs import find_programs
from readygate_cli.sandbox.supervisor import Child, Launch
from readygate_cli.sandbox.workspace import Workspace

RELEASER_WRITES = 4  # what a frozen holder may overshoot by; the default, 16, would hide the tenants' small limits


class Rig:
    sandbox: Sandbox

    def __init__(self, replicas: Mapping[str, int], seed: int, held: AsyncExitStack) -> None:
        self.api_proxies: dict[str, ApiProxy] = {}  # by replica
        self.bus_proxies: dict[str, BusProxy] = {}
        self._replicas = replicas
        self._chance = random.Random(seed)
        self._held = held
        self._ended: Counter[str] = Counter()

    def children(self, *names: str) -> list[Child]:
        return [child for child in self.sandbox.supervisor.children if child.launch.name in names]

    def unprovoked_deaths(self) -> dict[str, int]:
        deaths = {child.launch.identity: child.deaths for child in self.sandbox.supervisor.children}
        return dict(Counter(deaths) - self._ended)

    @asynccontextmanager
    async def down(self, children: list[Child], signal_number: int = signal.SIGKILL) -> AsyncIterator[None]:
        """They have ended within the block, and have been started again after it."""
        for child in children:
            self._ended[child.launch.identity] += child.process.poll() is None
            child.kept_down = True
            child.process.send_signal(signal_number)
        deaths = [child.deaths for child in children]
        try:
            await until(lambda: all(child.process.poll() is not None for child in children))
            yield
        finally:
            for child in children:
                child.kept_down = False
        await until(lambda: all(child.deaths > before for child, before in zip(children, deaths, strict=True)))

    async def reroute(self, workspace: Workspace, launches: list[Launch]) -> list[Launch]:
        wanted = launches[: self._replicas.get(launches[0].name, 1)]
        return await asyncio.gather(*(self._behind_proxies(workspace, launch) for launch in wanted))

    async def _behind_proxies(self, workspace: Workspace, launch: Launch) -> Launch:
        environment, name = dict(launch.environment), launch.identity
        original = Path(environment["READYGATE_KUBECONFIG"])
        proxy = self.api_proxies[name] = await self._held.enter_async_context(api_proxy(original, self._chance))
        kubeconfig = proxy.write_kubeconfig(original, workspace.config / f"{name}.kubeconfig")
        environment["READYGATE_KUBECONFIG"] = str(kubeconfig)
        if urls := environment.get("READYGATE_NATS_URL"):
            ports = [urlsplit(url).port or 0 for url in urls.split(",")]
            self.bus_proxies[name] = await self._held.enter_async_context(bus_proxy(ports, self._chance))
            environment["READYGATE_NATS_URL"] = ",".join(self.bus_proxies[name].urls)
        if launch.name == GATE_RELEASER:
            environment["READYGATE_CONCURRENT_WRITES"] = str(RELEASER_WRITES)
        return replace(launch, environment=environment)


@asynccontextmanager
async def running_rig(
    console: Console, folder: Path, replicas: Mapping[str, int], nats_servers: int, seed: int
) -> AsyncIterator[Rig]:
    """`replicas` is by service, and one for a service that it does not name."""
    programs, most = find_programs(console), max(replicas.values())
    async with AsyncExitStack() as held:
        rig = Rig(replicas, seed, held)
        quiet = Console(quiet=True)
        async with running_sandbox(programs, quiet, folder, most, (), nats_servers, rig.reroute) as rig.sandbox:
            yield rig
