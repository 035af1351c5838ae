"""The connection to NATS. Whatever runs on it starts again from nothing when it breaks."""

import asyncio
import ssl
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import nats.errors
import structlog
from nats.aio.client import Client
from nats.js.api import StreamConfig, StreamState
from nats.js.errors import NotFoundError
from prometheus_client import Counter

from readygate.backoff import backoff
from readygate.errors import ReadygateError
from readygate.tasks import stop_tasks

log = structlog.get_logger()

Session = Callable[[Client], Coroutine[Any, Any, None]]

REQUEST_TIMEOUT = 5.0
RESYNCS = Counter("readygate_bus_resyncs", "Times that a topic was read or published again from the start.", ["topic"])


class BrokenStream(Exception):
    """The stream is no longer what we took it to be."""


BUS_ERRORS = (BrokenStream, nats.errors.Error, TimeoutError, OSError)


@dataclass(frozen=True, slots=True)
class BusAddress:
    url: str  # or several, with commas between
    user: str = ""
    password: str = field(default="", repr=False)
    ca_file: str | None = None
    tls_name: str | None = None  # the name in the server's certificate, if it is not the URL's

    def __str__(self) -> str:
        """Without any password that a URL holds."""
        return ",".join(urlsplit(url).netloc.rpartition("@")[2] for url in self.url.split(","))


def inbox_prefix(user: str) -> str:
    """Replies are private to each user."""
    return f"_INBOX.{user or 'anonymous'}"


class Bus:
    def __init__(self, address: BusAddress, replicas: int = 1) -> None:
        self._address = address
        self._replicas = replicas
        self._client: Client | None = None
        self._closed = asyncio.Event()
        self._connecting = asyncio.Lock()

    @property
    def connected(self) -> bool:
        return self._client is not None and self._client.is_connected

    async def connect(self) -> Client:
        """The live client, made anew if need be. The library's own reconnection would hide a wiped server from us."""
        async with self._connecting:
            if self._client is None or not self._client.is_connected:
                await self.close()
                self._client, self._closed = await self._dial()
            return self._client

    async def close(self) -> None:
        client, self._client = self._client, None
        self._closed.set()
        if client:
            with suppress(*BUS_ERRORS):
                async with asyncio.timeout(1):
                    await client.close()

    async def keep(self, topic: str, session: Session) -> None:
        """Runs `session` for ever: again after each failure of the bus, and at once if the connection closes."""
        failures, last_cause, loop = 0, "", asyncio.get_running_loop()
        while True:
            started = loop.time()
            try:
                await self._run_once(session)
            except* (ReadygateError, *BUS_ERRORS) as errors:
                failures = 1 if loop.time() - started > 2 * REQUEST_TIMEOUT else failures + 1
                cause = str(errors.exceptions[0]) or type(errors.exceptions[0]).__name__
                if failures == 1 or cause != last_cause:
                    log.warning("starting a topic again", topic=topic, cause=cause)
                    RESYNCS.labels(topic).inc()
                last_cause = cause
            await asyncio.sleep(backoff(failures, first=0.1, longest=1.0))

    async def _run_once(self, session: Session) -> None:
        """In tasks of their own, so that a cancellation of ours never has to pass through the library."""
        tasks: list[asyncio.Task[Any]] = [asyncio.create_task(self.connect())]
        try:
            await asyncio.wait(tasks)
            client = tasks.pop().result()
            tasks += map(asyncio.create_task, (session(client), _fail_when_set(self._closed)))
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            ended.pop().result()
        finally:
            await stop_tasks(*tasks)

    async def ensure_stream(self, client: Client, config: StreamConfig) -> StreamState:
        """Creates the stream, or brings its limits up to date."""
        manager = client.jsm(timeout=REQUEST_TIMEOUT)
        config.num_replicas = self._replicas
        try:
            info = await manager.stream_info(config.name or "")
        except NotFoundError:
            info = await manager.add_stream(config)
        limits = ("num_replicas", "max_age", "max_bytes", "max_msgs")
        if any(getattr(config, limit) not in (None, getattr(info.config, limit)) for limit in limits):
            info = await manager.update_stream(config)
        return info.state

    async def _dial(self) -> tuple[Client, asyncio.Event]:
        address, client, closed = self._address, Client(), asyncio.Event()
        causes: list[Exception] = []

        async def on_error(error: Exception) -> None:
            if client.is_connected:
                log.warning("error on the bus", cause=str(error) or type(error).__name__)
            else:
                causes[:] = [error]

        async def on_closed() -> None:
            closed.set()

        try:
            async with asyncio.timeout(REQUEST_TIMEOUT):
                await client.connect(
                    address.url.split(","),
                    user=address.user or None,
                    password=address.password or None,
                    tls=ssl.create_default_context(cafile=address.ca_file) if address.ca_file else None,
                    tls_hostname=address.tls_name,
                    name=address.user,
                    inbox_prefix=inbox_prefix(address.user),
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    ping_interval=3,
                    max_outstanding_pings=3,
                    error_cb=on_error,
                    closed_cb=on_closed,
                )
        except (*BUS_ERRORS, ValueError) as error:
            cause = causes[0] if causes else error
            raise ReadygateError(f"cannot reach NATS at {address}: {str(cause) or 'no answer'}") from error
        return client, closed


async def _fail_when_set(closed: asyncio.Event) -> None:
    await closed.wait()
    raise BrokenStream("the connection to NATS closed")
