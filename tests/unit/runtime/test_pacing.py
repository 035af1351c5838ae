"""When proofs, statuses, Events and taints are due, on a fake clock. The end-to-end tests check what is written."""

import asyncio
import time
from contextlib import asynccontextmanager
from itertools import pairwise
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from readygate.api.base import Condition
from readygate.api.tenant import TenantStatus
from readygate.bus import Table
from readygate.events import topics
from readygate.events.project import project_tenant
from readygate.events.verdicts import NodeVerdict
from readygate.kube import ApiError, ListWatch
from readygate.kube.pace import BUSY_PERIOD, Pace
from readygate.kube.resources import NODES, TENANTS
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.settings import WriterSettings
from readygate.runtime.shards import Shard, shard_of
from readygate.runtime.status import StatusWriter
from readygate_gate_releaser.sender import Sender
from readygate_gate_releaser.service import MANY_WRITES, Releaser
from readygate_taint_writer.router import Router
from readygate_taint_writer.writer import SHARDS, Writer
from tests.harness import objects
from tests.harness.virtual_time import in_virtual_time


class TimedWrites:
    def __init__(self, takes=0.0, errors=()):
        self.began, self.times, self.takes, self.errors = time.monotonic(), [], takes, list(errors)

    async def get(self, *_):
        return {}

    async def patch(self, *_, **__):
        self.times.append(round(time.monotonic() - self.began, 2))
        await asyncio.sleep(self.takes)
        if self.errors:
            raise self.errors.pop()

    create = patch


async def run_beside(work, *steps):
    """A step is seconds to wait, or something to call."""
    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(work)
        for step in steps:
            if callable(step):
                step()
            else:
                await asyncio.sleep(step)
        running.cancel()


def submitting(writer, gated):
    tenant = project_tenant(objects.tenant("team", "team") | {"metadata": {"name": "team", "uid": "u"}})
    return lambda: writer.submit(tenant, TenantStatus(conditions=(Condition.of("Ready", True, "Ok"),), gated=gated))


@in_virtual_time
async def test_a_status_is_written_when_it_changes_and_two_seconds_after_the_last():
    kube = TimedWrites(takes=0.5)
    writer = StatusWriter(kube, TENANTS, lambda: True)
    one, two, three = (submitting(writer, gated) for gated in (1, 2, 3))
    await run_beside(writer.run(), one, 0.25, two, 3, three, 10, three, 10)
    assert kube.times == [0, 2.5, 5]


@in_virtual_time
async def test_a_status_that_failed_or_could_not_be_written_is_written_later():
    kube = TimedWrites(errors=[ApiError(500, "no")])
    writer = StatusWriter(kube, TENANTS, lambda: time.monotonic() > kube.began + 1)
    await run_beside(writer.run(), submitting(writer, 1), 20)
    assert kube.times == [2, 4]


@pytest.mark.parametrize(("busy", "times"), [(False, [0, 0.02, 0.04]), (True, [0, 1, 2])])
@in_virtual_time
async def test_events_go_one_at_a_time_and_give_way(busy, times):
    kube = TimedWrites()
    events = EventRecorder(kube, "test", busy=lambda: busy)
    for once in (1, 2, 2, 3):
        events.record(NODES, SimpleNamespace(name="n", uid="u"), "Reason", "message", once=once)
    await run_beside(events.run(), 10)
    assert kube.times == times


@pytest.mark.parametrize(("count", "is_routine", "written"), [(49, True, 49), (60, False, 60), (1000, True, 1)])
@in_virtual_time
async def test_one_event_speaks_for_a_storm_of_routine_ones(count, is_routine, written):
    sent = []
    events = EventRecorder(SimpleNamespace(create=AsyncMock(side_effect=lambda _, event: sent.append(event))), "test")

    def record(*numbers, reason="TaintAdded"):
        for number in numbers:
            events.record(NODES, SimpleNamespace(name=f"n{number}", uid="u"), reason, "held", is_routine=is_routine)

    record(*range(count)), record(0, reason="TaintRemoved")
    await run_beside(events.run(), 60, lambda: record(1, 2), 1)
    assert [each["reason"] for each in sent] == ["TaintAdded"] * written + ["TaintRemoved"] + ["TaintAdded"] * 2
    assert ("it also stands for 999 more: n1, n2, " in sent[0]["message"]) == (written == 1)


@in_virtual_time
async def test_a_taint_waits_for_a_watermark_and_a_retry_after_but_a_new_verdict_goes_at_once():
    kube = TimedWrites(errors=[ApiError(429, "later", retry_after=3)] * 2)
    verdicts, shard = Table(None, topics.NODE_VERDICTS), Shard(shard_of("n", SHARDS), time.time(), lambda: True)
    writer = Writer(kube, verdicts, asyncio.Semaphore(2), EventRecorder(None, "test"), shard)

    def judge():
        verdicts._store("n", NodeVerdict(name="n", uid="u", resource_version="1", basis="b"))

    def prove():
        verdicts._set_times({"nodes": time.time()})

    await run_beside(writer.run(2), judge, 20, prove, 4, judge, 7, prove, 4, lambda: verdicts._store("n", None), 30)
    assert kube.times == [20, 23, 24, 34]


@in_virtual_time
async def test_a_shard_writes_its_own_nodes_and_no_others():
    kube, verdicts, names = AsyncMock(), Table(None, topics.NODE_VERDICTS), [f"n{number}" for number in range(40)]
    shard = Shard("2", time.time(), lambda: True)
    writer = Writer(kube, verdicts, asyncio.Semaphore(2), EventRecorder(None, "test"), shard)

    def judge(some):
        for name in some:
            verdicts._store(name, NodeVerdict(name=name, uid="u", resource_version="1", basis="b"))

    verdicts._set_times({"nodes": time.time()}), judge(names[:20])
    await run_beside(writer.run(2), 1, lambda: judge(names[20:]), 1)
    own = [name for name in names if shard_of(name, SHARDS) == shard.name]
    assert 1 < len(own) < len(names)
    assert [call.args[1] for call in kube.patch.call_args_list] == own


def test_a_shard_hears_of_its_own_nodes_for_as_long_as_it_listens():
    verdicts, heard = Table(None, topics.NODE_VERDICTS), []
    router, node_of = Router(verdicts, SHARDS), {shard_of(f"n{number}", SHARDS): f"n{number}" for number in range(40)}

    def judge_all(verdict):
        heard.clear()
        for _, name in sorted(node_of.items()):
            verdicts._store(name, verdict)
        return heard

    def listening(shard):
        return router.listening(shard, lambda name, verdict: heard.append((shard, name, verdict)))

    assert judge_all("old") == []
    with listening("1"):
        assert heard == [("1", node_of["1"], "old")]
        with listening("1"):
            assert judge_all("twice") == 2 * [("1", node_of["1"], "twice")]
        with listening("4"):
            assert judge_all("new") == [("1", node_of["1"], "new"), ("4", node_of["4"], "new")]
        assert judge_all(None) == [("1", node_of["1"], None)]
    assert judge_all("later") == [] == verdicts.on_change


@pytest.mark.parametrize(("releases_per_second", "statuses"), [(MANY_WRITES // 2, 100), (4 * MANY_WRITES, 15)])
@in_virtual_time
async def test_statuses_give_way_to_many_releases_at_a_steady_pace(monkeypatch, releases_per_second, statuses):
    monkeypatch.setattr(Sender, "send", AsyncMock(return_value=(None, None)))
    monkeypatch.setattr(Releaser, "_holds_a_shard", lambda _: True)
    kube = TimedWrites()
    releaser = Releaser(Mock(kube=kube, settings=WriterSettings(), follow=lambda topic: Table(None, topic)))
    writer = releaser._statuses

    def release():
        asyncio.ensure_future(releaser._send(Mock(), None))  # noqa: RUF006  (it ends in its first turn)

    def submit_all():
        for number in range(100):
            tenant = project_tenant(objects.tenant("t", "t") | {"metadata": {"name": f"t{number}", "uid": str(number)}})
            writer.submit(tenant, TenantStatus())

    second = (release, 1 / releases_per_second) * releases_per_second
    await run_beside(writer.run(), *second, submit_all, *second * 3, 2)
    assert sum(at < 3.95 for at in kube.times) == statuses
    assert len(kube.times) == 100


class EmptyKind:
    def __init__(self, takes):
        self.pace, self.asked_at, self.takes = Pace(), [], takes

    async def request(self, *_):
        self.asked_at.append(round(time.monotonic(), 2))
        await asyncio.sleep(self.takes)
        return {"metadata": {"resourceVersion": "1"}, "items": []}

    async def pages(self, *_):
        yield await self.request()

    @asynccontextmanager
    async def stream(self, *_):
        yield SimpleNamespace(content=SimpleNamespace(iter_any=self.silence))

    async def silence(self):
        yield await asyncio.Future()


@in_virtual_time
async def test_proofs_that_start_together_stay_together_and_keep_their_period():
    kinds = [EmptyKind(takes) for takes in (0.001, 0.005, 0.02)]

    async def watch_all():
        await asyncio.gather(*(ListWatch(kind, NODES, Mock()).run() for kind in kinds))

    await asyncio.sleep(-time.monotonic() % 1)
    await run_beside(watch_all(), 121)
    assert kinds[0].asked_at == kinds[1].asked_at == kinds[2].asked_at
    assert {round(later - at, 1) for at, later in pairwise(kinds[0].asked_at)} == {BUSY_PERIOD}
