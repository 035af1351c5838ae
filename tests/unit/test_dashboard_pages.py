"""What the dashboard's pages are given to show."""

import gc
import time
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
from aiohttp import ClientResponseError

from drills.simulated.stops import ask_to_regroup
from readygate.api.crds import DEFINITIONS
from readygate.api.records import RuleRecord
from readygate.api.values import format_time
from readygate.events.facts import Owner
from readygate.explain import World, queue, queues, why
from readygate.explain.world import ServiceHealth
from readygate.scheduling.types import Taint
from readygate.services import EVICTOR
from readygate.suggestions import install_flags
from readygate_dashboard import fleet, trail
from readygate_dashboard.node_names import short_names
from readygate_dashboard.pages import PAGES
from readygate_dashboard.question import Question
from readygate_dashboard.snapshot import Snapshot
from readygate_dashboard.survey import Survey
from tests.harness.dashboard import HEALTHY, Served, asking, busy_world, decided, gpu_node, pod, trail_of
from tests.harness.objects import RACK
from tests.harness.shown_fleet import BY_HAND, shown_fleet
from tests.released import dashboard_fields
from tests.unit.explain.asking import AskedFleet
from tests.unit.simulator.pools import HOUR, RESERVE_AFTER


@pytest.fixture
async def ask():
    world, now, decisions = shown_fleet()
    async with asking(world, now, trail=decisions) as ask:
        yield ask


def subjects(table):
    return [row["subject"] for row in table["rows"]]


def marked(place):
    return {cell["name"]: cell["mark"] for rack in place["map"]["racks"] for cell in rack["nodes"] if cell["mark"]}


def test_every_field_that_a_release_served_is_still_served():
    released = set(Path(dashboard_fields.__file__).with_name("91fc168.dashboard").read_text().splitlines())
    with Served(busy_world(), trail=trail_of([decided("Node/gpu-1", "Hold", 1.0)])).running() as served:
        assert released - dashboard_fields.fields_served_at(served.url) == set()


@pytest.mark.parametrize(
    ("sought", "first"),
    [
        ("pretrain", "job/research/pretrain"),
        ("RETRAI", "job/research/pretrain"),
        ("eval-35", "pod/research/eval-35"),
        ("pod/eval-35 -n research", "pod/research/eval-35"),
        ("podgroup/speech/tts", "podgroup/speech/tts"),
        ("vision", "tenant/vision"),
        ("h10", "pool/h100"),
        ("rack-c", "rack/rack=rack-c"),
        ("b2", "node/gpu-b2"),
        ("driver", "nodereadinessrule/gpu-driver"),
        ("probe", "job/research/probe"),  # only the audit trail remembers it
        ("nothing of the kind", None),
        ("", None),
    ],
)
async def test_search_finds_any_name_or_part_of_one(ask, sought, first):
    assert next(iter(subjects((await ask("search", q=sought))["results"])), None) == first


@pytest.mark.parametrize(
    ("owner", "labels", "found"),
    [
        (("apps/v1", "ReplicaSet", "web-5d"), {"pod-template-hash": "5d"}, ["deployment/web", "replicaset/web-5d"]),
        (("batch/v1", "Job", "web-w-0"), {"jobset.sigs.k8s.io/jobset-name": "web"}, ["jobset/web", "job/web-w-0"]),
        (("argoproj.io/v1alpha1", "Workflow", "web"), {}, ["workflow/web"]),
        (("example.com/v1", "Tenant", "web"), {}, ["tenant.example.com/web"]),
    ],
)
async def test_each_owner_above_a_pod_is_found_and_has_the_pods_cause(owner, labels, found):
    world = busy_world()
    owned = replace(world.pods["research/wait-0"], owner=Owner(*owner, "uid"), labels=labels)
    async with asking(replace(world, pods=world.pods | {owned.key: owned})) as ask:
        owners = subjects((await ask("search", q="web"))["results"])
        assert owners == [each.replace("/", "/research/") for each in found]
        for subject in owners:
            shown = await ask("workload", subject=subject)
            assert (shown["answer"]["reason"], subjects(shown["pods"])) == ("SignalMissing", ["pod/research/wait-0"])


async def test_a_job_that_readygate_is_stopping_is_not_said_to_need_resuming():
    simulated = AskedFleet()
    stopped, paused = simulated.running("team", 16), simulated.job("team", 8)
    ask_to_regroup(simulated, stopped)
    simulated.jobs.set_suspended(paused, True)
    assert simulated.run(300, until=lambda: stopped.is_suspended)
    simulated.restart(EVICTOR, 3600)  # or it would resume the Job in a moment
    async with asking(simulated.world(from_the_bus=True), simulated.now) as ask:
        reasons = [(await ask("why", subject=f"job/{job.key}"))["answer"]["reason"] for job in (stopped, paused)]
    assert reasons == ["BeingStopped", "Suspended"]


async def test_an_owner_that_lacks_pods_says_that_its_events_were_not_read():
    world, now, _ = shown_fleet()
    async with asking(replace(world, pods={}), now) as ask:
        answer = (await ask("why", subject="jobs/research/eval"))["answer"]
    assert answer["reason"] == "PodsMissing" and "no Events" in answer["unseen"]["warnings/job/research/eval"]


async def test_a_suggested_command_names_another_system_namespace():
    world = replace(busy_world(), health=HEALTHY | {"gate-releaser": ServiceHealth("Down", "has no running replica")})
    async with asking(world, install_flags=install_flags("gates", "")) as ask:
        shown = await ask("workload", subject="pod/research/wait-0")
    assert "readygate status --system-namespace gates" in [each["command"] for each in shown["answer"]["advice"]]
    assert shown["outage"]["services"] == ["gate-releaser has no running replica"]


async def test_the_queue_and_each_answer_are_those_of_the_commands(ask):
    world, now, _ = shown_fleet()
    listed, shown = queue(world, now).to_json()["workloads"], (await ask("queue"))["queue"]["rows"]
    assert [{name: row[name] for name in listed[0]} for row in shown] == listed
    for row in listed:
        answer = (await ask("why", subject=f"{row['kind']}/{row['key']}"))["answer"]
        assert answer == why(row["kind"], row["key"], world, now).to_json()
    assert [row["key"] for row in shown if row["never"]] == ["research/giant"]


@pytest.mark.parametrize(
    ("only", "total"),
    [
        ({"pool": "h100"}, 7),
        ({"tenant": "vision", "q": "job sweep"}, 3),
        ({"reason": "nodomainfits"}, 2),
        ({"policy": "dataset"}, 3),
        ({"policy": "absent"}, 0),
        ({"namespace": "speech"}, 1),
        ({"starts": "1"}, 1),
    ],
)
async def test_the_queue_is_filtered(ask, only, total):
    assert (await ask("queue", **only))["queue"]["total"] == total


async def test_the_tenants_table_has_what_kubectl_prints_and_every_limit():
    world, now, _ = shown_fleet()
    idle = replace(world.tenants["research"], name="idle", created=now)  # an older Tenant has its namespace
    async with asking(replace(world, tenants=world.tenants | {"idle": idle}), now) as ask:
        tables = (await ask("tenants"))["tenants"], (await ask("view"))["view"]["tenants"]
    assert world.tenant_statuses["research"].gated > 10 > world.tenant_statuses["research"].queued, "gangs must wait"
    columns = next(each.columns for each in DEFINITIONS if each.kind == "Tenant")
    for table in tables:
        rows = {row["name"]: row for row in table["rows"]}
        assert rows.keys() == {"idle", *world.tenants}
        for name, status in world.tenant_statuses.items():
            stored = {"spec": world.tenants[name].spec.to_json(), "status": status.to_json()}
            printed = [stored[part].get(field, "") for _, part, field in (path.split(".") for *_, path in columns)]
            fields = ("releases_per_second", "active", "gated", "queued", "limited_by")
            assert [rows[name][field] for field in fields] == printed
        limits = {each["name"]: (each["used"], each["allowed"]) for each in rows["vision"]["limits"]}
        assert limits == {
            "nvidia.com/gpu in h100": ("24", "24"),
            "in batch vision/lr": ("6", "8"),
            "maxGated": ("5", "200"),
        }
        assert rows["vision"]["limited_by_in_words"] == "the nvidia.com/gpu quota in pool h100"


@pytest.mark.parametrize("in_a_pool", [True, False])
async def test_of_racks_that_tie_the_nearest_is_the_planners_with_its_occupants(in_a_pool):
    simulated = AskedFleet({"a": 2, "b": 2, "c": 2}, pool=in_a_pool)
    running = {rack: simulated.running("other", 8, selector=(("rack", rack),)) for rack in "abc"}
    gang = simulated.job("team", 16)
    simulated.run(15)
    world = simulated.world(from_the_bus=True)
    group = world.groups[gang.key]
    assert [each.fits for each in group.status.candidates] == [1, 1, 1]
    for candidates in (group.status.candidates, group.status.candidates[::-1]):  # whichever it has put first
        groups = {gang.key: replace(group, status=group.status.but(candidates=candidates))}
        async with asking(replace(world, groups=groups), simulated.now) as ask:
            places = (await ask("workload", subject=f"job/{gang.key}"))["places"]
        assert [place["domain"] for place in places] == [each.domain for each in candidates]
        for place in places:
            assert subjects(place["occupants"]) == [f"job/{running[place['domain']['rack']].key}"]


async def test_a_gang_has_its_placement_or_its_reservation_on_the_map(ask):
    (placed,) = (await ask("workload", subject="pod/speech/tts-4"))["places"]
    assert (marked(placed), placed["map"]["nodes"]) == (dict.fromkeys(["gpu-c1", "gpu-c2", "gpu-c3"], "member"), 4)
    (sent,) = (await ask("workload", subject="podgroup/speech/align"))["places"]
    assert marked(sent) == dict.fromkeys(["gpu-f1", "gpu-f2"], "planned")
    reserved = (await ask("workload", subject="job/research/pretrain"))["places"][0]
    assert marked(reserved) == {f"gpu-a{n}": "reserved" for n in range(1, 5)}
    assert subjects(reserved["occupants"]) == ["job/speech/asr-large"]
    assert subjects((await ask("rack", domain="rack=rack-a"))["queue"]) == ["podgroup/research/pretrain"]
    assert (await ask("node", name="gpu-a1"))["node"]["reserved_for"] == "podgroup/research/pretrain"


async def test_one_of_kubernetes_own_groups_has_one_name_on_every_page():
    simulated, group = AskedFleet(), "podgroup.scheduling.k8s.io/team/native"
    simulated.running("other", 16, duration=HOUR, time_limit=HOUR)
    for name in ("a", "b"):
        simulated.pod(name, gpus=8, native_group="native")
    simulated.run(RESERVE_AFTER + 15)
    async with asking(simulated.world(from_the_bus=True), simulated.now) as ask:
        assert subjects((await ask("rack", domain="rack=a"))["queue"]) == [group]
        assert subjects((await ask("queue", q=group))["queue"]) == [group]
        assert (await ask("node", name="a0"))["node"]["reserved_for"] == group
        assert (await ask("why", subject=group))["answer"]["reason"] == "NoCapacity"
        assert (await ask("workload", subject="pod/team/a"))["related"] == [group]
    simulated.run(HOUR)
    async with asking(simulated.world(from_the_bus=True), simulated.now) as ask:
        rack = await ask("rack", domain="rack=a")
    assert [(row["subject"], row["pods"]) for row in rack["running"]["rows"]] == [(group, 2)]
    assert {row["part_of"] for row in rack["pods"]["rows"] if row["state"] == "Running"} == {group}


async def test_a_pool_shows_who_borrows_and_who_is_preempted_for_whom():
    simulated = AskedFleet(reclaim={})
    simulated.tenant("owner", guaranteed=16)
    simulated.tenant("borrower", ceiling=16)
    victim = simulated.running("borrower", 16)
    simulated.run(700)
    claimant = simulated.job("owner", 16)
    simulated.run(15)
    async with asking(simulated.world(from_the_bus=True), simulated.now) as ask:
        shown = await ask("pool", name="h100")
    shares = {each["tenant"]: each for each in shown["pool"]["shares"]}
    assert [shares["borrower"][name] for name in ("used", "borrowed", "quota")] == ["16", "16", "16"]
    assert [shares["owner"][name] for name in ("guaranteed", "waiting", "quota")] == ["16", "16", None]
    (preemption,) = shown["preemptions"]["rows"]
    assert (preemption["subject"], preemption["victims"]) == (f"podgroup/{claimant.key}", [f"podgroup/{victim.key}"])


async def test_a_partly_bound_gang_is_counted_and_comes_first(ask):
    view, groups = (await ask("view"))["view"], await ask("groups")
    assert (view["troubled_groups"], groups["states"]) == (1, {"PartiallyBound": 1, "Waiting": 2, "Scheduled": 3})
    for table in (view["groups"], groups["groups"]):
        assert (table["rows"][0]["key"], table["rows"][0]["state"]) == ("speech/align", "PartiallyBound")


async def test_each_node_is_counted_once_as_what_why_says_that_it_is():
    exemption = {"gpu-driver": RuleRecord(uid="uid-gpu-driver", exempt_until=time.time() + 3600)}
    failing = replace(gpu_node("n", "r", held=True), taints=())
    cases = {
        "ready": (gpu_node("n", "r"), set()),
        "held": (gpu_node("n", "r", held=True), {"HeldByRule"}),
        "held-down": (gpu_node("n", "r", held=True, ready=False), {"HeldByRule", "NodeNotReady"}),
        "held-cordoned": (gpu_node("n", "r", held=True, unschedulable=True), {"HeldByRule", "NodeCordoned"}),
        "down": (gpu_node("n", "r", ready=False), {"NodeNotReady"}),
        "cordoned": (gpu_node("n", "r", unschedulable=True), {"NodeCordoned"}),
        "failing": (failing, {"FailsRule"}),
        "exempt": (replace(failing, record=exemption), {"Exempt"}),
        "tainted": (replace(gpu_node("n", "r"), taints=(Taint(key="a/b", effect="NoSchedule"),)), {"ForeignTaint"}),
    }
    world = replace(busy_world(), nodes={name: replace(node, name=name) for name, (node, _) in cases.items()})
    async with asking(world) as ask:
        assert (await ask("view"))["fleet"]["statuses"] == dict.fromkeys(fleet.STATES, 1)
        for status, (_, reasons) in cases.items():
            assert [row["name"] for row in (await ask("fleet", status=status))["nodes"]["rows"]] == [status]
            assert {cause.reason for cause in why("node", status, world, time.time()).causes} == reasons
        assert (await ask("fleet", status="trouble"))["nodes"]["total"] == len(cases) - 2


@pytest.mark.parametrize(
    "labels",
    [
        {"gpu-1": "gpu-1", "gpu-2": "gpu-2"},
        {"ip-10-0-12-34.eu-west-1.compute.internal": "ip-10-0-12-34", "ip-10-0-12-35.ec2.internal": "ip-10-0-12-35"},
        {"gke-prod-h100-3f2a1b9c-x7kq": "…3f2a1b9c-x7kq", "gke-prod-a100-77aa01bc-x7kq": "…77aa01bc-x7kq"},
        {"aks-gpu-12345678-vmss00000a": "…vmss00000a", "aks-gpu-12345678-vmss00000b": "…vmss00000b"},
        {"aks-a-1234567-vmss00000a": "…1234567-vmss00000a", "aks-b-7654321-vmss00000a": "…7654321-vmss00000a"},
        {"east-shared-long-ending-01": "east-shared-long-ending-01", "west-shared-long-ending-01": ""},
        {"gpu1.east.example.com": "", "gpu1.west.example.com": "", "100.100.100.100.nip.io": ""},
    ],
)
def test_nodes_with_cloud_names_are_told_apart(labels):
    assert short_names(list(labels)) == {name: label or name for name, label in labels.items()}


async def test_racks_of_one_name_in_two_blocks_are_two_racks():
    nodes = [gpu_node(f"gpu-{block}", "r1") for block in "xy"]
    nodes = {each.name: replace(each, labels=each.labels | {"a/block": each.name[-1]}) for each in nodes}
    async with asking(World(nodes=nodes)) as ask:
        racks = (await ask("view"))["fleet"]["racks"]
        assert [rack["name"] for rack in racks] == ["x / r1", "y / r1"]
        assert [row["name"] for row in (await ask("rack", domain=racks[1]["domain"]))["nodes"]["rows"]] == ["gpu-y"]
        assert len((await ask("view", rack=RACK))["fleet"]["racks"]) == 1


async def test_a_release_by_hand_is_found_among_many_and_stays_on_its_pods_page(ask):
    newest = (await ask("audit"))["decisions"]
    assert newest["total"] > 4 * newest["size"] and not any(row["by_hand"] for row in newest["rows"])
    (found,) = (await ask("audit", by="hand"))["decisions"]["rows"]
    assert (found["subject"], found["actor"], found["reason"]) == ("pod/research/probe-0", "on-call", BY_HAND)
    around = {
        "since": format_time(found["time"] - 0.1, "milliseconds"),
        "until": format_time(found["time"] + 0.1, "milliseconds"),
    }
    for only in ({"q": "by EYE"}, {"q": "on-call"}, {"q": "job/probe"}, {"id": found["id"]}, around):
        assert (await ask("audit", **only))["decisions"]["rows"] == [found]
    assert found in (await ask("audit", tenant="research", action="Released"))["decisions"]["rows"]
    assert (await ask("audit", by="hand", tenant="vision"))["decisions"]["rows"] == []
    for subject in (found["subject"], "job/research/probe"):
        gone = await ask("workload", subject=subject)
        assert (gone["answer"], gone["decisions"]["rows"]) == (None, [found])


async def test_pages_hold_every_row_once_and_end_at_the_last(ask):
    pages = [(await ask("audit", page=number))["decisions"] for number in (1, 2, 3, 4, 5, 999)]
    ids = [row["id"] for page in pages[:5] for row in page["rows"]]
    assert len(ids) == len(set(ids)) == pages[0]["total"] and pages[5] == pages[4]


def test_a_flood_of_the_services_decisions_pushes_out_none_by_hand(monkeypatch):
    monkeypatch.setattr(trail, "MOST_BY_SERVICES", 3)
    flood = [decided(f"Pod/a/p{n}", "Released", 10.0 + n) for n in range(9)]
    kept = trail_of([decided("Pod/a/b", "Released", 1.0, "on-call"), *flood, flood[-1]])
    assert ([each.time for each in kept.decisions], kept.cut_at) == ([18, 17, 16, 1], 15)


@pytest.mark.parametrize(
    ("page", "question"),
    [
        ("queue", {"page": "-1"}),
        ("audit", {"until": "noon"}),
        ("rack", {"domain": "r1"}),
        ("workload", {"subject": "a"}),
    ],
)
async def test_a_question_that_makes_no_sense_is_refused(ask, page, question):
    with pytest.raises(ClientResponseError) as refusal:
        await ask(page, **question)
    assert refusal.value.status == 400


@pytest.mark.parametrize("world", [World(), World(pods={"research/a": pod("a", group="g", nodeName="gone")})])
async def test_every_page_answers_about_what_does_not_exist(world):
    async with asking(world, complete_at={"pods": 0.0}) as ask:
        for page in PAGES:
            shown = await ask(page, subject="podgroup/research/g", name="a", domain="a=b", q="a")
            assert shown["outage"]["blank"] == (not world.pods)


def test_what_a_page_works_out_is_freed_without_the_garbage_collector():
    """The services collect rarely, and at 50,000 pods each look would leave megabytes behind."""
    world, now, _ = shown_fleet()
    gc.collect()
    gc.disable()
    try:
        survey = Survey(Snapshot(now=now, world=world, complete_at={"pods": now}))
        for subject in ("job/research/pretrain", "job/vision/sweep", "job/speech/align"):
            for page in PAGES.values():
                page(survey, Question({"subject": subject, "name": "h100", "domain": "rack=rack-a", "q": "a"}))
        cluster = survey.inquiry.cluster()
        parts = [weakref.ref(each) for each in (survey.inquiry, survey.waits, survey.waits.ledger, cluster)]
        del survey, cluster
        assert [each() for each in parts] == [None] * 4
    finally:
        gc.enable()


@pytest.mark.parametrize("page", ["view", "search", "groups", "tenants", "fleet", "node", "audit"])
def test_a_page_that_shows_no_places_does_not_sort_the_queue_and_is_the_same_once_another_has(page, monkeypatch):
    world, now, _ = shown_fleet()
    survey = Survey(Snapshot(now=now, world=world, complete_at={"pods": now}))
    question = Question({"name": "gpu-a1", "q": "e"})
    with monkeypatch.context() as patch:
        patch.setattr(queues, "rank_of", lambda *_: pytest.fail("it has sorted the queue"))
        alone = PAGES[page](survey, question)
    assert survey.queue.workloads[0].position == 1
    assert PAGES[page](survey, question) == alone
