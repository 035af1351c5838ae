"""Placements that the releaser does not act on."""

import pytest

from readygate.api.records import Seat
from readygate_group_planner.placement import WITHDRAWAL_TAKES
from readygate_group_planner.stalls import FIRST_BACKOFF, LONGEST_BACKOFF, PATIENCE, PATIENCE_WHILE_OTHERS_WAIT
from tests.unit.planner.stage import Stage


def stalled(**limits):
    stage = Stage(a=4)
    if limits:
        stage.tenant(**limits)
    stage.gang("g", 4)
    stage.plan()
    stage.plan(PATIENCE)
    assert stage.placement("g").committed
    stage.plan(1)
    assert not stage.placement("g").committed
    return stage


@pytest.mark.parametrize(("limits", "hint"), [({}, "gate-releaser's log"), ({"maxActive": 9}, "limitedBy of Tenant t")])
def test_a_placement_that_never_begins_gives_up_its_room_and_keeps_its_place(limits, hint):
    stage = stalled(**limits)
    stage.gang("other", 4)
    stage.plan()
    assert hint in stage.status("g").message and stage.placement("other") is None
    stage.run(WITHDRAWAL_TAKES)
    assert (stage.racks("other"), stage.placement("g").committed) == ("aaaa", False)
    assert hint in stage.status("g").message and stage.status("g").placement is None
    stage.delete(*(pod.name for pod in stage.members("other")))
    stage.run(FIRST_BACKOFF)
    assert stage.racks("g") == "aaaa"


def test_tries_become_rarer_and_never_stop():
    stage, rests = stalled(), [0]
    for _ in range(2000):
        stage.plan(1)
        if not stage.world.room.reserved:
            rests[-1] += 1
        elif rests[-1]:
            rests.append(0)
    assert rests[0] <= FIRST_BACKOFF < rests[1] < rests[2] and len(rests) > 7 and max(rests) <= LONGEST_BACKOFF


def test_a_stalled_placement_is_finished_if_it_turns_out_to_have_begun():
    stage = Stage(a=2)
    stage.gang("g", 2)
    stage.plan()
    placement = stage.placement("g")
    stage.plan(PATIENCE + 1)
    seat = Seat(group_uid=placement.group_uid, placement=placement.id, domain=placement.domain, node="a0")
    stage.edit("g-0", gates=(), seat=seat)
    stage.plan(3600)
    assert (stage.placement("g").id, stage.placement("g").begun) == (placement.id, True)


def test_the_tenants_rate_and_debt_are_no_stall():
    stage = Stage(a=8)
    stage.tenant(releasesPerSecond=0.01, burst=2)
    stage.gang("first", 4)
    stage.run()
    stage.gang("g", 4)
    stage.plan()
    stage.plan(600)
    assert stage.placement("g").committed
    stage.plan(PATIENCE + 1)
    assert not stage.placement("g").committed


def test_a_second_try_waits_for_the_pods_in_flight():
    stage = stalled(maxInFlight=4, inFlightTimeout="5m")
    stage.plan(WITHDRAWAL_TAKES)
    stage.plan(FIRST_BACKOFF)
    stage.plan(300)
    assert stage.placement("g").committed


def test_a_tenant_that_lets_nothing_fly_gets_no_placement():
    stage = Stage(a=4)
    stage.tenant(maxInFlight=0)
    stage.gang("g", 4)
    stage.plan()
    assert (stage.placement("g"), stage.world.room.reserved) == (None, {})
    assert "maxInFlight" in stage.status("g").message
    stage.tenant(maxInFlight=1)
    stage.run()
    assert stage.racks("g") == "aaaa"


def with_extras(nodes, *extras):
    stage = Stage(a=nodes)
    stage.gang("g", 4)
    stage.run()
    for name in extras:
        stage.member(name, "g")
    stage.plan()
    return stage


def placed(stage):
    return [member.name for member in stage.placement("g").members if stage.placement("g").committed]


@pytest.mark.parametrize("nodes", [5, 6])
def test_a_stuck_extra_does_not_hold_up_a_replacement(nodes):
    stage = with_extras(nodes, "stuck")
    stage.edit("g-0", finished="Failed")
    stage.member("replacement", "g")
    stage.plan(PATIENCE_WHILE_OTHERS_WAIT + 1)
    stage.plan(WITHDRAWAL_TAKES)
    assert placed(stage) == ["replacement"]
    stage.release("g")
    stage.bind("g")
    stage.plan(FIRST_BACKOFF)
    assert placed(stage) == ["stuck"]


def test_a_member_that_stalled_comes_last_also_after_its_backoff():
    stage = with_extras(5, "stuck")
    stage.plan(PATIENCE + 1)
    stage.plan(WITHDRAWAL_TAKES)
    assert not stage.world.room.reserved
    stage.member("younger", "g")
    stage.plan(FIRST_BACKOFF)
    assert placed(stage) == ["younger"]


def test_extras_that_go_slowly_are_no_stall():
    stage = with_extras(7, "x", "y", "z", "has-no-room")
    placement = stage.placement("g")
    for _ in range(3):
        stage.plan(PATIENCE_WHILE_OTHERS_WAIT - 1)
        assert stage.placement("g") == placement
        stage.release("g", 1)
        stage.plan()
