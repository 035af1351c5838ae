"""The keyed bus, on a real nats-server."""

import asyncio
import random
import subprocess
import time
from contextlib import AsyncExitStack, suppress

import pytest
from rich.console import Console

from readygate.bus import Bus, BusAddress, Publisher, Table, publisher
from readygate.events.facts import NamespaceFact
from readygate.events.topics import NAMESPACES, Topic
from readygate_cli.sandbox.programs import NATS, find


def fact(value):
    return NamespaceFact(name=str(value))


async def until(check):
    async with asyncio.timeout(30):
        while not check():
            await asyncio.sleep(0.01)


class Stage:
    def __init__(self, folder, port):
        self._command = [find(NATS, Console()), "-a", "127.0.0.1", "-p", str(port), "-js", "-sd", folder]
        self._address = BusAddress(f"nats://127.0.0.1:{port}")
        self.exits = AsyncExitStack()
        self.tasks = {}
        self.start_server()

    def start_server(self):
        self.server = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)

    def kill_server(self):
        self.server.kill()
        self.server.wait()

    def bus(self):
        bus = Bus(self._address)
        self.exits.push_async_callback(bus.close)
        return bus

    def run(self, part):
        self.tasks[part] = asyncio.create_task(part.run())
        self.exits.push_async_callback(self.stop, part)
        return part

    async def stop(self, part):
        self.tasks[part].cancel()
        with pytest.raises(asyncio.CancelledError):  # anything else means that it had failed
            await self.tasks[part]

    def publisher(self, topic=NAMESPACES):
        return self.run(Publisher(self.bus(), topic, lambda: True))

    def table(self):
        return self.run(Table(self.bus(), NAMESPACES))


@pytest.fixture
async def stage(tmp_path, unused_tcp_port):
    stage = Stage(tmp_path, unused_tcp_port)
    try:
        async with stage.exits:
            yield stage
    finally:
        stage.kill_server()
    assert asyncio.all_tasks() == {asyncio.current_task()}, "a task was leaked"


async def proven(writer, table):
    times = {"namespaces": time.time()}
    writer.advance(times)
    await until(lambda: table.times == times)


async def test_any_text_is_a_key_and_a_late_reader_gets_the_last_of_each(stage, monkeypatch):
    monkeypatch.setattr(publisher, "TOMBSTONE_LIFETIME", 0)
    writer, early = stage.publisher(), stage.table()
    keys = ["a.b", "*", ">", "with space\r\n", "ns/ü", "%2E", "watermark"]
    for round_ in range(2):
        for key in [*keys, "deleted"]:
            writer.put(key, fact(round_))
        await proven(writer, early)
    writer.drop("deleted")
    late = stage.table()
    await proven(writer, late)
    await proven(writer, early)
    assert early.items == late.items == dict.fromkeys(keys, fact(1))
    info = await (await stage.bus().connect()).jsm().stream_info(NAMESPACES.stream)
    assert info.state.messages == len(keys) + 1, "the tombstone must be gone"


async def test_a_successor_removes_what_went_while_nobody_published_and_repeats_nothing(stage):
    first, table, changes = stage.publisher(), stage.table(), []
    for key in ("stays", "goes"):
        first.put(key, fact(key))
    await proven(first, table)
    await stage.stop(first)
    table.on_change.append(lambda key, _, after: changes.append((key, after)))
    second = stage.publisher()
    await until(lambda: not table.times)
    assert changes == []
    second.put("stays", fact("stays"))
    await proven(second, table)
    assert changes == [("goes", None)]


async def test_a_wiped_server_loses_nothing_and_proves_nothing_meanwhile(stage):
    writer, table = stage.publisher(), stage.table()
    for key in ("stays", "goes"):
        writer.put(key, fact(key))
    await proven(writer, table)
    stage.kill_server()
    await until(lambda: not table.times)
    assert len(table.items) == 2
    writer.drop("goes")
    stage.start_server()
    await proven(writer, table)
    assert table.items == {"stays": fact("stays")}


async def test_a_copy_of_an_old_event_changes_nothing(stage):
    writer, table, seen = stage.publisher(), stage.table(), []
    writer.put("key", fact("old"))
    await proven(writer, table)
    client = await stage.bus().connect()
    old = await client.jsm().get_last_msg(NAMESPACES.stream, "readygate.v1.namespaces.of.key")
    writer.put("key", fact("new"))
    await proven(writer, table)
    table.on_change.append(lambda *change: seen.append(change))
    await client.jetstream().publish(
        old.subject, old.data, headers={"Readygate-Position": old.headers["Readygate-Position"]}
    )
    late = stage.table()
    await proven(writer, late)
    assert seen == [] and late.items == table.items == {"key": fact("new")}


async def test_an_unreadable_or_oversized_event_is_set_aside_and_not_taken_for_a_deletion(stage):
    writer, table = stage.publisher(Topic("namespaces", dict, ())), stage.table()
    writer.put("later-release", {"name": "x", "field_of_a_later_release": 1})
    writer.put("unreadable", {"name": 7})
    writer.put("oversized", {"name": "x" * 5 * 2**20})
    await proven(writer, table)
    assert table.items == {"later-release": fact("x")} and table.unreadable == {"unreadable", "oversized"}


async def test_an_event_that_is_larger_than_a_message_arrives(stage):
    writer, table = stage.publisher(), stage.table()
    writer.put("large", fact("x" * 3 * 2**20))
    await proven(writer, table)
    assert table.items == {"large": fact("x" * 3 * 2**20)}


async def test_under_churn_a_watermark_is_never_ahead_of_the_events_that_it_covers(stage):
    dice, writer, at_round, checked = random.Random(1), stage.publisher(), {}, []
    keys = [f"k{index}" for index in range(3000)]

    def check(table):
        if table.times:
            covered = at_round[table.times["round"]]
            checked.append(all(key in table.items and int(table.items[key].name) >= covered[key] for key in keys))

    latest = dict.fromkeys(keys, 0)
    for round_ in range(1, 150):
        for key in keys if round_ == 1 else dice.sample(keys, 60):
            latest[key] = round_
            writer.put(key, fact(round_))
        at_round[round_] = dict(latest)
        writer.advance({"round": round_})
        if round_ % 30 == 1:  # each replays while the events are being replaced
            table = stage.table()
            table.on_watermark.append(lambda table=table: check(table))
        await asyncio.sleep(0.005)
    await until(lambda: table.times == {"round": round_})
    assert checked and all(checked)


async def test_a_topic_stops_though_the_library_swallows_the_cancellation(stage):
    entered = asyncio.Event()

    async def swallows_twice(_client):
        entered.set()
        for _ in range(2):
            with suppress(asyncio.CancelledError):
                await asyncio.Future()
        await asyncio.Future()

    task = asyncio.create_task(stage.bus().keep("topic", swallows_twice))
    await entered.wait()
    task.cancel()
    await until(task.cancelled)


async def test_a_publisher_stops_at_whatever_moment_it_is_cancelled(stage):
    bus = stage.bus()
    await proven(stage.publisher(), stage.table())  # the server is up
    for turns in range(150):
        task = asyncio.create_task(Publisher(bus, Topic("other", dict, ()), lambda: True).run())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=10)
        assert task.cancelled(), turns


async def test_an_unwanted_event_counts_as_gone_and_the_copy_is_still_proven(stage):
    writer, table, changes = stage.publisher(), stage.table(), []
    table.is_unwanted = lambda event: b"unwanted" in event
    table.on_change.append(lambda key, _, after: changes.append((key, after)))
    writer.put("never", fact("unwanted"))
    for value in ("first", "unwanted", "back"):
        writer.put("sometimes", fact(value))
        await proven(writer, table)
    assert changes == [("sometimes", fact("first")), ("sometimes", None), ("sometimes", fact("back"))]
    assert table.items.keys() == {"sometimes"} and not table.unreadable
