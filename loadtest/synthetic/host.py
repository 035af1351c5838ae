"""Runs one service's real code on a bus, with no API server; or only its tables; or a bare consumer.

    python -m loadtest.synthetic.host SERVICE real|tables|bare NATS_URL FOLDER

The service is given every shard. Its writes are encoded and thrown away, and its lists are files in FOLDER.
"""

import asyncio
import itertools
import ssl
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from http import HTTPStatus
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import orjson
import uvloop
from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig
from nats.js.errors import NotFoundError

from readygate.bus import Bus, BusAddress
from readygate.bus.table import RECEIVED
from readygate.bus.wire import WATERMARK, subject_of
from readygate.events.topics import ANSWERS, PODS, TOPICS, Topic
from readygate.events.watermark import complete_at
from readygate.kube import ApiError, Kube
from readygate.kube.client import Json, Params
from readygate.kube.credentials import Credentials
from readygate.kube.listwatch import WATCH_SECONDS
from readygate.kube.pace import Pace
from readygate.runtime.logs import configure_logs
from readygate.runtime.service import Context, tune_collector, until_signalled
from readygate.runtime.shards import Shard, Work
from readygate.services import RULE_EVALUATOR, package_of
from readygate_rule_evaluator.tables import is_bound

REPORT_EVERY = 0.2
ASKS_FOR_A_STREAM_EVERY = 5.0


class Sink(Kube):
    def __init__(self, folder: Path) -> None:
        self.credentials = Credentials("nowhere", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        self.pace = Pace()
        self.listed = 0
        self._folder = folder
        self._versions = itertools.count(10**12)

    async def request(
        self, method: str, path: str, body: object = None, params: Params | None = None, headers: Params | None = None
    ) -> Json:
        await asyncio.sleep(0)
        if params and "limit" in params:
            page = self._folder / f"{path.rpartition('/')[2]}-{params.get('continue', '0')}.json"
            listing: Json = orjson.loads(page.read_bytes()) if page.exists() else {"metadata": {}, "items": []}
            listing["metadata"]["resourceVersion"] = "1"
            self.listed += 0 if headers else len(listing["items"])  # with headers, it is a watch's proof
            return listing
        if params and "fieldSelector" in params:  # a watch asks where etcd is
            return {"metadata": {"resourceVersion": "1"}, "items": []}
        if method == "GET" and "/v1alpha1/" not in path:  # all but our own resources, whose status is read first
            raise ApiError(HTTPStatus.NOT_FOUND, "there is no API server")
        orjson.dumps(body)
        return {"metadata": {"resourceVersion": str(next(self._versions))}}

    @asynccontextmanager
    async def stream(self, *_: Any, **__: Any) -> AsyncIterator[Any]:
        """A watch on which nothing happens, or an answer that does not say what time it is."""

        async def silence() -> AsyncIterator[bytes]:
            await asyncio.sleep(WATCH_SECONDS)
            yield b""

        yield SimpleNamespace(content=SimpleNamespace(iter_any=silence), read=partial(asyncio.sleep, 0), headers={})


class SoleContext(Context[Any]):
    def share(self, work: Mapping[str, Work]) -> None:
        for name, each in work.items():
            self.spawn(each(Shard(name, time.time(), lambda: True)))


class BareConsumer:
    """Parses each event, and does nothing with it."""

    def __init__(self, inputs: Iterable[Topic[Any]]) -> None:
        self.events = 0
        self.complete_at = {topic.name: 0.0 for topic in inputs}

    async def follow(self, bus: Bus, topic: Topic[Any]) -> None:
        """A later service's answers have no stream until that one starts, and nothing waits for them."""
        client = await bus.connect()
        inbox = client.new_inbox()
        await client.subscribe(inbox, cb=partial(self._receive, topic, subject_of(topic, None)))
        config = ConsumerConfig(deliver_subject=inbox, ack_policy=AckPolicy.NONE, flow_control=True, idle_heartbeat=5)
        while True:
            with suppress(NotFoundError):
                await client.jsm(timeout=60).add_consumer(topic.stream, config)  # the answer queues behind events
                return
            await asyncio.sleep(ASKS_FOR_A_STREAM_EVERY)

    async def _receive(self, topic: Topic[Any], watermark: str, message: Msg) -> None:
        if message.subject == watermark:
            times = WATERMARK.validate_json(message.data).times
            if topic.name in self.complete_at:
                self.complete_at[topic.name] = complete_at(times)
        elif message.reply.startswith("$JS.ACK."):
            self.events += 1
            if message.data:
                topic.decode(message.data)
        elif message.reply:
            await message.respond(b"")


async def _report(
    path: Path, cpu_before: float, events: Callable[[], float], complete: Callable[[], Mapping[str, float]]
) -> None:
    draft = path.with_suffix(".draft")
    while True:
        await asyncio.sleep(REPORT_EVERY)
        draft.write_bytes(
            orjson.dumps({"cpu": time.process_time() - cpu_before, "events": events(), "complete_at": complete()})
        )
        draft.replace(path)


async def main(name: str, mode: str, url: str, folder: Path) -> None:
    bus, report = Bus(BusAddress(url)), folder / f"{name}-{mode}.report"
    service, sink = import_module(f"{package_of(name)}.service").SERVICE, Sink(folder)
    settings = service.settings()
    for topic in TOPICS:
        if name in (topic.publisher, *topic.readers):
            topic.form  # noqa: B018  (built at first use)
    cpu_before = time.process_time()  # what does not depend on the input would hide how the rest grows
    read = [topic for topic in TOPICS if name in topic.readers]
    if mode == "bare":
        bare = BareConsumer(topic for topic in read if topic not in ANSWERS)
        async with asyncio.TaskGroup() as tasks:
            for topic in read:
                tasks.create_task(bare.follow(bus, topic))
            await _report(report, cpu_before, lambda: bare.events, lambda: bare.complete_at)
        return

    def events() -> float:
        samples = (sample for family in RECEIVED.collect() for sample in family.samples)
        return sink.listed or sum(sample.value for sample in samples if sample.name.endswith("_total"))

    def complete() -> dict[str, float]:
        # An input that has had no watermark counts its age from its start.
        times = {each: time.time() - age() for each, age in context.ages.items()}
        return {each: at if at > started_at + REPORT_EVERY else 0.0 for each, at in times.items()}

    async with asyncio.TaskGroup() as tasks:
        context = SoleContext(name, settings, sink, tasks, bus)
        if mode == "tables":
            for topic in read:
                table = context.follow(topic)
                table.is_unwanted = is_bound if (name, topic) == (RULE_EVALUATOR, PODS) else None
        else:
            service.start(context)
        started_at = time.time()
        await _report(report, cpu_before, events, complete)


if __name__ == "__main__":
    configure_logs(sys.argv[1], "info")
    tune_collector()
    uvloop.run(until_signalled(main(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]))))
