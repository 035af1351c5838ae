"""Reservations in a pool, the work that may use their nodes meanwhile, and the start times that they give."""

from dataclasses import replace

import pytest

from readygate.events import topics
from readygate.services import GATE_RELEASER, GROUP_PLANNER
from tests.unit.simulator.pools import HOUR, RESERVE_AFTER, SOON, SharedFleet


def with_a_reservation(**blocker):
    """One of two nodes is busy for an hour, of at most two. A gang has reserved both."""
    fleet = SharedFleet({"a": 2})
    running = fleet.running("first", 8, **{"duration": HOUR, "time_limit": 2 * HOUR} | blocker)
    gang = fleet.job("second", 16, duration=HOUR, time_limit=HOUR + 1)
    fleet.run(RESERVE_AFTER + SOON)
    return fleet, running, gang


def test_a_short_job_backfills_while_a_long_one_and_an_open_ended_one_wait():
    fleet, running, gang = with_a_reservation()
    promised = fleet.status(gang).estimated_start
    assert promised == pytest.approx(running.started_at + 2 * HOUR + 10)
    long, endless = fleet.job("third", 4, time_limit=11 * HOUR), fleet.job("third", 4)
    short = [fleet.job("third", 4, duration=1.5 * HOUR, time_limit=1.6 * HOUR + extra) for extra in (2, 1, 0)]
    fleet.run(SOON)
    assert [bool(job.started_at) for job in (long, endless, *short)] == [False, False, True, True, False]
    assert fleet.starts(gang, 2 * HOUR) and gang.started_at <= promised and not long.started_at


def test_a_jobs_own_deadline_bounds_its_pods_too():
    fleet, _, _ = with_a_reservation()
    job = fleet.job("third", 8, duration=60)
    assert not fleet.starts(job)
    fact = fleet.api.items(topics.OWNERS)[f"Job/{job.key}"]
    fleet.api.put(topics.OWNERS, fact.key, replace(fact, active_deadline=HOUR, started_at=job.submitted_at))
    assert fleet.starts(job)


def test_the_grace_of_a_pod_counts_toward_its_end():
    fleet, _, _ = with_a_reservation()
    assert not fleet.starts(fleet.job("third", 8, duration=60, time_limit=HOUR, grace=HOUR))


def test_open_ended_work_in_the_way_is_named_and_leaves_no_time_to_fill():
    fleet, running, gang = with_a_reservation(time_limit=None)
    status = fleet.status(gang)
    assert status.estimated_start is None and f"no time limit on pod first/{running.name}-" in status.message
    assert not fleet.starts(fleet.job("third", 1, duration=5, time_limit=10))
    assert fleet.starts(gang, HOUR)


def test_a_pod_that_outstays_its_limit_takes_the_start_time_away():
    fleet, running, gang = with_a_reservation(duration=5 * HOUR)
    fleet.run(2 * HOUR)
    assert fleet.status(gang).estimated_start is None and running.name in fleet.status(gang).message


def test_each_in_line_is_told_a_start_after_the_one_before():
    fleet, _, first = with_a_reservation()
    second = fleet.job("second", 16)
    fleet.run(RESERVE_AFTER + SOON)
    promised = [fleet.status(job).estimated_start for job in (first, second)]
    assert promised[1] == pytest.approx(promised[0] + HOUR + 11)
    fleet.run(HOUR)
    assert fleet.status(second).estimated_start == pytest.approx(first.started_at + HOUR + 11)
    assert fleet.starts(second, HOUR)


def test_a_lone_pod_reserves_too_and_smaller_pods_cannot_starve_it():
    fleet = SharedFleet({"a": 1})
    fleet.jobs.on_finish.append(lambda job: fleet.job("small", 1, duration=job.duration))
    for number in range(10):
        fleet.job("small", 1, duration=600 + 50 * number)
    fleet.run(SOON)
    assert fleet.starts(fleet.job("large", 8), HOUR)


def test_a_gang_of_a_heavy_borrower_waits_neither_for_ever_behind_small_work_nor_for_a_service_to_end():
    fleet = SharedFleet({"a": 2, "b": 4})
    fleet.running("heavy", 32, duration=100 * HOUR)
    fleet.jobs.on_finish.append(lambda job: fleet.job("light", 2, duration=job.duration))
    for number in range(20):
        fleet.job("light", 2, duration=600 + 50 * number)
    fleet.run(SOON)
    assert fleet.starts(fleet.job("heavy", 16), 2 * HOUR)


def test_a_gang_that_waits_for_its_quota_is_told_when_it_starts():
    fleet = SharedFleet({"a": 2, "b": 2})
    fleet.tenant("team", ceiling=16)
    running = fleet.running("team", 16, duration=HOUR, time_limit=HOUR + 1)
    gang = fleet.job("team", 16)
    fleet.run(RESERVE_AFTER + SOON)
    assert fleet.status(gang).estimated_start == pytest.approx(running.started_at + HOUR + 11, abs=1)
    assert fleet.starts(fleet.job("other", 16)) and fleet.starts(gang, HOUR)


@pytest.mark.parametrize("down_for", [0, 30])
def test_a_reservation_survives_a_restart_of_the_planner(down_for):
    fleet, _, gang = with_a_reservation()
    promised = fleet.status(gang).estimated_start
    fleet.restart(GROUP_PLANNER, down_for)
    intruder = fleet.job("newcomer", 8)
    assert not fleet.starts(intruder, 600) and fleet.status(gang).estimated_start == promised
    assert fleet.starts(gang, HOUR)


def test_the_reservation_of_work_that_was_deleted_meanwhile_is_given_up():
    fleet, _, gang = with_a_reservation()
    fleet.restart(GROUP_PLANNER, 5)
    fleet.jobs.delete(gang)
    assert fleet.starts(fleet.job("newcomer", 8), 120)


def test_priority_passes_a_reservation_only_within_the_tenant():
    fleet, _, _ = with_a_reservation()
    assert not fleet.starts(fleet.job("third", 8, priority=9))
    assert fleet.starts(fleet.job("second", 8, priority=1))


def test_backfill_that_its_tenants_pace_delays_too_long_is_taken_back():
    fleet, running, gang = with_a_reservation(duration=2 * HOUR - 1)
    fleet.tenant("slow", releasesPerSecond=1 / HOUR, burst=1)
    late = fleet.job("slow", 8, duration=1.5 * HOUR, time_limit=1.5 * HOUR + 1)
    assert fleet.starts(gang, 2 * HOUR) and not late.started_at
    assert gang.started_at <= running.finished_at + SOON


def test_a_reservation_moves_off_a_node_that_fails():
    fleet = SharedFleet({"a": 2, "b": 2})
    fleet.running("first", 8, selector=(("rack", "a"),), time_limit=11 * HOUR)
    fleet.running("first", 8, selector=(("rack", "b"),), time_limit=12 * HOUR)
    gang = fleet.job("second", 16)
    fleet.run(RESERVE_AFTER + SOON)
    assert sorted(fleet.reservation_of(gang).nodes) == ["a0", "a1"]
    fleet.node("a1", is_ready=False)
    fleet.run(SOON)
    assert sorted(fleet.reservation_of(gang).nodes) == ["b0", "b1"]


def test_a_start_time_behind_a_grant_that_waits_does_not_move_with_the_clock():
    fleet = SharedFleet({"a": 2})
    fleet.restart(GATE_RELEASER, 2 * RESERVE_AFTER)
    granted = fleet.job("first", 8, duration=60, time_limit=HOUR)
    fleet.run(SOON)
    gang = fleet.job("second", 16)
    fleet.run(RESERVE_AFTER + SOON)
    promised = fleet.status(gang).estimated_start
    fleet.run(RESERVE_AFTER / 3)
    assert promised and fleet.status(gang).estimated_start == promised and not granted.started_at
    assert fleet.starts(gang, HOUR) and gang.started_at <= promised


def keep_turning_over(fleet, rack):
    """Small work without time limits, which never leaves a node of the rack empty by itself."""

    def submit(duration):
        fleet.job("light", 2, duration=duration, selector=(("rack", rack),))

    fleet.jobs.on_finish.append(lambda job: job.namespace == "light" and submit(job.duration))
    for number in range(10):
        submit(1800 + 170 * number)
    fleet.run(SOON)


def test_a_gang_that_waits_behind_a_service_in_one_pool_reserves_in_its_next():
    fleet = SharedFleet({"a": 2})
    fleet.racks({"b": 2}, "a100")
    fleet.pool("a100")
    fleet.tenant("team", pools=[{"name": "h100"}, {"name": "a100"}])
    fleet.running("service", 1, duration=1000 * HOUR, selector=(("rack", "a"),))
    keep_turning_over(fleet, "b")
    assert fleet.starts(fleet.job("team", 16), 6 * HOUR)


@pytest.mark.parametrize("gpus", [8, 16])
def test_reservations_behind_services_neither_keep_others_from_reserving_nor_spread(gpus):
    fleet = SharedFleet(dict.fromkeys("abcde", 3) | {"f": 2})
    for rack in "abcde":
        fleet.running("service", 1, duration=1000 * HOUR, selector=(("rack", rack),))
    keep_turning_over(fleet, "f")
    for number in range(5):
        fleet.job(f"large{number}", 24)
    fleet.run(2 * HOUR)
    assert sum(each.tenant.startswith("large") for each in fleet.pool_status().reservations) == 4
    assert fleet.starts(fleet.job("team", gpus, selector=(("rack", "f"),)), 6 * HOUR)


def test_a_gang_reserves_as_soon_as_it_is_passed_over_though_nothing_is_freed():
    fleet, rack_a, rack_c = SharedFleet({"a": 3, "c": 2}), (("rack", "a"),), (("rack", "c"),)
    for _ in range(3):
        fleet.running("ahead", 8, duration=30 * HOUR, time_limit=31 * HOUR, selector=rack_a)
    for _ in range(2):
        fleet.running("ahead", 5, duration=HOUR, time_limit=HOUR + 60, selector=rack_c)
    for _ in range(3):  # they take all the turns to reserve
        fleet.job("in-turn", 8, duration=HOUR, time_limit=HOUR + 60, selector=rack_a), fleet.run(SOON)
    gang = fleet.job("large", 16)
    fleet.run(RESERVE_AFTER + SOON)
    assert not fleet.reservation_of(gang)
    fleet.running("small", 1, duration=60, time_limit=HOUR / 2), fleet.run(SOON)
    assert fleet.reservation_of(gang).grounds == "PassedOver"
    fleet.job("small", 3)
    assert fleet.starts(gang, HOUR)
