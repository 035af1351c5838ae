"""Reclaim and preemption, and each way in which they have gone wrong in other schedulers."""

from collections import Counter
from dataclasses import replace

import pytest

from readygate.api.pool import GPU
from readygate.api.values import format_time
from readygate.events import topics
from readygate.scheduling.selectors import Selector
from readygate.scheduling.types import Taint
from readygate.services import EVICTOR, GROUP_PLANNER
from readygate_evictor.sight import DisruptionBudget
from tests.unit.simulator.pools import HOUR, MIN_RUNTIME, NOTICE, SOON, SharedFleet

STOPS_WITHIN = NOTICE + 2 * SOON


class Reclaiming(SharedFleet):
    def __init__(self, racks, guaranteed=16, **pool):
        super().__init__(racks, **{"reclaim": {}} | pool)
        self.stops = Counter()  # pods, by job
        self.api.pod_watchers.append(self._count)
        self.tenant("owner", guaranteed=guaranteed)

    def ripen(self):
        self.run(MIN_RUNTIME + SOON)

    def stopped(self):
        return set(self.stops)

    def _count(self, before, after):
        if before and before.node_name and not before.deleted_at and (after is None or after.deleted_at):
            self.stops.update(filter(None, [self.jobs.job_of(before)]))


def test_one_borrowed_gang_stops_after_notice_counts_no_failure_and_runs_again():
    fleet = Reclaiming({"a": 2, "b": 2})
    older = fleet.running("borrower", 16)
    fleet.run(60)
    younger = fleet.running("borrower", 16)
    fleet.ripen()
    claimant = fleet.job("owner", 16, duration=HOUR)
    fleet.run(SOON)
    assert set(fleet.disruptions.notices) == {pod.uid for pod in younger.live.values()} and not fleet.stops
    assert (fleet.status(claimant).reason, fleet.status(younger).reason) == ("Preempting", "Preempted")
    promised = fleet.status(claimant).estimated_start
    assert fleet.starts(claimant, STOPS_WITHIN) and claimant.submitted_at + NOTICE <= claimant.started_at <= promised
    assert fleet.stops == {younger: 2} and older.working_since
    assert fleet.starts(younger, HOUR + SOON) and younger.failures == 0


@pytest.mark.parametrize("is_evicted", [False, True])
@pytest.mark.parametrize("gpus", [8, 16])
def test_a_victim_is_not_admitted_into_the_room_that_it_freed_and_keeps_its_age(gpus, is_evicted):
    fleet = Reclaiming({"a": gpus // 8}, guaranteed=gpus)
    victim = fleet.running("borrower", gpus, grace=30, is_evicted=is_evicted)
    later = fleet.job("borrower", gpus)
    fleet.run(60)
    claimant = fleet.job("owner", gpus, duration=200)
    assert fleet.starts(claimant, MIN_RUNTIME + STOPS_WITHIN + 30) and fleet.stops == {victim: gpus // 8}
    assert fleet.starts(victim, 200 + SOON) and not later.started_at


def test_the_end_of_a_minimum_runtime_wakes_the_claimant():
    fleet = Reclaiming({"a": 2}, reserveAfter="100h")
    victim = fleet.running("borrower", 16)
    claimant = fleet.job("owner", 8)
    assert fleet.starts(claimant, MIN_RUNTIME + STOPS_WITHIN)
    assert claimant.started_at >= victim.started_at + MIN_RUNTIME + NOTICE


@pytest.mark.parametrize("weights", [(1, 1), (1e-9, 1), (1, 1e9)])
def test_two_tenants_do_not_preempt_each_other_in_a_loop(weights):
    fleet = Reclaiming({"a": 3})
    for name, weight in zip(("one", "two"), weights, strict=True):
        fleet.tenant(name, guaranteed=12, weight=weight, preemption="LowerPriority")
    fleet.tenant("owner", guaranteed=0)
    for tenant, priority in (("one", 0), ("two", 9)):
        for _ in range(3):
            fleet.job(tenant, 8, priority=priority)
        fleet.run(SOON)
    fleet.run(8 * HOUR)
    assert fleet.stops.total() == 1 and (fleet.gpus_of("one"), fleet.gpus_of("two")) == (16, 8)


def test_nothing_is_stopped_if_that_frees_no_usable_domain():
    fleet = Reclaiming({"a": 2, "b": 2})
    fleet.tenant("other", guaranteed=16)
    for rack in "ab":
        fleet.running("borrower", 8, selector=(("rack", rack),)), fleet.running("other", 8, selector=(("rack", rack),))
    assert not fleet.starts(fleet.job("owner", 16), 2 * HOUR) and not fleet.stops


@pytest.mark.parametrize(
    ("running", "asked", "expected"),
    [
        ([1] * 8 + [8], [8], [8]),  # one workload, not eight
        ([64, 4, 4], [8], [4, 4]),  # but not one that is eight times too large
        ([16, 8, 8], [16], [16]),
        ([8, 8], [1] * 8, [8]),  # eight claimants share what one victim frees
        ([4, 2, 1, 1], [2], [2]),
    ],
)
def test_no_more_is_stopped_than_was_asked_for(running, asked, expected):
    fleet = Reclaiming({"a": sum(running) // 8}, guaranteed=sum(asked))
    sizes = {fleet.running("borrower", gpus): gpus for gpus in running}
    fleet.ripen()
    claimants = [fleet.job("owner", gpus) for gpus in asked]
    fleet.run(STOPS_WITHIN)
    assert all(job.started_at for job in claimants) and sorted(sizes[job] for job in fleet.stopped()) == expected


def test_a_gang_is_stopped_whole():
    fleet = Reclaiming({"a": 3})
    victim = fleet.running("borrower", 24, is_evicted=True)
    fleet.ripen()
    assert fleet.starts(fleet.job("owner", 8), STOPS_WITHIN)
    fleet.run(HOUR)
    assert fleet.stops == {victim: 3} and not fleet.nodes_of(victim)


def test_a_borrower_keeps_its_own_guarantee():
    fleet = Reclaiming({"a": 2, "b": 1, "c": 1})
    fleet.tenant("borrower", guaranteed=16)
    fleet.running("borrower", 16), fleet.running("borrower", 8)
    fleet.ripen()
    assert not fleet.starts(fleet.job("owner", 16), HOUR) and not fleet.stops


def test_a_claimant_stays_within_its_guarantee():
    fleet = Reclaiming({"a": 4}, guaranteed=16)
    for _ in range(4):
        fleet.running("borrower", 8)
    fleet.ripen()
    for _ in range(4):
        fleet.job("owner", 8)
    fleet.run(2 * HOUR)
    assert (fleet.gpus_of("owner"), fleet.stops.total()) == (16, 2)


def test_terminating_pods_are_not_counted_as_gone_and_spare_the_others():
    fleet = Reclaiming({"a": 2})
    leaving, staying = fleet.running("borrower", 8, grace=400), fleet.running("borrower", 8)
    fleet.ripen()
    fleet.disruptions.set_suspended(leaving, True)
    fleet.run(SOON)
    claimant = fleet.job("owner", 8)
    fleet.run(300)
    assert all(pod.gates for pod in claimant.live.values())
    assert fleet.starts(claimant, 100 + SOON) and staying not in fleet.stops


def test_a_pod_that_stays_terminating_is_not_awaited_for_ever():
    fleet = Reclaiming({"a": 2})
    stuck, other = fleet.running("borrower", 8), fleet.running("borrower", 8)
    fleet.tenant("borrower", guaranteed=0, quota={GPU: 8})
    fleet.ripen()
    fleet.api.update_pod(next(iter(stuck.live)), deleted_at=fleet.now + 30)
    assert fleet.starts(fleet.job("owner", 8), 90 + STOPS_WITHIN) and other in fleet.stops


def test_a_disruption_budget_protects_its_pods_and_another_victim_is_found():
    fleet = Reclaiming({"a": 2, "b": 2}, guaranteed=32)
    other = fleet.running("borrower", 16)
    fleet.run(60)
    guarded = fleet.running("borrower", 16, labels={"app": "guarded"})
    selector = Selector.parse({"matchLabels": {"app": "guarded"}})
    fleet.disruptions.budgets.append(DisruptionBudget(namespace="borrower", name="guard", selector=selector, allowed=1))
    fleet.ripen()
    first, second = fleet.job("owner", 16), fleet.job("owner", 16)
    fleet.run(HOUR)
    assert fleet.stopped() == {other} and not any(pod.uid in fleet.disruptions.notices for pod in guarded.live.values())
    assert [bool(first.started_at), bool(second.started_at)].count(True) == 1
    fleet.disruptions.budgets.clear()
    fleet.run(60 + STOPS_WITHIN)
    assert guarded in fleet.stops and first.started_at and second.started_at


def test_a_gang_that_a_disruption_budget_protects_is_never_said_to_be_preempted():
    fleet = Reclaiming({"a": 2})
    guarded = fleet.running("borrower", 16, labels={"app": "guarded"})
    selector = Selector.parse({"matchLabels": {"app": "guarded"}})
    fleet.disruptions.budgets.append(DisruptionBudget(namespace="borrower", name="guard", selector=selector, allowed=0))
    fleet.ripen()
    fleet.job("owner", 16)
    assert not fleet.run(HOUR, until=lambda: fleet.status(guarded).reason)
    fleet.disruptions.budgets.clear()
    assert fleet.run(NOTICE, until=lambda: fleet.status(guarded).reason == "Preempted") and not fleet.stops


def test_a_notice_is_taken_back_when_the_claimant_goes_or_finds_other_room():
    fleet = Reclaiming({"a": 2})
    fleet.running("borrower", 8, duration=MIN_RUNTIME + 200), fleet.run(5), fleet.running("borrower", 8)
    fleet.ripen()
    deleted = fleet.job("owner", 8)
    assert fleet.run(SOON, until=lambda: fleet.disruptions.notices)
    fleet.jobs.delete(deleted)
    fleet.run(100)
    assert not fleet.disruptions.notices
    assert fleet.starts(fleet.job("owner", 8), 100)
    fleet.run(HOUR)
    stored = fleet.api.items(topics.POOLS)["h100"].status
    assert not (fleet.stops or fleet.disruptions.notices or stored.preemptions or stored.kept_ages)


@pytest.mark.parametrize("service", [GROUP_PLANNER, EVICTOR])
@pytest.mark.parametrize("after", [0.02, 60, NOTICE + 1, NOTICE + 15])
def test_a_restart_at_any_point_stops_the_same_victim_once_and_keeps_its_room(service, after):
    fleet = Reclaiming({"a": 2, "b": 2})
    for _ in range(2):
        fleet.running("borrower", 16, grace=30)
    fleet.ripen()
    claimant = fleet.job("owner", 16)
    fleet.run(after)
    fleet.restart(service, 20)
    intruder = fleet.job("newcomer", 1, priority=9)
    assert fleet.starts(claimant, STOPS_WITHIN + 100)
    fleet.run(HOUR)
    assert list(fleet.stops.values()) == [2] and not intruder.started_at


def test_protected_work_and_pods_without_a_controller_are_never_victims():
    fleet = Reclaiming({"a": 2})
    protected, bare = fleet.running("borrower", 8), fleet.running("borrower", 8)
    fleet.api.update_pod(next(iter(protected.live)), protected=True)
    fleet.api.update_pod(next(iter(bare.live)), owner=None)
    assert not fleet.starts(fleet.job("owner", 8), 2 * HOUR) and not fleet.disruptions.notices


@pytest.mark.parametrize("limits", [{}, {"quota": {GPU: 24}}], ids=["for room", "for quota"])
def test_urgent_work_stops_the_least_urgent_of_its_own_tenant_and_nobody_elses(limits):
    fleet = Reclaiming({"a": 5 if limits else 4}, reclaim=None)
    fleet.tenant("team", preemption="LowerPriority", **limits)
    fleet.running("neighbour", 8, priority=-5)
    least, _, _ = (fleet.running("team", 8, priority=priority) for priority in (1, 2, 5))
    fleet.ripen()
    peer = fleet.job("team", 8, priority=1)
    assert not fleet.starts(peer, HOUR)
    assert fleet.starts(fleet.job("team", 8, priority=5), STOPS_WITHIN)
    assert fleet.stopped() == {least} and not peer.started_at


def test_guarantees_that_are_rounded_cause_no_loop_with_priorities_either():
    fleet = Reclaiming({"a": 1}, guaranteed=0)
    for name in ("one", "two", "three"):
        fleet.tenant(name, guaranteed=8, preemption="LowerPriority")  # each shrinks to two and two thirds
    for name, priority in (("one", 0), ("two", 9), ("three", 5)):
        for _ in range(8):
            fleet.job(name, 1, priority=priority)
        fleet.run(SOON)
    fleet.run(4 * HOUR)
    assert [fleet.gpus_of(name) for name in ("one", "two", "three")] == [4, 2, 2] and fleet.stops.total() == 4


def test_a_weight_of_zero_is_refused():
    with pytest.raises(ValueError, match="weight"):
        Reclaiming({"a": 1}).tenant("free-rider", weight=0)


@pytest.mark.parametrize("has_a_domain", [False, True])
def test_victims_must_free_the_quota_and_a_domain_together(has_a_domain):
    fleet = Reclaiming({"a": 2, "b": 2}, reclaim=None)
    fleet.tenant("team", ceiling=16, preemption="LowerPriority")
    lesser = {fleet.running("team", 8, selector=(("rack", rack),)) for rack in "ab"}
    for rack in "a" if has_a_domain else "ab":
        fleet.running("neighbour", 8, selector=(("rack", rack),))
    fleet.ripen()
    assert bool(fleet.starts(fleet.job("team", 16, priority=5), HOUR)) == has_a_domain
    assert fleet.stopped() == (lesser if has_a_domain else set())


@pytest.mark.parametrize("is_evicted", [False, True])
def test_a_disruption_budget_that_comes_during_the_notice_is_not_bypassed(is_evicted):
    fleet = Reclaiming({"a": 2})
    fleet.running("borrower", 16, labels={"app": "guarded"}, is_evicted=is_evicted)
    fleet.ripen()
    claimant = fleet.job("owner", 8)
    assert fleet.run(SOON, until=lambda: fleet.disruptions.notices)
    fleet.run(NOTICE - 10)
    selector = Selector.parse({"matchLabels": {"app": "guarded"}})
    fleet.disruptions.budgets.append(DisruptionBudget(namespace="borrower", name="guard", selector=selector, allowed=1))
    assert not fleet.starts(claimant, HOUR) and not (fleet.stops or fleet.disruptions.notices)


def test_a_pod_that_needs_no_pool_is_not_barred_for_life_from_the_only_nodes_there_are():
    fleet = Reclaiming({"a": 2})
    fleet.running("borrower", 16)
    fleet.ripen()
    claimant = fleet.job("owner", 16)
    fleet.run(SOON)
    fleet.tenant("other", maxActive=1)
    plain = fleet.job("other", 0)
    assert fleet.starts(claimant, STOPS_WITHIN) and fleet.starts(plain)


@pytest.mark.parametrize(
    "change",
    [
        {"unschedulable": True},
        {"taints": (Taint("repair", "NoSchedule"),)},
        {"labels": {"rack": "elsewhere", "model": "h100"}},
    ],
    ids=["cordoned", "tainted", "relabelled"],
)
def test_victims_are_let_off_when_the_claimant_can_no_longer_use_their_nodes(change):
    fleet = Reclaiming({"a": 2, "b": 2})
    borrowers = [fleet.running("borrower", 16) for _ in range(2)]
    fleet.ripen()
    claimant = fleet.job("owner", 16)
    fleet.run(SOON)
    name = min(fleet.reservation_of(claimant).nodes)
    (other,) = (job for job in borrowers if name not in fleet.nodes_of(job))
    fleet.api.put(topics.NODES, name, replace(fleet.api.items(topics.NODES)[name], **change))
    assert fleet.starts(claimant, 2 * STOPS_WITHIN) and fleet.stopped() == {other}


@pytest.mark.parametrize("is_during_the_notice", [False, True])
def test_protected_work_stops_nothing_while_its_guarantee_has_shrunk_too_far_for_it(is_during_the_notice):
    fleet = Reclaiming({"a": 2, "b": 2})
    fleet.tenant("team", guaranteed=16, preemption="LowerPriority")
    fleet.running("team", 16, time_limit=11 * HOUR, selector=(("rack", "a"),))
    fleet.running("owner", 8)
    fleet.ripen()
    urgent = fleet.job("team", 16, priority=5, protected=True) if is_during_the_notice else None
    fleet.run(SOON)
    fleet.node("b1", is_ready=False)
    fleet.run(SOON)
    urgent = urgent or fleet.job("team", 16, priority=5, protected=True)
    assert not fleet.starts(urgent, HOUR) and not fleet.stops
    assert "has shrunk" in fleet.status(urgent).message and fleet.status(urgent).estimated_start is None
    fleet.node("b1")
    assert fleet.starts(urgent, STOPS_WITHIN)


def test_protected_work_that_a_shrunk_guarantee_cannot_hold_keeps_none_of_it():
    fleet = Reclaiming({"a": 3})
    fleet.tenant("team", guaranteed=16)
    large = fleet.job("team", 16, protected=True)
    fleet.run(SOON)
    assert fleet.starts(fleet.job("team", 8, protected=True)) and not large.started_at


def test_a_gang_that_waits_to_borrow_does_not_keep_its_own_tenant_from_its_guarantee():
    fleet = Reclaiming({"a": 4})
    for _ in range(4):
        fleet.running("borrower", 8, duration=5 * HOUR)
    large = fleet.job("owner", 32)
    fleet.run(HOUR)
    fleet.jobs.on_finish.append(lambda job: job.namespace == "owner" and fleet.job("owner", 8, duration=job.duration))
    small = [fleet.job("owner", 8, duration=duration) for duration in (1000, 1300)]
    assert all(fleet.starts(job, STOPS_WITHIN) for job in small)
    assert fleet.starts(large, 20 * HOUR)  # nor does the work that passes it starve it


@pytest.mark.parametrize("gpus", [8, 16])
def test_freed_room_is_kept_for_a_claimant_that_waits_for_its_tenants_pace(gpus):
    fleet = Reclaiming({"a": 2})
    fleet.tenant("owner", guaranteed=16, releasesPerSecond=1 / 1800, burst=1)
    victim = fleet.running("borrower", 16)
    fleet.ripen()
    fleet.job("owner", 0)
    fleet.run(SOON)
    assert fleet.starts(fleet.job("owner", gpus), HOUR) and fleet.stops == {victim: 2}


def test_a_claimant_is_told_of_the_minimum_runtime_and_the_budget_that_spare_its_victim():
    fleet = Reclaiming({"a": 2})
    victim = fleet.running("borrower", 16, labels={"app": "guarded"})
    selector = Selector.parse({"matchLabels": {"app": "guarded"}})
    fleet.disruptions.budgets.append(DisruptionBudget(namespace="borrower", name="guard", selector=selector, allowed=0))
    claimant = fleet.job("owner", 16)
    fleet.run(SOON)
    ends = format_time(victim.started_at + MIN_RUNTIME)
    assert f"{victim.key} may not be preempted before its minRuntime ends, at {ends}" in fleet.status(claimant).message
    fleet.run(MIN_RUNTIME)
    assert "guard" in fleet.status(claimant).message.partition(f"{victim.key} cannot be preempted: ")[2]


def test_work_that_may_pass_a_more_urgent_gang_of_its_tenant_does_not_take_its_reservation():
    fleet = Reclaiming({"a": 2}, guaranteed=8, reclaim={"minRuntime": "2h"})
    fleet.running("borrower", 16)
    large = fleet.job("owner", 16, priority=5)
    fleet.run(HOUR)
    small = fleet.job("owner", 8)
    fleet.run(HOUR / 2)
    assert fleet.reservation_of(large) and not fleet.reservation_of(small)
    assert fleet.starts(small, HOUR)
