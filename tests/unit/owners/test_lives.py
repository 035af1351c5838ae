"""Each owner's life: create, roll, scale both ways, retry, suspend, restart, adopt, collect, delete."""

import pytest

from readygate.api import names
from readygate_group_planner.deciding.lifecycle import OWNER_IS_SEEN_WITHIN
from tests.harness import objects, owners
from tests.harness.owners import replicated_job
from tests.unit.owners.rig import RECREATE, Rig, member
from tests.unit.planner.stage import NAMESPACE

SCHEDULED = ("Scheduled", None)
AUTO_AND_NUMBER = pytest.mark.parametrize("min_count", ["auto", 3])


def job(template, pods=3, name="train", **spec):
    return owners.job(name, NAMESPACE, template, pods, **spec)


def stateful_set(template, replicas=3, **spec):
    return owners.stateful_set("db", NAMESPACE, template, replicas, podManagementPolicy="Parallel", **spec)


def deployment(template, replicas=3, **spec):
    return owners.deployment("web", NAMESPACE, template, replicas, **spec)


def job_set(template, **spec):
    jobs = replicated_job("lead", template, 1), replicated_job("work", template, 1, replicas=2)
    return owners.job_set("set", NAMESPACE, *jobs, **spec)


# Each with three members, and the places of those.
PLAIN = [{"index": index} for index in range(3)]
WORKERS = [{"role": "worker", "index": index} for index in range(2)]
KINDS = {
    "Job": (job, PLAIN),
    "StatefulSet": (stateful_set, PLAIN),
    "Deployment": (deployment, PLAIN),
    "JobSet": (job_set, [{"role": "lead"}, {"role": "work"}, {"role": "work", "copy": 1}]),
    "LeaderWorkerSet": (lambda template: owners.leader_worker_set("serve", NAMESPACE, template, 3), PLAIN),
    "PyTorchJob": (lambda each: owners.pytorch_job("pt", NAMESPACE, each, each, 2), [{"role": "master"}, *WORKERS]),
    "MPIJob": (lambda each: owners.mpi_job("mpi", NAMESPACE, each, each, 2), [{"role": "launcher"}, *WORKERS]),
    "RayCluster": (lambda each: owners.ray_cluster("ray", NAMESPACE, each, each, 2, 2), [{"role": "head"}, *WORKERS]),
}
EVERY_KIND = pytest.mark.parametrize("kind", KINDS)


def make(rig, owner, places, **more):
    return [rig.admit(owners.pod_of(owner, **place, **more)) for place in places]


def running(kind, min_count="auto", **racks):
    rig, (build, places) = Rig(**racks or {"a": 2, "b": 4, "c": 5}), KINDS[kind]
    owner = rig.apply(build(member(min_count, RECREATE)))
    pods = make(rig, owner, places)
    rig.run()
    assert rig.where(*pods) == "bbb"
    return rig, owner, pods


# Every kind


@EVERY_KIND
@AUTO_AND_NUMBER
def test_create(kind, min_count):
    rig, (build, places) = Rig(a=2, b=3), KINDS[kind]
    owner = rig.apply(build(member(min_count)))
    pods = make(rig, owner, places[:2])
    rig.run()
    assert (rig.where(*pods), rig.says(pods[0])) == ("--", ("Waiting", "NotEnoughMembers"))
    pods += make(rig, owner, places[2:])
    rig.run()
    assert (rig.where(*pods), rig.says(pods[0])) == ("bbb", SCHEDULED)
    assert [(group.spec.min_count, group.status.size) for group in rig.groups.values()] == [(3, 3)]


@EVERY_KIND
@AUTO_AND_NUMBER
def test_retry_in_the_room_that_was_kept(kind, min_count):
    rig, owner, pods = running(kind, min_count, b=3)
    rig.delete(pods[2])
    rig.gang("other", 1)
    rig.run()
    again = make(rig, owner, KINDS[kind][1][2:], suffix="0")
    rig.run(10)
    assert (rig.where(*again), rig.racks("other"), rig.says(pods[0])) == ("b", "", SCHEDULED)


@EVERY_KIND
@AUTO_AND_NUMBER
def test_suspend_or_restart_needs_the_quorum_again(kind, min_count):
    rig, owner, pods = running(kind, min_count)
    places = KINDS[kind][1]
    rig.terminate(*pods)
    assert rig.is_undisturbed(pods[0])
    rig.delete(*pods)
    pods = make(rig, owner, places[:2])
    rig.run()
    assert rig.where(*pods) == "--"
    pods += make(rig, owner, places[2:])
    rig.run()
    assert rig.where(*pods) == "bbb"


@EVERY_KIND
def test_delete_leaves_nothing_behind(kind):
    rig, owner, pods = running(kind)
    group = rig.pods[pods[0]].group
    rig.remove(owner)
    rig.delete(*pods)
    rig.delete_group(group)
    rig.run()
    families = rig.world.families
    assert not (rig.world.groups or families.readers.names() or families._pods or rig.world.room.assigned)


@EVERY_KIND
def test_auto_waits_for_an_owner_that_is_not_seen_and_a_running_group_does_not(kind):
    rig, (build, places) = Rig(a=3), KINDS[kind]
    owner = rig.apply(build(member()))
    pods, fact = make(rig, owner, places), next(iter(rig.owner_facts.values()))
    rig.world.set_owner(fact.key, None)
    rig.run()
    assert rig.says(pods[0]) == ("Waiting", "OwnerMissing")
    assert f"{kind} {fact.name} is not found" in rig.of(pods[0]).message
    rig.world.set_owner(fact.key, fact)
    rig.run()
    rig.world.set_owner(fact.key, None)
    rig.delete(pods[2])
    pods[2:] = make(rig, owner, places[2:])
    rig.run()
    assert (rig.where(*pods), rig.says(pods[0])) == ("aaa", SCHEDULED)


@EVERY_KIND
def test_an_owner_that_is_smaller_than_min_count_says_so(kind):
    rig, (build, places) = Rig(a=4), KINDS[kind]
    pods = make(rig, rig.apply(build(member(4))), places)
    rig.run()
    assert rig.says(pods[0]) == ("Waiting", "OwnerTooSmall")
    assert "will run 3 of its members at once, and minCount is 4" in rig.of(pods[0]).message


@EVERY_KIND
def test_a_group_that_is_short_for_good_is_still_recreated(kind):
    rig, _, pods = running(kind)
    rig.delete(pods[2])
    rig.run()
    rig.run(301)
    rig.planner.groups.scheduler_seen(rig.now)
    rig.plan()
    assert rig.of(pods[0]).last_change.action == "Recreated"


# Job


@AUTO_AND_NUMBER
@pytest.mark.parametrize("are_collected", [False, True])
def test_the_last_open_index_of_a_job_runs_alone(min_count, are_collected):
    rig, owner, pods = running("Job", min_count)
    rig.finish(pods[0], pods[2], phase="Failed")
    rig.finish(pods[1])
    rig.run()
    if are_collected:
        group = rig.pods[pods[0]].group
        rig.delete(*pods)
        rig.delete_group(group)
    owner = rig.apply(owner, {"succeeded": 1, "failed": 2, "failedIndexes": "0"})
    retry = rig.make(owner, 2, suffix="x")
    rig.run()
    assert rig.where(*retry) != "-"


@AUTO_AND_NUMBER
@pytest.mark.parametrize("status", [{"failedIndexes": "2"}, {"succeeded": 1}])
def test_a_failed_index_or_a_collected_success_does_not_make_a_job_short(min_count, status):
    rig, owner, pods = running("Job", min_count)
    rig.delete(pods[2])
    rig.apply(owner, status)
    assert rig.is_undisturbed(pods[0]) and rig.says(pods[0]) == SCHEDULED


def test_a_success_counts_before_the_jobs_status_does():
    rig, _, pods = running("Job")
    rig.finish(pods[0])
    rig.run()
    assert (rig.of(pods[1]).size, rig.of(pods[1]).short_since) == (2, None)


def test_a_job_of_many_completions_goes_wave_by_wave():
    rig = Rig(a=3)
    owner = rig.apply(job(member(), completions=8))
    for done, wave in ((0, (0, 1, 2)), (3, (3, 4, 5)), (6, (6, 7))):
        owner = rig.apply(owner, {"succeeded": done})
        pods = rig.make(owner, *wave[:-1])
        rig.run()
        assert set(rig.where(*pods)) == {"-"}
        pods += rig.make(owner, wave[-1])
        rig.run()
        assert set(rig.where(*pods)) == {"a"}
        rig.finish(*pods)


def test_the_pods_of_a_job_that_is_failing_are_not_let_go():
    rig = Rig(a=3)
    owner = rig.apply(job(member()), {"conditions": [{"type": "FailureTarget", "status": "True"}]})
    pods = rig.make(owner, 0, 1)
    rig.run()
    assert rig.where(*pods) == "--"


def test_two_jobs_in_one_group_wait_for_each_other_again_after_a_move():
    rig = Rig(a=3)
    rig.group("both", 3)
    launcher, workers = (rig.apply(job(member(None, group="both"), size, name)) for name, size in (("l", 1), ("w", 2)))
    pods = rig.make(launcher) + rig.make(workers, 0, 1)
    rig.run()
    rig.delete(*pods)
    pods = rig.make(launcher)
    rig.run()
    assert rig.says(pods[0]) == ("Waiting", "NotEnoughMembers")
    pods += rig.make(workers, 0, 1)
    rig.run()
    assert rig.where(*pods) == "aaa"


# Scaling


def scaled(owner, size, min_count):
    """The kind's own field, and for some a new annotation."""
    template = member(min_count, RECREATE)
    return {
        "Job": lambda: job(template, size, completions=9),
        "StatefulSet": lambda: stateful_set(template, size),
        "Deployment": lambda: deployment(template, size),
        "JobSet": lambda: owners.job_set(
            "set", NAMESPACE, replicated_job("lead", template, 1), replicated_job("work", template, 1, size - 1)
        ),
        "LeaderWorkerSet": lambda: owners.leader_worker_set("serve", NAMESPACE, template, size),
        "PyTorchJob": lambda: owners.pytorch_job("pt", NAMESPACE, template, template, size - 1),
        "MPIJob": lambda: owners.mpi_job("mpi", NAMESPACE, template, template, size - 1),
        "RayCluster": lambda: owners.ray_cluster("ray", NAMESPACE, template, template, size - 1, size - 1),
    }[owner["kind"]]()


@EVERY_KIND
@pytest.mark.parametrize(("before", "after"), [("auto", "auto"), (3, 3), (3, 2)])
def test_scale_down_evicts_nothing_and_blocks_no_replacement(kind, before, after):
    rig, owner, pods = running(kind, before)
    owner = rig.apply(scaled(owner, 2, after))
    rig.delete(pods.pop())
    assert rig.is_undisturbed(pods[0]) and rig.says(pods[0]) == SCHEDULED
    rig.delete(*pods)
    pods = make(rig, owner, KINDS[kind][1][:2])
    rig.run()
    assert rig.where(*pods) == ("bb" if kind == "Deployment" else "aa")


@EVERY_KIND
@AUTO_AND_NUMBER
def test_scale_up_adds_extras_as_room_allows_and_evicts_nothing(kind, min_count):
    rig, owner, pods = running(kind, min_count)
    owner, last = rig.apply(scaled(owner, 5, min_count)), KINDS[kind][1][2]
    field = "copy" if kind == "JobSet" else "index"
    extras = make(rig, owner, [last | {field: last[field] + step} for step in (1, 2)])
    assert rig.is_undisturbed(pods[0])
    assert (sorted(rig.where(*extras)), rig.says(pods[0])) == (["-", "b"], ("Scheduled", "StickyDomainFull"))
    assert rig.of(pods[0]).size == (4 if min_count == "auto" else 3)


@pytest.mark.parametrize("begins", [True, False])
def test_only_a_group_that_has_begun_may_run_below_its_number(begins):
    """Of the planner's statuses, only that with the placement is stored."""
    rig = Rig(a=3)
    pods = rig.make(rig.apply(deployment(member(3))), 0, 1, 2)
    rig.plan()
    if begins:
        rig.release(rig.pods[pods[0]].group)
    rig.delete(*pods)
    pods = rig.make(rig.apply(deployment(member(3), 1)), revision="r2")
    if begins:
        rig.restart()
    rig.run()
    rig.run(30)
    assert rig.says(pods[0]) == (SCHEDULED if begins else ("Waiting", "OwnerTooSmall"))


def test_a_pod_that_is_seen_before_its_owner_is_scaled_up_from_zero_waits():
    rig = Rig(a=3)
    owner = rig.apply(deployment(member(), 0))
    pods = rig.make(owner)
    rig.run()
    assert rig.where(*pods) == "-"
    pods += rig.make(rig.apply(deployment(member(), 2)), 1)
    rig.run()
    assert rig.where(*pods) == "aa"


# Rolling


@AUTO_AND_NUMBER
@pytest.mark.parametrize(("kind", "surges"), [("Deployment", True), ("Deployment", False), ("StatefulSet", False)])
def test_roll_within_the_domain(kind, surges, min_count):
    rig, owner, old = running(kind, min_count)
    new = []
    for index in (2, 1, 0):
        if not surges:
            rig.delete(old.pop())
            rig.run(5)
        new += rig.make(owner, index, revision="r2")
        rig.run(5)
        if surges:
            rig.delete(old.pop())
    assert rig.where(*new) == "bbb" and len(rig.groups) == 1 and rig.is_undisturbed(new[0])


@pytest.mark.parametrize(
    ("racks", "replicas", "strategy", "rack"),
    [
        ({"a": 2, "b": 3, "c": 4}, 2, {}, "b"),
        ({"a": 1, "b": 2}, 2, {}, "b"),
        ({"a": 2, "b": 3}, 2, {"type": "Recreate"}, "a"),
        ({"a": 2, "b": 3}, 2, {"rollingUpdate": {"maxUnavailable": 1}}, "a"),
        ({"a": 4, "b": 5}, 4, {}, "a"),
        ({"a": 4, "b": 5}, 4, {"rollingUpdate": {"maxUnavailable": 0}}, "b"),
    ],
)
def test_a_deployment_that_can_roll_only_by_a_surge_prefers_a_rack_with_room_for_it(racks, replicas, strategy, rack):
    rig = Rig(**racks)
    pods = rig.make(rig.apply(deployment(member(), replicas, strategy=strategy)), *range(replicas))
    rig.run()
    assert (rig.where(*pods), rig.says(pods[0]), rig.world.room.assigned) == (rack * replicas, SCHEDULED, {})


def test_the_room_for_a_surge_takes_no_quota_and_is_not_missed_in_a_shortfall():
    rig = Rig(a=1)
    rig.tenant(quota={"cpu": 8})
    pods = rig.make(rig.apply(deployment(member(), 2)), 0, 1)
    rig.run()
    assert rig.of(pods[0]).shortfall.members == 1
    rig.node("a1", "a")
    rig.run()
    assert rig.where(*pods) == "aa"


def test_a_rollout_whose_new_pods_fit_nowhere_evicts_nothing():
    rig, _, old = running("Deployment")
    rig.delete(old.pop())
    rig.make(rig.apply(deployment(member("auto", RECREATE, cpu=64))), revision="r2")
    for _ in range(3):
        rig.run(200)
        rig.planner.groups.scheduler_seen(rig.now)
    assert rig.of(old[0]).generation == 0
    assert "nothing is evicted during a rollout" in rig.of(old[0]).conditions[2].message


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_mending_the_template_of_a_group_that_never_fitted_lets_the_rollout_begin(kind):
    rig, build = Rig(a=2, b=3), KINDS[kind][0]
    old = rig.make(rig.apply(build(member(cpu=64))), 0, 1, 2)
    rig.run()
    owner, new = rig.apply(build(member())), []
    for index in (2, 1, 0):
        if kind == "StatefulSet":
            rig.delete(old.pop())
        new += rig.make(owner, index, revision="r2")
        rig.run(5)
        assert rig.where(*new) == "b" * len(new)
        if kind == "Deployment":
            rig.delete(old.pop())
    assert rig.is_undisturbed(new[0]) and rig.says(new[0]) == SCHEDULED


def test_an_edited_number_counts_from_the_first_new_pod():
    rig, _, old = running("Deployment", 3)
    owner = rig.apply(deployment(member(5), 5, strategy={"type": "Recreate"}))
    rig.delete(*old)
    new = rig.make(owner, 0, 1, 2, revision="r2")
    rig.run()
    assert rig.where(*new) == "---"
    new += rig.make(owner, 3, 4, revision="r2")
    rig.run()
    assert rig.where(*new) == "ccccc"


def test_each_replica_of_a_leader_worker_set_is_a_group_and_rolls_by_itself():
    rig = Rig(a=2, b=2, c=2)
    owner = rig.apply(owners.leader_worker_set("serve", NAMESPACE, member(), 2, replicas=2))
    first, second = rig.make(owner, 0, 1), rig.make(owner, 0, 1, copy=1)
    rig.run()
    rig.delete(*second)
    second = rig.make(owner, 0, copy=1, revision="r2")
    rig.run()
    assert rig.where(*first, *second) == "aa-"
    second += rig.make(owner, 1, copy=1, revision="r2")
    rig.run()
    assert rig.where(*first, *second) == "aabb"


# Adopting


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
@AUTO_AND_NUMBER
def test_pods_that_ran_before_the_annotation_are_members(kind, min_count):
    rig, build = Rig(a=1, b=4), KINDS[kind][0]
    owner = rig.apply(build(member(None)))
    old = [rig.runs_on(node, owner, index) for index, node in enumerate(("b0", "b1", "a0"))]
    owner, new = rig.apply(build(member(min_count, RECREATE))), []
    for index in (2, 1, 0):
        if kind == "StatefulSet":
            rig.delete(old.pop())
        new += rig.make(owner, index, revision="r2")
        rig.run(5)
        assert rig.is_undisturbed(new[0])
        if kind == "Deployment":
            rig.delete(old.pop())
    assert rig.where(*new) == "bbb"


def test_pods_that_were_pending_before_the_annotation_do_not_hold_the_rollout_up():
    rig = Rig(a=3)
    rig.make(rig.apply(deployment(member(None))), 0, 1, 2)
    new = rig.make(rig.apply(deployment(member())), revision="r2")
    rig.run()
    assert (rig.where(*new), rig.says(new[0])) == ("a", ("Released", "AwaitingMembers"))


def test_taking_the_annotation_away_evicts_nothing():
    rig, _, pods = running("Deployment")
    owner = rig.apply(deployment(member(None)))
    rig.runs_on("c0", owner, 0, revision="r2")
    rig.delete(pods.pop())
    assert rig.is_undisturbed(pods[0])


def test_a_stateful_set_that_is_made_again_adopts_its_pods():
    rig, owner, pods = running("StatefulSet")
    rig.remove(owner)
    owner = rig.apply(stateful_set(member("auto", RECREATE)))
    for name in pods:
        rig.edit(name, owner=rig.owner_facts[f"StatefulSet/{NAMESPACE}/db"].owner)
    rig.delete(pods.pop())
    pods += rig.make(owner, 2)
    rig.run()
    assert rig.where(*pods) == "bbb" and rig.is_undisturbed(pods[0]) and rig.is_undisturbed(pods[2])


# JobSet


def test_each_attempt_of_a_job_set_has_its_own_quorum():
    rig, owner, pods = running("JobSet")
    rig.finish(pods[0], pods[1])
    rig.finish(pods[2], phase="Failed")
    owner, places = rig.apply(owner, {"restarts": 1}), KINDS["JobSet"][1]
    again = make(rig, owner, places[:2], suffix="0")
    rig.run()
    assert rig.where(*again) == "--"
    again += make(rig, owner, places[2:], suffix="0")
    rig.run()
    assert rig.where(*again) == "bbb" and len(rig.groups) == 2


@pytest.mark.parametrize("first_is_annotated", [True, False])
def test_jobs_that_run_one_after_another_have_a_quorum_each(first_is_annotated):
    rig = Rig(a=1, b=3)
    fetch = replicated_job("fetch", member("auto" if first_is_annotated else None), 1)
    owner = rig.apply(owners.job_set("set", NAMESPACE, fetch, replicated_job("train", member(), 3, fetch="Complete")))
    first = rig.make(owner, role="fetch")
    rig.run()
    assert not first_is_annotated or (rig.where(*first), rig.says(first[0])) == ("a", SCHEDULED)
    rig.finish(*first)
    second = rig.make(owner, 0, 1, role="train")
    rig.run()
    assert rig.where(*second) == "--"
    second += rig.make(owner, 2, role="train")
    rig.run()
    assert rig.where(*second) == "bbb"


def test_a_job_of_a_job_set_that_is_complete_and_collected_is_not_missed():
    rig, owner, pods = running("JobSet")
    child = job(member(), 1, "set-lead-0")
    child["metadata"] |= {
        "labels": {owners.JOBSET + "restart-attempt": "0"},
        "ownerReferences": [owners.reference_to(owner)],
    }
    rig.apply(child, {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]})
    rig.delete(pods[0])
    assert rig.is_undisturbed(pods[1])


@pytest.mark.parametrize("label", ["job-key", "job-index"])
def test_group_by_divides_an_owner_and_its_size(label):
    rig = Rig(a=2, b=2)
    template = member(asks={"group-by": owners.JOBSET + label})
    owner = rig.apply(owners.job_set("set", NAMESPACE, replicated_job("work", template, 2, replicas=2)))
    pods = rig.make(owner, 0, 1, role="work") + rig.make(owner, 0, role="work", copy=1)
    rig.run()
    assert rig.where(*pods) == "aa-"
    pods += rig.make(owner, 1, role="work", copy=1)
    rig.run()
    assert rig.where(*pods) == "aabb"


@pytest.mark.parametrize("min_count", ["auto", 2, 3])
def test_group_by_a_label_that_only_the_pods_tell_counts_no_other_groups_members(min_count):
    rig, label = Rig(a=2, b=2), owners.LWS + "subgroup-index"
    owner = rig.apply(owners.leader_worker_set("lws", NAMESPACE, member(min_count, {"group-by": label}), 4))

    def make(index):
        pod = owners.pod_of(owner, index=index)
        pod["metadata"]["labels"][label] = str(index // 2)
        return rig.admit(pod)

    pods = [make(index) for index in range(3)]
    rig.run()
    assert rig.where(pods[2]) == "-"
    pods.append(make(3))
    rig.run()
    if min_count == 3:
        assert [rig.says(pod) for pod in pods] == [("Waiting", "OwnerTooSmall")] * 4
    else:
        assert rig.where(*pods) in ("aabb", "bbaa") and rig.is_undisturbed(pods[0]) and rig.is_undisturbed(pods[2])


def test_the_workers_of_an_mpi_job_can_be_a_group_without_its_launcher():
    rig, template = Rig(a=2), member(asks={"group-by": owners.TRAINING + "job-role"})
    last = {"launcherCreationPolicy": "WaitForWorkersReady"}
    pods = rig.make(rig.apply(owners.mpi_job("mpi", NAMESPACE, template, template, 2, **last)), 0, 1, role="worker")
    rig.run()
    assert rig.where(*pods) == "aa"


def test_a_group_for_each_revision_does_not_stop_a_rollout():
    rig = Rig(a=2, b=3)
    owner = rig.apply(deployment(member(asks={"group-by": "pod-template-hash"}), 2))
    old, new = rig.make(owner, 0, 1), []
    rig.run()
    for index in (0, 1):
        new += rig.make(owner, index, revision="r2")
        rig.run()
        assert "-" not in rig.where(*new)
        rig.delete(old[index])
    assert rig.is_undisturbed(new[0])


# Required and exempt members


@pytest.mark.parametrize("min_count", ["auto", 2])
def test_workers_wait_for_a_head_that_fits_nowhere(min_count):
    rig = Rig(a=4)
    owner = rig.apply(owners.ray_cluster("ray", NAMESPACE, member(min_count, cpu=8), member(min_count), 3, 1))
    workers = rig.make(owner, 0, 1, 2, role="worker")
    rig.run()
    assert rig.says(workers[0]) == ("Waiting", "NotEnoughMembers")
    head = rig.make(owner, role="head")
    rig.run()
    assert (rig.where(*head, *workers), rig.says(head[0])) == ("----", ("Waiting", "NoDomainFits"))
    rig.node("a9", "a", cpu=8)
    rig.run()
    assert rig.where(*head, *workers) == "aaaa"


def test_a_ray_cluster_begins_with_its_exempt_head_and_its_least_workers():
    rig = Rig(a=1, b=2)
    rig.node("cpu0", None, cpu=8)
    head = member(asks={"topology": "exempt"}, cpu=8)
    owner = rig.apply(owners.ray_cluster("ray", NAMESPACE, head, member(), replicas=4, least=2))
    pods = rig.make(owner, 0, 1, 2, 3, role="worker") + rig.make(owner, role="head")
    rig.run()
    assert (rig.where(*pods), rig.of(pods[0]).size) == ("bb--c", 3)


@pytest.mark.parametrize("is_seen", [True, False])
def test_workers_do_not_go_without_their_head_while_their_owner_is_yet_to_be_seen(is_seen):
    rig = Rig(a=2)
    owner = rig.apply(owners.ray_cluster("ray", NAMESPACE, member(2, cpu=8), member(2), replicas=2, least=2))
    (seen,) = rig.owner_facts.items()
    rig.remove(owner)
    pods = rig.make(owner, role="head") + rig.make(owner, 0, 1, role="worker")
    rig.run(1)
    assert rig.where(*pods) == "---"
    if is_seen:
        rig.world.set_owner(*seen)
    rig.run(OWNER_IS_SEEN_WITHIN)
    assert rig.where(*pods) == ("---" if is_seen else "-aa")


def test_a_head_that_is_made_again_comes_before_new_work_however_many_workers_run():
    rig = Rig(a=4)
    owner = rig.apply(owners.ray_cluster("ray", NAMESPACE, member(), member(), replicas=3, least=1))
    head, _ = rig.make(owner, role="head"), rig.make(owner, 0, 1, 2, role="worker")
    rig.run()
    rig.gang("older", 1, priority=9)
    rig.make(owner, 3, role="worker")
    rig.run()
    rig.delete(*head)
    head = rig.make(owner, role="head", suffix="x")
    rig.run()
    assert rig.where(*head) == "a"


@pytest.mark.parametrize(("required", "outcome"), [("true", "---"), ("false", "-aa")])
def test_any_member_can_be_required(required, outcome):
    rig = Rig(a=3)
    rig.group("g", 2)
    chief = objects.pod("chief", NAMESPACE, annotations={names.REQUIRED_ANNOTATION: required}, cpu=4, group="g")
    pods = [rig.admit(chief, gates=(names.GANG_GATE, "example.com/theirs"))]
    pods += [rig.admit(objects.pod(name, NAMESPACE, cpu=4, group="g")) for name in "xy"]
    rig.run()
    assert rig.where(*pods) == outcome
    rig.edit("chief", gates=(names.GANG_GATE,))
    rig.run()
    assert rig.where(*pods) == "aaa"


# Unknown owners


@pytest.mark.parametrize("pause", [0.0, 60.0])
def test_each_step_of_a_workflow_needs_its_own_quorum(pause):
    rig = Rig(a=3)

    def step(name):
        pod = objects.manifest("v1", "Pod", name, NAMESPACE) | member(2)
        pod["metadata"] |= {"name": name, "namespace": NAMESPACE, "labels": {}}
        pod["metadata"]["ownerReferences"] = [objects.controller("argoproj.io/v1alpha1", "Workflow")]
        rig.admit(pod)
        rig.edit(name, created=float(int(rig.now)))
        rig.run()
        return name

    for number in range(3):
        first = step(f"first-{number}")
        assert rig.where(first) == "-"
        second = step(f"second-{number}")
        assert rig.where(first, second) == "aa"
        if number == 1:  # a retry within a step needs no new quorum
            rig.finish(first)
            rig.finish(second, phase="Failed")
            second = step("retry")
            assert rig.where(second) == "a"
        rig.finish(first, second)
        rig.run(pause)
