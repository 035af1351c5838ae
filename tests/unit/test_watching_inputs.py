"""The condition-watcher's part in devices, on a fake clock: an API that is not there, and claims that come late."""

import asyncio
import time
from contextlib import nullcontext
from types import SimpleNamespace

from readygate.bus import Publisher, Table
from readygate.events import topics
from readygate.kube import Resource
from readygate_condition_watcher import scheduler_inputs
from readygate_condition_watcher.kinds import TenantProjector
from readygate_condition_watcher.pods import CLASSES_TAKE, PodProjector
from tests.harness import dra, objects
from tests.harness.virtual_time import in_virtual_time
from tests.unit.scheduling.builders import input_fact


@in_virtual_time
async def test_a_cluster_without_dra_is_asked_once_a_minute_and_holds_nothing_up(monkeypatch):
    served, asked = set(), []

    async def discover(api_version, kind):
        asked.append(kind)
        return Resource(api_version, kind, "") if kind in served else None

    def watch(_kube, resource, observer):
        async def run():
            observer.seen(dra.DRIVER, dra.device_class(), True)
            observer.proven(123.0, 0.0)

        return SimpleNamespace(error=None, run=run)

    facts, clock = Publisher(None, topics.DEVICE_CLAIMS, lambda: True), Table(None, topics.RULES)
    monkeypatch.setattr(facts, "run", asyncio.Event().wait)
    monkeypatch.setattr(scheduler_inputs, "ListWatch", watch)
    context = SimpleNamespace(kube=SimpleNamespace(discover=discover), reporting_age=lambda *_: nullcontext())
    activity = SimpleNamespace(publisher=lambda *_: facts)
    running = asyncio.create_task(scheduler_inputs.watch_inputs(context, activity, facts.topic, clock, None))
    await asyncio.sleep(100)
    clock._set_times({"rules": (now := time.time())})
    await asyncio.sleep(1)
    assert (facts.times, facts.items, asked.count("DeviceClass")) == ({"device-claims": now}, {}, 2)

    served.add("DeviceClass")
    await asyncio.sleep(60)
    assert (facts.times, list(facts.items)) == ({"device-claims": 123.0}, [f"DeviceClass/{dra.DRIVER}"])
    running.cancel()


@in_virtual_time
async def test_pods_are_only_as_fresh_as_the_claims_while_one_that_runs_is_not_counted():
    facts, claims = Publisher(None, topics.PODS, lambda: True), Table(None, topics.DEVICE_CLAIMS)
    projector, claiming = PodProjector(facts, claims, None), {"resourceClaims": [dra.from_template("two")]}
    with projector.following_claims():
        projector.seen("ml/gated", objects.pod("gated", "ml", gates=["readygate.dev/tenant"], **claiming), True)
        projector.proven(10.0, 0.0)
        assert facts.times == {}, "a class may make any pod's extended resources count as devices"
        await asyncio.sleep(CLASSES_TAKE + 1)
        projector.proven(20.0, 0.0)
        assert facts.times == {"pods": 20.0}, "broken claims stop no pod that is not concerned"

        projector.seen("ml/runs", objects.pod("runs", "ml", nodeName="n", **claiming), False)
        claims._set_times({"device-claims": 15.0})
        assert facts.times == {"pods": 15.0}
        claims._store(*input_fact(dra.template("two", "ml", dra.option(2)))[1:])
        projector.proven(30.0, 0.0)
        assert facts.times == {"pods": 30.0}
        assert {pod.shape.device_counts for pod in facts.items.values()} == {((dra.quota_key(), 2),)}


def test_one_watch_of_tenants_feeds_both_topics_and_a_bad_status_takes_no_limit_away():
    facts, statuses = (Publisher(None, topic, lambda: True) for topic in (topics.TENANTS, topics.TENANT_STATUSES))
    projector, tenant = TenantProjector(facts, statuses), objects.tenant("team", "ml", burst=7)
    projector.seen("team", tenant | {"status": {"gated": 3}}, True)
    projector.proven(10.0, 0.0)
    assert (facts.items["team"].spec.burst, statuses.items["team"].gated) == (7, 3)
    assert (facts.times, statuses.times) == ({"tenants": 10.0}, {"tenant-statuses": 10.0})

    projector.seen("team", tenant | {"status": {"gated": "many"}}, False)
    assert (list(facts.items), statuses.items) == (["team"], {})
    projector.seen("team", tenant | {"status": {"gated": 3}}, False)
    projector.gone("team")
    assert facts.items == statuses.items == {}
