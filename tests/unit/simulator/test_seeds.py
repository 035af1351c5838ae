"""The simulated drills: a few seeds, and proof that they find the faults that they are for."""

import pytest

from drills.simulated.__main__ import scenario_of
from drills.simulated.pools import Mood, ScenarioWithOwnersInPools, ScenarioWithPools, ScenarioWithTopologyInPools
from drills.simulated.scenario import Scenario
from readygate.quota import Allowance
from readygate_group_planner.deciding import attempts, fences, groups, vacancies


@pytest.mark.parametrize("seed", range(30))
def test_the_promises_hold(seed):
    scenario = Scenario(seed)
    assert scenario.run() == []
    assert scenario.watch.releases > 5


def test_the_promises_hold_in_pools_in_every_mood():
    scenarios = [
        *map(ScenarioWithPools, (4, 9, 24, 34)),
        ScenarioWithTopologyInPools(34),
        ScenarioWithOwnersInPools(19),
    ]
    assert [scenario.run() for scenario in scenarios] == [[]] * len(scenarios)
    assert {scenario.mood for scenario in scenarios} == set(Mood)
    assert any(each.pool_watch.stops for each in scenarios) and any(each.pool_watch.estimates for each in scenarios)


def test_a_seed_always_gives_the_same_history():
    def history():
        scenario, changes = Scenario(3), []
        scenario.simulation.api.pod_watchers.append(lambda _, pod: changes.append((scenario.simulation.now, pod)))
        scenario.run()
        return changes

    assert history() == history()


def replacements_queue_like_new_work(patch):
    request_of = groups.request_of

    def as_new_work(*arguments):
        request = request_of(*arguments)
        return groups.replace(request, replaces=0) if isinstance(request, groups.RoomRequest) else request

    patch(groups, "request_of", as_new_work)
    patch(vacancies, "workload_of", lambda *_: None)


def quota_is_kept_only_for_a_gang_that_has_room_now(patch):
    def has_room_now(self, workload, _now):
        return not workload.is_group or self.search.find(workload.query()) is not None

    patch(attempts.Attempts, "_has_somewhere_to_run", has_room_now)


def nothing_is_reserved(patch):
    patch(attempts.Outlook, "reserve", lambda *_: None)


def quota_is_not_kept(patch):
    patch(Allowance, "keep", lambda *_: None)


def a_withdrawal_is_final_at_once(patch):
    patch(fences.Fences, "is_final", lambda _, fence: fence is not None)


@pytest.mark.parametrize(
    ("put_back", "promise", "symptom", "first_seed"),
    [
        (replacements_queue_like_new_work, "never stuck", "it has not finished", 31),
        (quota_is_kept_only_for_a_gang_that_has_room_now, "never stuck", "overtaken for ever", 49),
        (nothing_is_reserved, "never stuck", "overtaken for ever", 0),
        (quota_is_not_kept, "never stuck", "overtaken for ever", 1),
        (a_withdrawal_is_final_at_once, "limits hold", "past", 46),
    ],
)
def test_a_fault_that_is_put_back_in_is_found(monkeypatch, put_back, promise, symptom, first_seed):
    """The search begins at the lowest seed that is known to find it, which saves time."""
    put_back(monkeypatch.setattr)
    found = (violation for seed in range(first_seed, first_seed + 200) for violation in Scenario(seed).run())
    assert any(each.promise == promise and symptom in each.detail for each in found)


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(1673, id="a member whose node another gang's member has taken gets that one's"),
        pytest.param(3848, id="so does one that is yet to be released"),
        pytest.param(3498, id="a member that never fits does not use up the quota's turn of a replacement"),
    ],
)
def test_rare_histories(seed):
    assert scenario_of(seed).run() == []
