"""A loopback proxy in front of the NATS servers, which can cut a client off, and duplicate or reorder its events."""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from enum import StrEnum, auto
from functools import partial

from readygate_cli.sandbox.workspace import LOOPBACK

_WITH_PAYLOAD = (b"MSG", b"HMSG", b"PUB", b"HPUB")  # the last word of their first line is the payload's size
EVENTS_BETWEEN = (1, 2, 3, 4, 5)  # one strike and the next


class Noise(StrEnum):
    PARTITION = auto()  # nothing passes, and what was sent arrives late
    DUPLICATE = auto()
    REORDER = auto()


class BusProxy:
    def __init__(self, chance: random.Random) -> None:
        self.urls: list[str] = []
        self.hits: Counter[Noise] = Counter()
        self.connections: set[asyncio.StreamWriter] = set()
        self._chance = chance
        self._noise: Noise | None = None
        self._healed = asyncio.Event()
        self._events_until_strike = 0

    @contextmanager
    def doing(self, noise: Noise) -> Iterator[None]:
        self._noise, self._events_until_strike = noise, 0
        self._healed.clear()
        try:
            yield
        finally:
            self._noise = None
            self._healed.set()

    async def relay(self, port: int, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        ends = [to_client]
        self.connections.add(to_client)
        try:
            with suppress(OSError, ExceptionGroup):  # one side has hung up
                from_server, to_server = await asyncio.open_connection(LOOPBACK, port)
                ends.append(to_server)
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._pump(from_client, to_server))
                    tasks.create_task(self._pump(from_server, to_client))
        finally:
            self.connections.discard(to_client)
            for end in ends:
                end.close()

    async def _pump(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        """In both directions: what a publisher sends, and what a reader is sent."""
        overtaken = b""
        while True:
            frame = await source.readuntil(b"\r\n")
            words, is_event = frame.split(), False
            if words and words[0] in _WITH_PAYLOAD:
                frame += await source.readexactly(int(words[-1]) + 2)
                is_event = words[1].startswith(b"readygate.")
            while self._noise is Noise.PARTITION:
                self.hits[Noise.PARTITION] += 1
                await self._healed.wait()
            if is_event and overtaken:
                frame, overtaken = frame + overtaken, b""
            elif is_event and self._noise and self._is_time_to_strike():
                self.hits[self._noise] += 1
                frame, overtaken = (frame + frame, b"") if self._noise is Noise.DUPLICATE else (b"", frame)
            sink.write(frame)
            await sink.drain()

    def _is_time_to_strike(self) -> bool:
        is_time = not self._events_until_strike
        self._events_until_strike = self._chance.choice(EVENTS_BETWEEN) if is_time else self._events_until_strike - 1
        return is_time


@asynccontextmanager
async def bus_proxy(ports: list[int], chance: random.Random) -> AsyncIterator[BusProxy]:
    """With one URL for each of the servers on these loopback ports."""
    proxy = BusProxy(chance)
    async with AsyncExitStack() as servers:
        for port in ports:
            server = await asyncio.start_server(partial(proxy.relay, port), LOOPBACK, 0)
            servers.callback(server.close)
            proxy.urls.append(f"nats://{LOOPBACK}:{server.sockets[0].getsockname()[1]}")
        try:
            yield proxy
        finally:
            for connection in proxy.connections:
                connection.close()
