"""Which members that succeeded count toward minCount."""

from dataclasses import replace

import pytest

from readygate.api import names
from tests.unit.planner.stage import JOB, Stage

NEXT_JOB, LAUNCHER = replace(JOB, uid="job-2"), replace(JOB, uid="launcher")


def ended(succeeded, owner):
    stage = Stage(a=4, b=4)
    stage.gang("g", 4, owner=owner)
    stage.run()
    for index in range(4):
        stage.edit(f"g-{index}", finished="Succeeded" if index < succeeded else "Failed")
    stage.plan(5)
    return stage


def make_again(stage):
    stage.delete_group("g")
    stage.plan(1)
    stage.group("g", 4)


BETWEEN_RUNS = {
    "nothing": lambda stage: None,
    "the group is made again": make_again,
    "a regroup": lambda stage: stage.edit_group("g", asked_generation=1),
}


@pytest.mark.parametrize("between", BETWEEN_RUNS)
@pytest.mark.parametrize(
    ("succeeded", "owner", "next_owner"), [(3, JOB, NEXT_JOB), (4, JOB, NEXT_JOB), (4, None, None)]
)
def test_the_next_run_needs_a_quorum_of_its_own(succeeded, owner, next_owner, between):
    stage = ended(succeeded, owner)
    BETWEEN_RUNS[between](stage)
    stage.plan(1)
    for index in range(4):
        assert stage.racks("g") == ""
        stage.member(f"next-{index}", "g", owner=next_owner)
        stage.run(1)
    assert (stage.racks("g"), stage.status("g").members.succeeded) == ("aaaa", 0)


def test_a_failed_job_that_is_still_terminating_lends_the_next_nothing():
    stage = ended(3, JOB)
    stage.edit("g-3", finished="", deleted_at=stage.now + 30)
    stage.member("next-0", "g", owner=NEXT_JOB)
    stage.run()
    assert stage.status("g").reason == "NotEnoughMembers"


@pytest.mark.parametrize(("owner", "between"), [(None, "nothing"), *((JOB, each) for each in BETWEEN_RUNS)])
def test_a_replacement_needs_no_new_quorum(owner, between):
    stage = ended(3, owner)
    BETWEEN_RUNS[between](stage)
    stage.member("replacement", "g", owner=owner)
    stage.run(1)
    assert (stage.racks("g"), stage.state("g")) == ("a", ("Scheduled", None))


@pytest.mark.parametrize("loss", ["all fail", "one by one", "a JobSet's are evicted"])
def test_a_launcher_that_succeeded_counts_for_the_workers_of_another_job(loss):
    stage = Stage(a=3)
    labels = {names.GROUP_LABEL: "g", **({"jobset.sigs.k8s.io/jobset-name": "set"} if "JobSet" in loss else {})}

    def member(name, owner):
        stage.pod(name, labels, gates=(names.GANG_GATE,), owner=owner)

    stage.group("g", 3)
    for name, owner in (("launcher", LAUNCHER), ("w0", JOB), ("w1", JOB)):
        member(name, owner)
    stage.run()
    stage.edit("launcher", finished="Succeeded")
    for name in ("w0", "w1"):
        if loss == "all fail":
            stage.edit(name, finished="Failed")
        else:
            stage.delete(name)
        member(f"for-{name}", JOB)
        if loss == "one by one":
            stage.run(1)
    stage.run(1)
    assert (stage.racks("g"), stage.state("g")) == ("aa", ("Scheduled", None))
