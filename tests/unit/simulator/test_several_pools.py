"""Tenants that list several pools, and pools that are missing."""

from random import Random
from unittest.mock import patch

import pytest

from readygate.api.pool import GPU
from readygate.events import topics
from readygate.scheduling.types import PodShape
from tests.unit.simulator.pools import HOUR, MIN_RUNTIME, NOTICE, SOON, SharedFleet


def with_two_pools(**spec):
    """The tenant `owner` prefers h100, and is guaranteed the two nodes of each."""
    fleet = SharedFleet({"a": 2}, **spec)
    fleet.racks({"b": 2}, "a100"), fleet.pool("a100", **spec)
    fleet.tenant("owner", pools=[{"name": name, "guaranteed": {GPU: 16}} for name in ("h100", "a100")])
    return fleet


def keep_busy(fleet, model):
    """One GPU of the pool changes hands every few seconds."""
    fleet.jobs.on_finish.append(lambda _: fleet.job("busy", 1, duration=3, selector=(("model", model),)))
    fleet.job("busy", 1, duration=3, selector=(("model", model),))


@pytest.mark.parametrize("was_deleted", [False, True])
def test_a_tenant_whose_only_pool_is_missing_gets_no_other(was_deleted):
    fleet = SharedFleet({"a": 2})
    if was_deleted:
        fleet.pool("a100")
    fleet.tenant("team", pools=[{"name": "a100", "quota": {GPU: 8}}])
    lone, gang = fleet.job("team", 8), fleet.job("team", 8, min_count=1)
    fleet.run(SOON)
    if was_deleted:
        fleet.api.put(topics.POOLS, "a100", None)
    assert not fleet.starts(lone) and not gang.started_at
    status = fleet.status(gang)
    assert status.reason == "PoolNotListed" and "no CapacityPool is called a100" in status.message
    fleet.tenant("team", pools=[{"name": "h100"}])
    assert fleet.starts(lone) and fleet.starts(gang)


def test_a_busy_pool_without_victims_does_not_hide_those_of_the_next():
    fleet = with_two_pools(reclaim={}, reserveAfter="100h")
    for job in [fleet.running("borrower", gpus, selector=(("model", "h100"),)) for gpus in (8, 7)]:
        fleet.api.update_pod(next(iter(job.live)), owner=None)
    fleet.running("borrower", 16, selector=(("model", "a100"),))
    keep_busy(fleet, "h100")
    claimant = fleet.job("owner", 8)
    assert fleet.starts(claimant, MIN_RUNTIME + NOTICE + 2 * SOON)


def with_heads(fleet, count):
    """A gang whose first members need only CPUs, each in another amount, and whose last needs a node's GPUs."""
    job = fleet.job("team", 8, pods=count + 1, min_count=count + 1, duration=HOUR)
    for number, key in enumerate(list(job.live)[:count]):
        shape = PodShape(requests=(("cpu", 1000 + number),), node_selector=(("model", "plain"),))
        fleet.api.update_pod(key, shape=shape)
    return job


def test_a_gang_is_in_a_pool_however_many_of_its_members_need_none():
    fleet = SharedFleet({"a": 1})
    fleet.add_node("p0", {"model": "plain"}, {"cpu": 64_000})
    fleet.tenant("team", pools=[{"name": "a100"}])
    gang = with_heads(fleet, 9)
    assert not fleet.starts(gang) and fleet.status(gang).reason == "PoolNotListed"


def test_a_gang_waits_for_the_quota_of_its_head_in_another_pool():
    fleet = SharedFleet({"a": 2})
    fleet.add_node("p0", {"model": "plain"}, {"cpu": 64_000}), fleet.pool("plain", resources=["cpu"])
    fleet.tenant("team", pools=[{"name": "h100"}, {"name": "plain", "quota": {"cpu": 1}}])
    assert fleet.starts(with_heads(fleet, 1))
    second = with_heads(fleet, 1)
    assert not fleet.starts(second) and "the cpu quota in pool plain" in fleet.status(second).message
    assert fleet.starts(second, HOUR)


def test_room_that_is_freed_in_one_pool_costs_the_work_of_another_no_attempt():
    fleet = with_two_pools(reserveAfter="0s")
    for name in ("h100", "a100"):
        fleet.tenant(name, pools=[{"name": name}])
    leaving, _ = fleet.running("h100", 16), fleet.running("a100", 16)
    next_up, _, _ = fleet.job("h100", 16), fleet.job("h100", 16), fleet.job("a100", 16)
    fleet.run(SOON)
    attempts = fleet.hosts["group-planner"].planner.attempts
    with patch.object(attempts, "make", wraps=attempts.make) as make:
        fleet.jobs.delete(leaving)
        assert fleet.starts(next_up)
    assert {call.args[0].work.account.name for call in make.call_args_list} == {"h100"}


def test_a_tenant_with_work_in_two_pools_wakes_for_room_in_one():
    fleet, h100, a100 = with_two_pools(reserveAfter="100h"), (("model", "h100"),), (("model", "a100"),)
    leaving, _ = fleet.running("other", 16, selector=h100), fleet.running("other", 16, selector=a100)
    waiting, _ = fleet.job("owner", 8, selector=h100), fleet.job("owner", 8, selector=a100)
    assert not fleet.starts(waiting)
    fleet.jobs.delete(leaving)
    assert fleet.starts(waiting, 4 * SOON)


@pytest.mark.parametrize("is_in_a_pool", [True, False])
def test_a_gang_wakes_for_room_on_a_node_of_no_pool(is_in_a_pool):
    fleet, plain = with_two_pools(reserveAfter="100h"), (("model", "plain"),)
    fleet.add_node("p0", {"model": "plain"}, {"cpu": 1000}), fleet.tenant("team", pools=[{"name": "h100"}])
    leaving = fleet.running("other", 0, selector=plain)
    gang = with_heads(fleet, 1) if is_in_a_pool else fleet.job("team", 0, selector=plain, min_count=1)
    assert not fleet.starts(gang)
    fleet.jobs.delete(leaving)
    assert fleet.starts(gang, 4 * SOON)


def test_a_gang_outside_pools_wakes_for_room_on_a_pools_node():
    fleet, h100 = with_two_pools(reserveAfter="100h"), (("model", "h100"),)
    fleet.api.put(topics.NODES, "a1", None), fleet.add_node("a0", {"model": "h100"}, {GPU: 8, "cpu": 1000})
    leaving = fleet.running("other", 1, selector=h100)
    gang = fleet.job("team", 0, selector=h100, min_count=1)
    assert not fleet.starts(gang)
    fleet.jobs.delete(leaving)
    assert fleet.starts(gang, 4 * SOON)


@pytest.mark.parametrize("seed", range(20))
def test_no_tenant_sleeps_through_a_change_that_lets_its_work_start_or_reserve(seed):
    chance, fleet, jobs = Random(seed), with_two_pools(reserveAfter="0s"), []
    for tenant, pools in {"x": ["h100"], "y": ["h100"], "z": ["a100"], "both": ["a100", "h100"]}.items():
        fleet.tenant(tenant, pools=[{"name": name} for name in pools])
    fleet.run(SOON)
    waiting = fleet.hosts["group-planner"].planner.waiting

    def decided():
        return [bool(job.started_at) for job in jobs], set(waiting.reservations.held)

    for _ in range(40):
        if len(jobs) > chance.randint(6, 16):
            fleet.jobs.delete(jobs.pop(chance.randrange(len(jobs))))
        else:
            tenant, gpus = chance.choice(["x", "y", "z", "both"]), chance.choice([2, 4, 8, 16])
            jobs.append(fleet.job(tenant, gpus, time_limit=chance.choice([None, 11 * HOUR, 30 * HOUR]), grace=0.0))
        fleet.run(SOON)
        before = decided()
        waiting.queue.wake(waiting.queue.accounts)
        fleet.run(SOON)
        assert decided() == before


@pytest.mark.parametrize(
    ("how", "not_helped"),
    [
        ({"is_local": True}, {"a100"}),
        ({"is_local": True, "reserved_in": ["a100"]}, set()),
        ({"is_local": False}, set()),
    ],
)
def test_only_local_room_that_changes_no_reservation_lets_another_pool_sleep(how, not_helped):
    fleet = with_two_pools()
    fleet.run(SOON)
    world = fleet.hosts["group-planner"].planner.world
    world.room.note_freed(world.pools.by_name["h100"].pool.nodes, **how)
    assert {pool.name for pool in world.pools.not_helped_by(world.room.take_changes())} == not_helped
