"""The limits of docs/limits.md that need no cluster: at the limit it works, and past it it is refused or dropped.

Work queues hold keys and not changes, so an outage of any length leaves at most one entry for each object. Every other
queue and cache has a named bound beside its code.
"""

import asyncio
import gc
import io
import random
import uuid
import weakref
import zlib
from types import SimpleNamespace

import orjson
import pytest
from aiohttp.test_utils import TestClient, TestServer
from prometheus_client import REGISTRY

from drills.observer import until
from readygate.api import records
from readygate.api.group import MAX_MEMBERS
from readygate.bus import Publisher
from readygate.bus.wire import MAX_EVENT_BYTES, MAX_MESSAGE_BYTES, pack, unpack
from readygate.decisions.gates import Policies
from readygate.events import topics
from readygate.events.audit import AuditRecord
from readygate.events.facts import NamespaceFact
from readygate.events.project import project_policy, project_rule
from readygate.events.verdicts import PlacedMember, Placement
from readygate.kube.pace import Pace
from readygate.kube.parsing import MAX_DEPTH, parse_json
from readygate.kube.resources import PODS
from readygate.runtime import recorder
from readygate.runtime.service import collect_garbage
from readygate.timers import Timers
from readygate_admission_webhook.resources import MAX_RULES, admit_rule
from readygate_admission_webhook.reviews import MAX_REQUEST_BYTES, Reviews
from readygate_condition_watcher import audit
from readygate_gate_releaser.gated import GatedPods
from readygate_gate_releaser.reports import Reports
from readygate_gate_releaser.sender import GATE_AGE
from tests.harness import objects

PREFIXES = ("readygate.dev/",)


def count(metric, **labels):
    return REGISTRY.get_sample_value(metric, labels) or 0


def test_the_largest_gang_with_long_names_fits_one_message():
    chance = random.Random(0)
    members = tuple(
        PlacedMember(
            name=f"{'p' * 236}-{chance.randbytes(8).hex()}",
            uid=str(uuid.UUID(bytes=chance.randbytes(16))),
            node=f"{'n' * 236}-{chance.randbytes(8).hex()}",
        )
        for _ in range(MAX_MEMBERS)
    )
    placement = Placement(namespace="n", name="g", group_uid="u", id="i", members=members)
    message = pack(topics.PLACEMENTS.encode(placement))
    assert len(message) <= MAX_MESSAGE_BYTES
    assert topics.PLACEMENTS.decode(unpack(message)) == placement


def test_an_event_past_the_limits_is_neither_packed_nor_unpacked():
    assert pack(b"{}") == unpack(b"{}") == b"{}"
    assert pack(b" " * (MAX_EVENT_BYTES + 1)) is None
    assert pack(random.Random(0).randbytes(MAX_MESSAGE_BYTES + 1)) is None
    assert len(unpack(zlib.compress(b" " * 3 * MAX_EVENT_BYTES))) == MAX_EVENT_BYTES
    assert unpack(b"x is not zlib") == b"x is not zlib"


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a]\\"":', b"}")])
def test_what_is_nested_too_deeply_is_cut_and_its_neighbours_are_kept(opening, closing):
    deep = opening * 5000 + b"1" + closing * 5000
    first, odd, middle, _, last = parse_json(b'["[[[",%s,{"b":[2]},%s,3]' % (deep, deep))
    assert (first, middle, last) == ("[[[", {"b": [2]}, 3)
    assert orjson.dumps(odd) == opening * (MAX_DEPTH - 1) + b"null" + closing * (MAX_DEPTH - 1)
    with pytest.raises(orjson.JSONDecodeError):
        parse_json(deep[:-1])


def test_the_rule_past_the_limit_is_refused_and_the_others_can_be_edited():
    *rules, last, extra = (project_rule(objects.rule(f"rule-{number}")) for number in range(MAX_RULES + 1))
    assert not admit_rule(last, None, rules).refusal
    assert "at most 500 NodeReadinessRules" in admit_rule(extra, None, [*rules, last]).refusal
    assert not admit_rule(last, last, [*rules, last]).refusal


async def test_an_admission_request_past_the_limit_is_refused_and_counted():
    before = count("readygate_admission_reviews_total", kind="pods", result="error")
    async with TestClient(
        TestServer(Reviews(SimpleNamespace(pace=Pace()), "readygate-system", PREFIXES).app())
    ) as client:
        response = await client.post("/pods", data=io.BytesIO(b" " * (MAX_REQUEST_BYTES + 1)))
        assert response.status == 413 and str(MAX_REQUEST_BYTES) in await response.text()
    assert count("readygate_admission_reviews_total", kind="pods", result="error") == before + 1


def test_events_and_audit_records_that_cannot_be_sent_are_dropped_and_counted(monkeypatch):
    for module in (recorder, audit):
        monkeypatch.setattr(module, "MAX_WAITING", 10)

    def dropped():
        return count("readygate_events_dropped_total"), count("readygate_audit_records_total", result="dropped")

    before, events, log = dropped(), recorder.EventRecorder(None, "test"), audit.AuditLog(None, 1e12, 2**20)
    record = AuditRecord(kind="Pod", namespace="n", name="p", uid="u", change=records.change("Released", 1e9, "test"))
    for _ in range(13):
        events.record(PODS, record, "Reason", "message")
        log.add(record, may_be_copied=True)
    assert dropped() == (before[0] + 3, before[1] + 3)


@pytest.mark.parametrize(("count", "gives_way"), [(1, False), (audit.STORM * 3, True), (audit.MAX_WAITING, False)])
async def test_audit_copies_give_way_to_a_storm_but_not_until_they_are_dropped(monkeypatch, count, gives_way):
    clock = SimpleNamespace(now=100.0)

    async def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(audit, "time", SimpleNamespace(monotonic=lambda: clock.now, time=lambda: 1e9))
    monkeypatch.setattr(audit, "asyncio", SimpleNamespace(sleep=sleep))
    log = audit.AuditLog(None, 1e12, 2**20)
    record = AuditRecord(kind="Pod", namespace="n", name="p", uid="u", change=records.change("Released", 1e9, "test"))
    for _ in range(count):
        log.add(record, may_be_copied=True)
    await log._let_gather()
    assert (clock.now > 100 + 2 * audit.GATHER_FOR) == gives_way and clock.now < 100 + audit.GIVES_WAY_FOR


def test_churn_during_an_outage_of_the_bus_leaves_nothing_behind():
    publisher, timers = Publisher(None, topics.NAMESPACES, lambda: True), Timers()
    for number in range(1000):
        publisher.put(f"brief-{number}", NamespaceFact(name="brief"))
        publisher.drop(f"brief-{number}")
        publisher.put("lasting", NamespaceFact(name=str(number)))
        timers.set("lasting", number)
    assert list(publisher._dirty) == ["lasting"] and len(timers._heap) < 100


async def test_a_cycle_that_has_grown_old_is_collected():
    class Connection:
        pass

    collector = asyncio.create_task(collect_garbage(at_most_every=0.01))
    gc.disable()
    try:
        await asyncio.sleep(0)
        connection = Connection()
        connection.itself, watched = connection, weakref.ref(connection)
        gc.collect()  # it survives into the oldest generation
        del connection
        assert await until(lambda: watched() is None, 10)
    finally:
        collector.cancel()
        gc.enable()
        gc.unfreeze()


def test_a_deleted_policy_takes_its_metrics_with_it():
    class NoStatuses:
        def keep_only(self, uids):
            assert not uids

    gated = GatedPods(PREFIXES, 0.0)
    gated.policies = Policies([project_policy(objects.policy("kept"))], PREFIXES)
    gates = [f"readygate.dev/{name}" for name in ("kept", "tenant", "deleted")]
    for gate in gates:
        GATE_AGE.labels(gate).observe(1)
    Reports({}, {}, NoStatuses(), None, lambda _: True).refresh(gated, 0.0)
    assert [bool(count("readygate_gate_age_seconds_count", gate=gate)) for gate in gates] == [True, True, False]
