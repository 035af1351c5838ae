"""Which of a running group's waiting members get the quota that is left."""

from readygate_group_planner.deciding import joiners
from tests.unit.planner.stage import RACK, Stage, shape
from tests.unit.scheduling.builders import near, term

TOO_LARGE = shape(5)


def running_gangs(stage, *names):
    for name in names:
        stage.gang(name, 2, shape=shape(1))
    stage.run()


def released(stage, name):
    return not stage.pods[name].gates


def test_one_that_must_be_near_another_pod_goes_before_one_that_never_fits():
    stage = Stage(a=3)
    stage.tenant(maxActive=4)
    stage.pod("cache", {"app": "cache"}, node_name="a0", shape=shape(0))
    running_gangs(stage, "g")
    stage.member("hopeless", "g", shape=TOO_LARGE)
    stage.member("near", "g", shape=shape(1, affinity=near(term(RACK, "cache"))))
    stage.run()
    assert (released(stage, "hopeless"), released(stage, "near")) == (False, True)


def test_groups_that_find_the_cycles_steps_spent_are_sorted_in_later_ones(monkeypatch):
    stage, names = Stage(a=6), "fgh"
    stage.tenant(maxActive=6)
    running_gangs(stage, *names)
    for name in names:
        stage.member(f"{name}-hopeless", name, shape=TOO_LARGE)
        stage.member(f"{name}-small", name, shape=shape(1))
    sorted_at = []

    def stay(*_):
        sorted_at.append(stage.now)
        return []

    monkeypatch.setattr(joiners, "pods_that_stay", stay)
    monkeypatch.setattr(joiners, "STEPS_IN_THE_CYCLE", 1)
    for _ in range(5):
        stage.run(2 * joiners.PUT_OFF_FOR)
    assert len(sorted_at) == len(set(sorted_at)) >= len(names)
    for room_for in range(1, len(names) + 1):  # and no search has had the steps to finish
        stage.tenant(maxActive=6 + room_for)
        for _ in range(5):
            stage.run(2 * joiners.PUT_OFF_FOR)
        assert sum(released(stage, f"{name}-small") for name in names) == room_for
