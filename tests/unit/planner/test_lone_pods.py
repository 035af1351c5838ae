"""Pods outside groups, under a tenant's ceilings."""

from itertools import pairwise

import pytest

from readygate.api import names
from readygate.api.records import Assignment
from readygate.events.watermark import MAX_AGE
from readygate_group_planner.cycle import Completeness
from readygate_group_planner.deciding.fences import WITHDRAWAL_TAKES
from readygate_group_planner.deciding.lone_pods import GIVES_WAY_AFTER, PODS_PER_BATCH
from tests.unit.planner.stage import EARMARK_AFTER, Stage, shape


def limited(**limits):
    stage = Stage(a=2, b=1)
    stage.tenant(**limits)
    return stage


def release(stage, *pod_names):
    for name in pod_names or stage.granted():
        stage.edit(name, gates=(), released_at=stage.now)
    stage.plan()


def test_a_pod_with_only_a_rate_needs_no_grant():
    stage = limited(releasesPerSecond=1, maxInFlight=3)
    stage.lone("p")
    stage.plan()
    assert not (stage.granted() or stage.planner.waiting.queue.waiting)


def test_grants_travel_in_batches_which_a_release_does_not_change():
    stage = limited(maxActive=PODS_PER_BATCH + 10)
    for number in range(PODS_PER_BATCH + 20):
        stage.lone(f"p{number}")
    stage.plan()
    events = stage.planner.outbox.placements
    assert sorted(len(batch.members) for _, batch in events.take_changes()) == [10, PODS_PER_BATCH]
    release(stage, "p0", "p1")
    assert not events.take_changes()
    release(stage)
    assert (events.current, stage.writes) == ({}, 0)


def test_a_stream_of_small_pods_does_not_starve_a_large_one():
    stage = limited(quota={"cpu": 4})
    for number in range(4):
        stage.pod(f"s{number}", shape=shape(1))
    stage.lone("large")
    for number in range(4):
        stage.plan()
        assert not stage.granted()
        stage.lone(f"later{number}", shape=shape(1))
        stage.delete(f"s{number}")
    stage.plan()
    assert list(stage.granted()) == ["large"]


def test_a_pod_past_its_deletion_grace_no_longer_counts():
    stage = limited(maxActive=1)
    stage.pod("stuck", node_name="dead", deleted_at=stage.now + 30)
    stage.lone("next")
    stage.plan(29)
    assert not stage.granted()
    stage.plan(1)
    assert list(stage.granted()) == ["next"]


TURNS = {
    "it expires": lambda stage: stage.edit("first", expired=True),
    "its release fails": lambda stage: stage.refuse("first"),
    "it grows past the quota": lambda stage: stage.edit("first", shape=shape(5)),
}


@pytest.mark.parametrize("turn", TURNS)
def test_a_withdrawn_grant_keeps_its_quota_until_the_releaser_cannot_use_it(turn):
    stage = limited(quota={"cpu": 4})
    stage.lone("first")
    stage.lone("second")
    stage.plan()
    TURNS[turn](stage)
    stage.plan()
    stage.plan(WITHDRAWAL_TAKES - 1)
    assert not stage.granted()
    stage.plan(1)
    assert list(stage.granted()) == ["second"]


def test_a_successor_grants_nothing_while_its_predecessors_grants_may_still_be_used():
    stage = limited(maxActive=1)
    stage.lone("first")
    stage.plan()
    stage.lone("urgent", priority=9)
    stage.restart(ago=0)
    stage.plan(WITHDRAWAL_TAKES - 1)
    assert not stage.granted()
    release(stage, "first")
    stage.plan(1)
    assert not stage.granted()
    stage.delete("first")
    stage.plan()
    assert list(stage.granted()) == ["urgent"]


def test_a_lowered_quota_takes_back_the_grants_that_no_longer_fit():
    stage = limited(maxActive=3)
    for name in "xyz":
        stage.lone(name)
    stage.plan()
    stage.tenant(maxActive=1)
    stage.plan()
    assert not stage.granted()
    stage.plan(WITHDRAWAL_TAKES)
    assert len(stage.granted()) == 1


def test_a_grant_that_lies_unused_gives_way_to_a_more_urgent_pod():
    stage = limited(maxActive=2)
    stage.lone("x")
    stage.lone("y")
    stage.plan()
    stage.lone("urgent", priority=9)
    stage.plan()
    stage.plan(GIVES_WAY_AFTER)
    stage.plan(WITHDRAWAL_TAKES)
    assert set(stage.granted()) == {"x", "urgent"}


def test_the_pods_of_a_native_group_are_granted_together():
    stage = limited(maxActive=2)
    stage.pod("running", node_name="a0")
    for name in "xy":
        stage.lone(name, native_group="g")
    stage.plan()
    assert not stage.granted()
    stage.delete("running")
    stage.plan()
    assert set(stage.granted()) == {"x", "y"}


def test_a_stalled_watch_of_nodes_stops_groups_and_no_lone_pod():
    stage = limited(maxActive=5)
    stage.plan()
    stage.gang("g", 2)
    stage.lone("p")
    stage.plan(nodes_lag=MAX_AGE + 1)
    assert (list(stage.granted()), stage.placement("g")) == (["p"], None)
    stage.run()
    assert stage.racks("g") == "aa"


def starving():
    stage = limited(maxActive=50)
    stage.pod("in-the-way", node_name="a0")
    stage.gang("large", 2)
    stage.plan()
    stage.plan(EARMARK_AFTER + 1)
    return stage


def test_a_lone_pod_is_kept_off_reserved_nodes_and_waits_if_there_are_no_others():
    stage = starving()
    stage.lone("first")
    stage.lone("second")
    stage.plan()
    (batch,) = stage.granted().values()
    assert ([(each.name, each.node) for each in batch.members], batch.avoid) == ([("first", "b0")], ("a0", "a1"))
    stage.edit("first", gates=(), released_at=stage.now, seat=Assignment(group_uid="", node="b0"))
    stage.restart()
    stage.plan()
    assert not stage.granted(), "the first has its room until it binds"
    stage.delete("in-the-way")
    stage.plan()
    stage.release("large")
    stage.plan()
    assert not stage.granted(), "the group's members are not bound yet"
    stage.bind("large")
    stage.plan()
    assert stage.granted()["second"].avoid == ()


@pytest.mark.parametrize("fields", [{"priority": 9}, {"shape": shape(5)}, {"daemon": True}])
def test_a_reservation_does_not_hold_a_pod_that_is_ahead_or_could_not_use_its_nodes(fields):
    stage = starving()
    stage.pod("fills-b", node_name="b0")
    stage.lone("p", **fields)
    stage.plan()
    assert (stage.granted()["p"].avoid, stage.pods["p"].gates) == ((), (names.TENANT_GATE,))


def test_the_first_of_very_many_grants_go_soon_and_the_rest_in_ever_longer_cycles():
    stage = limited(maxActive=10_000)

    def granted_by_each_cycle(stem, pods):
        totals = [len(stage.granted())]
        for number in range(pods):
            stage.lone(f"{stem}-{number}")
        while stage.planner.has_work:
            stage.planner.step(stage.now, Completeness({"pods": stage.now, "nodes": stage.now}))
            totals.append(len(stage.granted()))
        return [after - before for before, after in pairwise(totals) if after > before]

    assert granted_by_each_cycle("first", 6000) == [250, 500, 1000, 2000, 2000, 250]
    assert granted_by_each_cycle("second", 400) == [250, 150]
