"""A nats-server, and the hosts of services on it."""

import os
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import orjson
from nats.js.errors import NotFoundError
from rich.console import Console

from loadtest.synthetic.store import Change
from loadtest.usage import peak_mebibytes
from loadtest.waiting import until_passes
from readygate.bus import Bus, BusAddress
from readygate.bus.wire import WATERMARK, subject_of
from readygate.errors import ReadygateError
from readygate.events.topics import AUDIT, TOPICS
from readygate.events.watermark import complete_at
from readygate.kube.client import PAGE_SIZE, Json
from readygate_cli.sandbox import probes
from readygate_cli.sandbox.programs import NATS, find
from readygate_cli.sandbox.supervisor import Child, Launch
from readygate_cli.sandbox.workspace import LOOPBACK, Workspace, open_workspace

PATIENCE = 600.0


@dataclass(frozen=True)
class Reading:
    cpu: float
    events: float
    complete_at: dict[str, float]  # by input

    def speed_since(self, earlier: "Reading") -> float:
        """Events for each second of CPU."""
        return (self.events - earlier.events) / (self.cpu - earlier.cpu)


class Host:
    def __init__(self, child: Child, report: Path) -> None:
        self.child = child
        self.started_at = time.time()
        self._report = report

    def read(self) -> Reading:
        if self.child.process.poll() is not None:
            raise ChildProcessError(f"{self.child.launch.name} has ended: see {self.child.log}")
        return Reading(**orjson.loads(self._report.read_bytes())) if self._report.exists() else Reading(0, 0, {})

    def mebibytes(self) -> float:
        return peak_mebibytes(self.child.process.pid)

    async def passes(self, moment: float) -> Reading:
        """Waits until it has read all its inputs up to that moment."""

        async def probe() -> None:
            if complete_at(self.read().complete_at) < moment:
                raise ReadygateError(f"{self.child.launch.name} does not catch up: see {self.child.log}")

        await until_passes(probe, PATIENCE)
        return self.read()

    async def reads_more_than(self, earlier: Reading) -> Reading:
        """On a busy machine, a short run can end before its first event has come through."""

        async def probe() -> None:
            if self.read().events <= earlier.events:
                raise ReadygateError(f"no event has reached {self.child.launch.name}: is one of the rates 0?")

        await until_passes(probe)
        return self.read()


class Lab:
    def __init__(self, workspace: Workspace, port: int) -> None:
        self._url = f"nats://{LOOPBACK}:{port}"
        self.bus = Bus(BusAddress(self._url))
        self.hosts: dict[tuple[str, str], Host] = {}
        self.page_port = workspace.reserve_port()  # the dashboard's
        self._workspace = workspace

    def start(self, service: str, mode: str) -> Host:
        folder, name = self._workspace.config, f"{service}-{mode}"
        (folder / f"{name}.report").unlink(missing_ok=True)
        command: list[str | Path] = [sys.executable, "-m", "loadtest.synthetic.host", service, mode, self._url, folder]
        paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
        variables = {"PYTHONPATH": os.pathsep.join(paths), "READYGATE_PAGE_PORT": str(self.page_port)}
        launch = Launch(name, command, 0, environment=os.environ | variables)
        child = Child(launch, self._workspace.logs / f"{name}.log")
        host = self.hosts[service, mode] = Host(child, folder / f"{name}.report")
        return host

    def stop_hosts(self) -> None:
        while self.hosts:
            _end(self.hosts.popitem()[1].child)

    async def published(self, service: str, moment: float) -> None:
        """Waits until each topic of the service has a watermark from after that moment."""
        manager = (await self.bus.connect()).jsm(timeout=PATIENCE)

        async def probe() -> None:
            for host in self.hosts.values():
                host.read()
            for topic in TOPICS:
                if topic.publisher == service and topic is not AUDIT:
                    covered = 0.0
                    with suppress(NotFoundError):
                        last = await manager.get_last_msg(topic.stream, subject_of(topic, None))
                        covered = complete_at(WATERMARK.validate_json(last.data or b"{}").times)
                    if covered < moment:
                        raise ReadygateError(f"the topic {topic.name} does not catch up")

        await until_passes(probe, PATIENCE)

    async def wipe(self) -> None:
        manager = (await self.bus.connect()).jsm(timeout=PATIENCE)
        for topic in TOPICS:
            with suppress(NotFoundError):
                await manager.delete_stream(topic.stream)

    def write_lists(self, changes: Iterable[Change]) -> None:
        """The pages that a hosted condition-watcher will be given."""
        items: dict[str, list[Json | None]] = defaultdict(list)
        pages: dict[str, int] = defaultdict(int)

        def write(plural: str, is_last: bool) -> None:
            page = {"metadata": {"continue": "" if is_last else str(pages[plural] + 1)}, "items": items.pop(plural)}
            (self._workspace.config / f"{plural}-{pages[plural]}.json").write_bytes(orjson.dumps(page))
            pages[plural] += 1

        for resource, _, raw in changes:
            if len(items[resource.plural]) == PAGE_SIZE:
                write(resource.plural, is_last=False)
            items[resource.plural].append(raw)
        for plural in list(items):
            write(plural, is_last=True)


def _end(child: Child) -> None:
    child.process.kill()
    child.process.wait()


@asynccontextmanager
async def running_lab(console: Console, folder: Path) -> AsyncIterator[Lab]:
    with open_workspace(folder) as workspace:
        port, store = workspace.reserve_port(), workspace.folder / "nats"
        command: list[str | Path] = [find(NATS, console), "-js", "-a", LOOPBACK, "-p", str(port), "-sd", store]
        server, lab = Child(Launch("nats-server", command, port), workspace.logs / "nats.log"), Lab(workspace, port)
        try:
            await until_passes(probes.listens(port))
            yield lab
        finally:
            lab.stop_hosts()
            await lab.bus.close()
            _end(server)
            for page in workspace.config.glob("*.json"):
                page.unlink()
