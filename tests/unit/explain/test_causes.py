"""What `why` and `queue` make of the planner's causes: who holds the work, when it goes, and what would help."""

import shlex
from dataclasses import replace

import pytest

from readygate.api.causes import QueueReport
from readygate.api.pool import GPU
from readygate.events import topics
from readygate.explain import overview, queue
from readygate.explain.world import Job, ServiceHealth
from readygate.scheduling.parse import parse_time
from readygate.scheduling.types import DeviceClaimRef, PodShape, Taint
from readygate_cli.commands.why import aimed, install_flags
from readygate_cli.why.queue_text import queue_blocks
from readygate_group_planner.reporting import best_cases, lanes
from tests.unit.explain.asking import AskedFleet, about
from tests.unit.simulator.pools import HOUR, MIN_RUNTIME, NOTICE, RESERVE_AFTER

PLANNER_DOWN = {"group-planner": ServiceHealth("Down", "has no running replica")}


def named(job):
    return " ".join(about(job))


def commands_of(answer):
    return [each.command for each in answer.advice if each.command]


@pytest.mark.parametrize("gpus", [8, 16])
def test_the_start_that_is_told_is_kept(gpus):
    fleet = AskedFleet()
    running = fleet.running("other", 16, duration=HOUR, time_limit=HOUR)
    job = fleet.job("team", gpus)
    assert "no start time yet" in fleet.text(about(job)) and f"used by {named(running)}" in fleet.text(about(job))
    fleet.run(RESERVE_AFTER)
    (row,), answer = fleet.queue(), fleet.why(about(job)).to_json()
    assert row["estimatedStart"] == answer["estimatedStart"] and "it starts by" in fleet.text(about(job))
    assert fleet.starts(job, HOUR) and 0 <= parse_time(row["estimatedStart"]) - fleet.now < 30


@pytest.mark.parametrize("gpus", [8, 16])
def test_the_work_on_the_reserved_nodes_is_named_and_not_only_what_is_nearest(gpus):
    fleet = AskedFleet({"a": 2, "b": 2})
    soonest = fleet.running("other", 16, time_limit=HOUR, selector=(("rack", "a"),))
    for size in (8, 1):
        fleet.running("other", size if gpus == 8 else 1, time_limit=5 * HOUR)
    job = fleet.job("team", gpus)
    fleet.run(RESERVE_AFTER + 15)
    root = fleet.why(about(job)).root
    assert "reserved for it, on a" in root.message and list(map(str, root.holders)) == [named(soonest)]


@pytest.mark.parametrize("gpus", [8, 16])
def test_work_that_has_no_bound_is_named_in_place_of_a_start(gpus):
    fleet = AskedFleet()
    endless, job = fleet.running("other", 16), fleet.job("team", gpus)
    fleet.run(RESERVE_AFTER)
    (row,), answer = fleet.queue(), fleet.why(about(job))
    assert (row["estimatedStart"], row["unbounded"]) == (None, [{"kind": "podgroup", "key": endless.key}])
    assert answer.root.message.endswith(f"no time limit on {named(endless)}")


def test_a_pod_that_a_reservation_keeps_out_is_told_whose_it_is_and_how_to_backfill():
    fleet = AskedFleet()
    fleet.running("other", 8, time_limit=HOUR)
    gang = fleet.job("team", 16)
    fleet.run(RESERVE_AFTER + 15)
    late = fleet.pod("late", "other")
    assert f"reserved for {named(gang)}" in fleet.text(late)
    assert "activeDeadlineSeconds" in fleet.why(late).advice[0].text


@pytest.mark.parametrize("gpus", [8, 16])
def test_a_claimant_and_its_victim_name_each_other_and_the_victim_is_told_of_it_afterwards(gpus):
    fleet = AskedFleet({"a": gpus // 8}, reclaim={})
    fleet.tenant("owner", guaranteed=gpus)
    victim = fleet.running("borrower", gpus)
    fleet.run(MIN_RUNTIME + 15)
    claimant = fleet.job("owner", gpus)
    fleet.run(15)
    assert f"waits for {named(victim)} to be stopped" in fleet.text(about(claimant))
    assert fleet.why(about(claimant)).estimated_start < fleet.now + NOTICE + 30
    assert "or its preemption is called off" in fleet.text(about(claimant))
    for asked in (about(victim), ("pod", next(iter(victim.live)))):
        assert fleet.why(asked).reason == "Preempted" and f"needed for {named(claimant)}" in fleet.text(asked)
    assert fleet.starts(claimant, 2 * NOTICE)
    fleet.run(15)
    assert "it was preempted in pool h100" in fleet.text(about(victim))


def test_the_queue_is_in_the_order_in_which_work_starts():
    fleet = AskedFleet({"a": 1})
    fleet.tenant("owed", guaranteed=8)
    fleet.running("borrower", 8, duration=100)
    jobs = []
    for tenant, priority in (("borrower", 0), ("owed", 0), ("borrower", 5), ("owed", 0), ("owed", 1)):
        jobs.append(fleet.job(tenant, 8, duration=20, priority=priority))
        fleet.run(2)
    keys, listed = {job: about(job)[1] for job in jobs}, fleet.queue()
    assert [each["position"] for each in listed] == [1, 2, 3, 1, 2]
    assert fleet.queue(tenant="borrower") == fleet.queue(namespace="borrower", pool="h100") == listed[3:]
    assert fleet.queue(reason="quotaexceeded") == []
    assert "place 3 of 3 in the queue for pool h100" in fleet.text(("pod", listed[2]["key"]))
    fleet.run(280)
    assert [each["key"] for each in listed] == [keys[job] for job in sorted(jobs, key=lambda job: job.started_at)]


def test_the_queue_is_filtered_by_the_word_that_a_status_has_too():
    fleet = AskedFleet()
    fleet.api.vetoes = lambda _: True
    job = fleet.job("team", 16)
    fleet.run(15)
    (row,) = fleet.queue(reason=fleet.status(job).reason)
    assert (fleet.status(job).reason, row["reason"]) == ("WriteFailed", "ReleaseFailed")


@pytest.mark.parametrize("in_a_pool", [True, False])
def test_quota_is_used_by_some_and_kept_for_a_larger_pod_ahead(in_a_pool):
    fleet = AskedFleet(pool=in_a_pool)
    fleet.tenant("team", **({"ceiling": 4} if in_a_pool else {"quota": {GPU: 4}}))
    for name, gpus in (("running", 2), ("never", 5), ("large", 3), ("behind", 1), ("last", 1)):
        fleet.pod(name, gpus=gpus)
        fleet.run(15)
    assert [(each["key"], each["position"], each["reason"], each["holders"][:1]) for each in fleet.queue()] == [
        ("team/large", 1, "QuotaExceeded", [{"kind": "pod", "key": "team/running"}]),
        ("team/behind", 2, "QuotaExceeded", [{"kind": "pod", "key": "team/large"}]),
        ("team/last", 3, "QuotaExceeded", [{"kind": "pod", "key": "team/large"}]),
        ("team/never", None, "NeverFits", []),
    ]
    words = "2 of 4 in use by pod team/running, and it needs 1, but the rest is kept for pod team/large"
    assert words in fleet.text(("pod", "team/last")) and "place 3 of 3" in fleet.text(("pod", "team/last"))
    assert "kept" not in fleet.text(("pod", "team/large"))


def test_quota_is_kept_for_a_gang_and_release_is_told_a_domain():
    fleet = AskedFleet({"a": 3}, pool=False)
    fleet.tenant("team", quota={GPU: 16})
    fleet.running("team", 1)
    gang = fleet.job("team", 16)
    fleet.run(5)
    assert f"the rest is kept for {named(gang)}" in fleet.text(fleet.pod("lone"))
    assert any("--force --domain rack=a" in each for each in commands_of(fleet.why(about(gang))))
    fleet.running("other", 8)
    assert not any("release" in each for each in commands_of(fleet.why(about(gang))))


def test_pods_that_have_their_grant_are_told_from_their_like_that_wait_for_quota():
    fleet = AskedFleet(pool=False)
    fleet.tenant("team", maxActive=3, releasesPerSecond=0.001, burst=1)
    pods = [fleet.pod(f"p{number}") for number in range(5)]
    fleet.run(15)
    assert [each["reason"] for each in fleet.queue()] == ["Queued"] * 3 + ["QuotaExceeded"] * 2
    assert "about 33m more" in fleet.text(pods[1]) and "about to go" in fleet.text(pods[4])


@pytest.mark.parametrize("rate", [1e-300, 5e-324])
def test_a_tiny_rate_gets_an_answer(rate):
    fleet = AskedFleet(pool=False)
    fleet.tenant("team", releasesPerSecond=rate)
    assert "100y or more" in fleet.text(fleet.pod("a"))


@pytest.mark.parametrize("health", [{}, PLANNER_DOWN], ids=["reported", "with the planner down"])
@pytest.mark.parametrize("obstacle", ["would take 2 of its 3 members", "is not tolerated"])
@pytest.mark.parametrize("down", [(), ("a0", "b0")], ids=["all ready", "with a node down in each rack"])
def test_a_gang_that_can_never_fit_is_told_so_at_once(obstacle, health, down):
    fleet = AskedFleet({"a": 2, "b": 2}, pool=False)
    for name in down:
        fleet.node(name, is_ready=False)
    fleet.running("other", 8 if down else 16)
    for name, node in list(fleet.api.items(topics.NODES).items()) if "tolerated" in obstacle else ():
        fleet.api.put(topics.NODES, name, replace(node, taints=(Taint("gpu", "NoSchedule"),)))
    job = fleet.job("team", 16 if "tolerated" in obstacle else 24)
    answer = fleet.why(about(job), health=health)
    assert (answer.reason, answer.root.reason) == ("NoDomainFits", "NeverFits") and obstacle in answer.root.message
    assert "room" not in " ".join(each.text for each in answer.advice)
    assert "even if all work" in fleet.status(job).message


@pytest.mark.parametrize("waited", [0, RESERVE_AFTER])
@pytest.mark.parametrize(("pool", "gpus", "down"), [(False, 16, ["a0"]), (True, 16, ["a0"]), (True, 8, ["a0", "a1"])])
def test_work_that_only_waits_for_nodes_to_be_ready_is_not_told_that_it_never_fits(pool, gpus, down, waited):
    fleet = AskedFleet(pool=pool)
    for name in down:
        fleet.node(name, is_ready=False)
    job = fleet.job("team", gpus)
    fleet.run(waited)
    text = fleet.text(about(job))
    assert "it needs nodes that are held, cordoned or not Ready" in text and "never" not in text


def test_without_the_planner_a_gang_that_fits_a_rack_whose_nodes_are_down_is_not_told_that_it_never_fits():
    fleet = AskedFleet({"a": 2, "b": 1}, pool=False)
    for name in ("a0", "a1"):
        fleet.node(name, is_ready=False)
    text = fleet.text(about(fleet.job("team", 16)), health=PLANNER_DOWN)
    assert "the best, rack=b, fits 1" in text and "never" not in text


@pytest.mark.parametrize("pool", [False, True])
def test_a_replacement_is_sent_to_the_node_that_is_down(pool):
    fleet = AskedFleet(pool=pool)
    job = fleet.running("team", 16)
    fleet.run(30)
    fleet.node("a0", is_ready=False)
    fleet.api.delete_pod(next(key for key, pod in fleet.api.items(topics.PODS).items() if pod.node_name == "a0"))
    fleet.run(60)
    answer = fleet.why(about(job))
    assert (answer.reason, answer.root.reason) == ("StickyDomainFull", "NodeNotReady")
    cause = fleet.status(job).cause
    assert (cause.remedy, cause.at_best) == ("MendNodes", None)


def test_a_best_case_that_is_too_costly_to_work_out_is_not_called_never(monkeypatch):
    monkeypatch.setattr(best_cases, "STEPS_IN_THE_CYCLE", 0)
    fleet = AskedFleet({"a": 2}, pool=False)
    fleet.node("a0", is_ready=False)
    job = fleet.job("team", 16)
    fleet.run(RESERVE_AFTER + 30)
    cause = fleet.status(job).cause
    assert "it is not known whether" in cause.message and (cause.remedy, cause.at_best) == ("MendNodes", None)
    fleet.node("a0")
    assert fleet.starts(job)


def test_the_nearest_rack_is_the_planners_with_its_occupants():
    fleet = AskedFleet({"a": 2, "b": 2}, pool=False)
    for name in ("a0", "b1"):
        fleet.pod(f"on-{name}", "other", gpus=8, shape=PodShape(node_selector=(("rack", name[0]),)))
    fleet.run(15)
    job = fleet.job("team", 16)
    world = fleet.world()
    group = world.groups[job.key]
    for candidates in (group.status.candidates, group.status.candidates[::-1]):
        groups = {job.key: replace(group, status=group.status.but(candidates=candidates))}
        rack, text = candidates[0].domain["rack"], fleet.text(about(job), groups=groups)
        assert f"the best, rack={rack}, fits 1" in text and f"used by pod other/on-{rack}" in text
        assert "Make room there for 1 more member" in text


def test_a_gang_that_lacks_members_hears_of_a_refusal_only_if_there_was_one():
    fleet = AskedFleet()
    job = fleet.job("team", 16, pods=1)
    fleet.api.put(topics.OWNERS, f"Job/{job.key}", None)
    assert fleet.why(about(job)).root.reason == "NotEnoughMembers"
    for text in (fleet.text(about(job)), fleet.queue()[0]["message"], fleet.status(job).message):
        assert "1 of 2 members exist" in text and "quota" not in text.lower() and "refuse" not in text
    refused = fleet.why(about(job), failed_creations={job.owner.uid: "exceeded quota: compute"})
    assert refused.root.message == f"Job {job.name} could not make a pod: exceeded quota: compute"


@pytest.mark.parametrize(
    ("claims", "name"),
    [
        ({"device_claims": (DeviceClaimRef("gpu"),)}, "ResourceClaim gpu"),
        ({"claims": ("d",)}, "PersistentVolumeClaim d"),
    ],
)
def test_a_released_pod_is_told_which_claim_it_lacks(claims, name):
    fleet = AskedFleet(pool=False)
    asked = fleet.pod("a", gpus=9, **claims)
    fleet.run(15)
    assert fleet.why(asked, claims={}).root.message == f"its {name} does not exist"


@pytest.mark.parametrize(
    ("lack", "name"),
    [
        ({"device_claims": (DeviceClaimRef("gpu"),), "unschedulable": False}, "ResourceClaim gpu"),
        ({}, "PersistentVolumeClaim d"),
    ],
)
def test_a_released_gang_is_told_which_claim_its_members_lack(lack, name):
    fleet = AskedFleet()
    job = fleet.job("team", 16, claims=("d",))
    fleet.run(200)
    world = fleet.world()
    pods = {key: replace(pod, **lack) for key, pod in world.pods.items()}
    answer = fleet.why(about(job), pods=pods, claims=world.claims if lack else {})
    assert (answer.reason, answer.root.message) == ("PartiallyBound", f"its {name} does not exist")
    assert answer.advice[0].text == f"Make {name} in team"


def test_a_gang_that_has_run_for_long_is_not_said_to_have_waited_for_long():
    fleet = AskedFleet()
    job = fleet.running("team", 16)
    fleet.run(HOUR)
    fleet.node("a1", is_ready=False)
    failed_at, world = fleet.now, fleet.world()
    group = world.groups[job.key]
    conditions = tuple(each.but(last_transition_time=failed_at) for each in group.status.conditions)  # as it is written
    groups = {job.key: replace(group, status=group.status.but(conditions=conditions))}
    jobs = {job.key: Job(pods=tuple(job.live), created=group.created)}
    for asked in (about(job), ("job", job.key)):
        answer = fleet.why(asked, groups=groups, jobs=jobs)
        assert (answer.reason, answer.since) == ("MemberOnBadNode", None)
    world = replace(world, groups=groups)
    assert queue(world, fleet.now).workloads[0].since == overview(world, fleet.now).groups[0].since == failed_at


def test_one_member_is_not_told_to_release_itself():
    fleet = AskedFleet()
    job = fleet.job("team", 16, gates=("readygate.dev/gone",))
    for asked in (about(job), ("pod", next(iter(job.live)))):
        assert [each.split()[1] for each in commands_of(fleet.why(asked))] == ["cancel"]


def test_what_is_stale_or_unreported_is_said_to_be():
    fleet = AskedFleet()
    fleet.running("other", 16)
    asked = fleet.pod("a")
    assert fleet.why(asked, health=PLANNER_DOWN).reason == "ReadygateStalled"
    assert "may be out of date: pool h100 has no room" in fleet.text(asked, health=PLANNER_DOWN)
    listing = queue(fleet.world(health=PLANNER_DOWN), fleet.now)
    text = "\n".join(each.plain for each in queue_blocks(listing, fleet.now, False, ""))
    assert "out of date: group-planner has no running replica" in text and "NoCapacity" in text
    silent = {"h100": replace(fleet.api.items(topics.POOLS)["h100"], status=None)}
    assert fleet.why(asked, pools=silent).root.reason == "NotReported"
    assert not queue(fleet.world(pools=silent), fleet.now).to_json()["workloads"][0]["reported"]


def test_a_report_does_not_grow_with_the_pods_and_leaves_room_for_every_tenant(monkeypatch):
    monkeypatch.setattr(lanes, "BYTES_FOR_A_POOL", 2000)
    fleet = AskedFleet()
    fleet.running("other", 16)
    for number in range(200):
        fleet.pod(f"alike-{number}", "few")
    kinds = [fleet.pod(f"kind-{n}", "many", shape=PodShape(scheduler_name=str(n))) for n in range(40)]
    reports = {use.name: use.queue or QueueReport() for use in fleet.world().pools["h100"].status.tenants}
    assert [lane.count for lane in reports["few"].lanes] == [200]
    assert len(reports["many"].lanes) + reports["many"].omitted == 40
    assert sum(len(each.model_dump_json(exclude_none=True)) for each in reports.values()) < 2200
    assert fleet.why(kinds[0]).reason == "NoCapacity" and "is not in it" in fleet.why(kinds[-1]).root.message
    text = "\n".join(each.plain for each in queue_blocks(queue(fleet.world(), fleet.now), fleet.now, False, ""))
    assert "240 workloads waiting" in text and "and 200 more" in text


def test_a_report_goes_when_its_pods_have():
    fleet = AskedFleet(pool=False)
    fleet.tenant("team", maxActive=0)
    _, key = fleet.pod("a")
    assert fleet.world().tenant_statuses["team"].queue
    fleet.api.delete_pod(key)
    assert not fleet.world().tenant_statuses["team"].queue and not fleet.planner.outbox.queues.current


def test_suggestions_reach_the_readygate_that_was_asked():
    fleet = AskedFleet()
    fleet.running("other", 16)
    (stalled, _) = fleet.why(fleet.pod("a"), health=PLANNER_DOWN).causes
    status, release = aimed(stalled, install_flags("my system", "example.com/"), " --context c").advice
    flags = ["--system-namespace", "my system", "--extra-gate-prefixes", "example.com/", "--context", "c"]
    assert shlex.split(status.command) == ["readygate", "status", *flags]
    assert release.command.endswith("--force --reason 'say why' --context c")


def test_the_planners_decisions_name_their_tenant():
    fleet = AskedFleet()
    job = fleet.running("team", 16)
    change = fleet.api.items(topics.GROUPS)[job.key].status.last_change
    assert (change.action, change.tenant) == ("Placed", "team")
