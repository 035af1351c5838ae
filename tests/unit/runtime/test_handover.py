"""How long a successor counts on the writes of earlier holders, on a fake clock."""

import asyncio
import itertools
import random
import time

import pytest

from readygate.runtime.shards import DRAIN_WITHIN, WRITES_LAND_ANNOTATION, WRITES_LAND_WITHIN
from readygate.tasks import stop_tasks
from tests.harness.virtual_time import in_virtual_time
from tests.unit.runtime.leases import Leases, Replica

IN_FULL = pytest.approx(WRITES_LAND_WITHIN, abs=0.05)


@pytest.mark.parametrize(
    ("how", "wait", "writes"), [({}, 0, 1), ({"write_takes": 8}, IN_FULL, 0), ({"drains": False}, IN_FULL, 0)]
)
@in_virtual_time
async def test_after_sigterm_a_successor_waits_unless_the_writes_were_drained(how, wait, writes):
    leases = Leases()
    first = Replica(leases, "a", **how)
    assert await first.extra_wait() == 0
    second, began = Replica(leases, "b"), time.monotonic()
    await first.terminate()
    assert time.monotonic() - began < DRAIN_WITHIN + 0.1 and not first.tenures[0].held()
    assert leases.shard_writes == 1 + writes
    assert await second.extra_wait() == wait


@pytest.mark.parametrize(("write_takes", "wait"), [(0.2, 0), (8, IN_FULL)])
@in_virtual_time
async def test_after_a_rebalance_a_successor_waits_unless_the_writes_were_drained(write_takes, wait):
    leases = Leases()
    await Replica(leases, "b", write_takes).extra_wait()
    assert await Replica(leases, "a").extra_wait() == wait


@pytest.mark.parametrize("successor", ["a", "b"])
@in_virtual_time
async def test_the_successor_of_a_killed_holder_waits(successor):
    leases = Leases()
    first = Replica(leases, "a")
    await first.extra_wait()
    await first.kill()
    assert await Replica(leases, successor).extra_wait() == IN_FULL


@in_virtual_time
async def test_work_that_is_cancelled_does_not_pass_for_drained():
    leases = Leases()
    first = Replica(leases, "a", write_takes=8)
    await first.extra_wait()
    first.shards.leave()
    await asyncio.sleep(DRAIN_WITHIN / 2)
    await stop_tasks(first.running)
    assert await Replica(leases, "b").extra_wait() == IN_FULL


@in_virtual_time
async def test_a_drained_handover_passes_on_the_wait_for_an_earlier_holder():
    leases = Leases()
    first = Replica(leases, "a")
    await first.extra_wait()
    await first.kill()
    second = Replica(leases, "a")
    await second.extra_wait()
    await asyncio.sleep(3)
    await second.terminate()
    third = Replica(leases, "c")
    await third.extra_wait()
    assert third.tenures[0].settled_at == pytest.approx(second.tenures[0].settled_at, abs=0.1)


@in_virtual_time
async def test_a_holder_whose_shards_lease_is_deleted_waits_for_its_own_writes():
    leases = Leases()
    only = Replica(leases, "a", write_takes=8)
    await only.extra_wait()
    del leases.stored["test-0"]
    assert await only.extra_wait() == IN_FULL


@pytest.mark.parametrize(("put_back", "restores"), [("nothing", 0), ("a copy", 1), ("a copy from before it began", 1)])
@in_virtual_time
async def test_work_starts_again_after_an_outage_only_if_etcd_went_back(put_back, restores):
    leases = Leases()
    only = Replica(leases, "a")
    await only.extra_wait()
    copy = dict(leases.stored)
    await asyncio.sleep(5)
    only.connection.is_cut = True
    await asyncio.sleep(2.5)  # too short for the Lease to lapse
    leases.stored = {"nothing": leases.stored, "a copy": copy}.get(put_back, {})
    only.connection.is_cut = False
    await asyncio.sleep(30)
    assert [shard.held() for shard in only.tenures] == [False] * restores + [True]
    assert only.on_restore.call_count == restores


@in_virtual_time
async def test_a_restore_between_two_renewals_is_noticed_too():
    leases = Leases()
    leases.versions = itertools.count(1000)
    only = Replica(leases, "a")
    await only.extra_wait()
    await asyncio.sleep(5)
    leases.versions = itertools.count(1)
    await asyncio.sleep(30)
    assert [shard.held() for shard in only.tenures] == [False, True] and only.on_restore.call_count == 1


@pytest.mark.parametrize("text", ["soon", "nans", "1e9s"])
@in_virtual_time
async def test_a_record_that_makes_no_sense_counts_as_none(text):
    leases = Leases()
    first = Replica(leases, "a")
    await first.extra_wait()
    await first.terminate()
    leases.stored["test-0"]["metadata"]["annotations"][WRITES_LAND_ANNOTATION] = text
    assert await Replica(leases, "b").extra_wait() == IN_FULL


@pytest.mark.parametrize("seed", range(10))
@in_virtual_time
async def test_no_write_lands_after_a_later_holder_has_stopped_counting_on_it(seed):
    chance, leases, living, everyone = random.Random(seed), Leases(), {}, []
    for _ in range(40):
        identity = chance.choice("abc")
        if replica := living.pop(identity, None):
            await chance.choice([replica.terminate, replica.terminate, replica.kill])()
        else:
            living[identity] = Replica(leases, identity, chance.choice([0.2, 0.6, 8]), shards=("0", "1"))
            everyone.append(living[identity])
        await asyncio.sleep(chance.choice([0.1, 1, 3]))
    tenures = [shard for replica in everyone for shard in replica.tenures]
    assert len(tenures) > 5
    for writer, landed_at in (landing for replica in everyone for landing in replica.landings):
        for later in tenures:
            if later.name == writer.name and later.acquired_at > writer.acquired_at:
                assert landed_at <= later.acquired_at + later.inherited_writes_land_within


@pytest.mark.parametrize("old_name", ["a", "z"])
@pytest.mark.parametrize("new_count", [1, 2])
@pytest.mark.parametrize("old_shards", ["bcdef", "abxcdef", "cf"])
@in_virtual_time
async def test_every_shard_has_one_holder_while_versions_that_know_different_ones_overlap(
    old_name, new_count, old_shards
):
    def held_by(*replicas):
        return sorted(each.name for replica in replicas for each in replica.tenures if each.held() and each.name != "x")

    leases = Leases()
    old = Replica(leases, old_name, shards=old_shards)
    old.shards._are_alike = lambda _: True  # as the first release takes them to be
    await asyncio.sleep(5)
    new = [Replica(leases, f"m{number}", shards="abcdef") for number in range(new_count)]
    await asyncio.sleep(10)
    assert held_by(old, *new) == list("abcdef")

    await old.terminate()
    await asyncio.sleep(10)
    assert held_by(*new) == list("abcdef")
    assert {len(held_by(each)) for each in new} == {6 // new_count}
    for each in new:
        await each.terminate()
