"""The bare client: the floor, and the source of all timed traffic. It shares no request code with the services."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import TypeVar

import aiohttp
import orjson

from loadtest import objects
from loadtest.waiting import until_passes
from readygate.errors import ReadygateError
from readygate.kube import Resource
from readygate.kube.client import Json, Params
from readygate.kube.credentials import Credentials
from readygate.kube.resources import NODES
from readygate.rate import TokenBucket

T = TypeVar("T")

AT_A_TIME = 16
OUR_MANAGER, LENIENT_DECODING = ("fieldManager", "readygate"), ("fieldValidation", "Ignore")  # as the services ask
_ONLY_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"


class Client:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def create(self, resource: Resource, body: Json, namespace: str = "") -> None:
        await self._send(
            "POST", resource.path(namespace), {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        )

    async def patch(
        self,
        resource: Resource,
        name: str,
        body: Json,
        namespace: str = "",
        part: str = "",
        params: Params | None = None,
    ) -> None:
        path = resource.path(namespace, name, part)
        await self._send("PATCH", path, body, "application/strategic-merge-patch+json", params)

    async def report(self, node: str, condition: str, works: bool) -> None:
        await self.patch(NODES, node, {"status": {"conditions": objects.conditions({condition: works})}}, part="status")

    async def delete_all(self, resource: Resource, namespace: str) -> None:
        """Of thousands, the server may delete only some before the request's time is up."""
        await until_passes(lambda: self._send("DELETE", resource.path(namespace), {"gracePeriodSeconds": 0}), 300)

    async def _send(
        self, method: str, path: str, body: Json, content_type: str = "application/json", params: Params | None = None
    ) -> None:
        headers = {"Content-Type": content_type, "Accept": "application/json" if method == "DELETE" else _ONLY_METADATA}
        async with self._session.request(
            method, path, params=params, data=orjson.dumps(body), headers=headers
        ) as response:
            answer = await response.read()
            if not response.ok:
                raise ReadygateError(f"{method} {path}: {response.status} {answer[:300].decode(errors='replace')}")


@asynccontextmanager
async def bare_client(credentials: Credentials) -> AsyncIterator[Client]:
    headers = {"Authorization": credentials.authorization, "Accept-Encoding": "identity"}
    connector = aiohttp.TCPConnector(ssl=credentials.tls, keepalive_timeout=120)
    async with aiohttp.ClientSession(credentials.server, connector=connector, headers=headers) as session:
        yield Client(session)


async def for_each(items: Iterable[T], act: Callable[[T], Awaitable[None]]) -> None:
    """`AT_A_TIME` at a time."""
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await act(item)

    async with asyncio.TaskGroup() as tasks:
        for _ in range(AT_A_TIME):
            tasks.create_task(work())


async def at_rate(items: Iterable[T], per_second: float, act: Callable[[T], Awaitable[None]]) -> None:
    """Open-loop: each starts on time, however long the earlier ones take."""
    loop = asyncio.get_running_loop()
    started = loop.time()

    async def run(item: T) -> None:
        await act(item)

    async with asyncio.TaskGroup() as tasks:
        for number, item in enumerate(items):
            await asyncio.sleep(started + number / per_second - loop.time())
            tasks.create_task(run(item))


async def within_rates(
    items: Iterable[tuple[str, T]], rates: Mapping[str, float], burst: int, act: Callable[[str, T], Awaitable[None]]
) -> None:
    """Each item has an owner. As for a tenant, time spent waiting for one of the `AT_A_TIME` saves up only a burst."""
    loop, slots = asyncio.get_running_loop(), asyncio.Semaphore(AT_A_TIME)
    backlogs: dict[str, list[T]] = {owner: [] for owner in rates}
    for owner, item in items:
        backlogs[owner].append(item)

    async def pace(owner: str, rate: float) -> None:
        bucket = TokenBucket(loop.time(), burst)
        for item in backlogs[owner]:
            await asyncio.sleep((1 - bucket.tokens) / rate)
            await slots.acquire()
            bucket.borrow(loop.time(), rate, burst)
            tasks.create_task(run(owner, item))

    async def run(owner: str, item: T) -> None:
        await act(owner, item)
        slots.release()

    async with asyncio.TaskGroup() as tasks:
        for owner, rate in rates.items():
            tasks.create_task(pace(owner, rate))
