"""For every reason that there is, a status, `why`, `queue` and each page of the dashboard give the same cause."""

import shlex
from dataclasses import replace

import pytest

from drills.simulated.stops import ask_to_regroup, set_ready
from readygate.api import names
from readygate.api.group import GroupSpec
from readygate.api.policy import PolicySpec
from readygate.api.pool import GPU
from readygate.api.reasons import Reason
from readygate.api.signal import SignalSpec
from readygate.decisions import groups
from readygate.events import facts, topics
from readygate.explain import overview, queue, why
from readygate.explain.reports import LoneReports, spelt
from readygate.scheduling.types import DeviceClaimRef, PodShape
from readygate.services import EVICTOR, RULE_EVALUATOR
from readygate_cli.simulator.owners import SimulatedStatefulSet
from readygate_gate_releaser.reports import reason_of
from tests.harness import command_line
from tests.harness.dashboard import asking
from tests.unit.explain.asking import AskedFleet, about
from tests.unit.simulator.pools import MIN_RUNTIME

CASES = {}
CLAIM = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "name": "data"}


def case(reason, shown_as=None, stored_as=None, **fleet):
    """The function returns what to ask about. Few reasons are only a service's word for another cause."""

    def register(arrange):
        CASES.setdefault(reason, []).append((arrange, shown_as or spelt(reason), stored_as or reason, fleet))
        return arrange

    return register


def policy(fleet, *requirements, **spec):
    spec = PolicySpec.model_validate({"podSelector": {}, "requirements": requirements, **spec})
    fleet.api.apply(topics.POLICIES, facts.PolicyFact(name="p", uid="", spec=spec))


def behind(fleet, *requirements, **spec):
    policy(fleet, *requirements, **spec)
    return fleet.pod("a", gates=("readygate.dev/p",))


def signal(fleet, **spec):
    fleet.api.apply(topics.SIGNALS, facts.SignalFact(name="s", namespace="team", uid="", spec=SignalSpec(**spec)))
    return behind(fleet, {"signal": {"name": "s"}})


def group(fleet, size, members, auto=None, **fields):
    gang = {"schedulingPolicy": {"gang": {"minCount": size, "auto": auto}}}
    spec = GroupSpec.model_validate(gang | {"schedulingConstraints": {"topology": [{"key": "rack"}]}} | fields)
    fleet.api.apply(topics.GROUPS, facts.GroupFact(name="g", namespace="team", uid="", spec=spec))
    for number, member in enumerate(members):
        fleet.pod(f"m{number}", group="g", **member)
    return "podgroup", "team/g"


def stateful_set(fleet, gang, **fields):
    fleet.tenant("team")
    spec = GroupSpec.model_validate({"schedulingPolicy": {"gang": gang}})
    shape = PodShape(requests=((GPU, 8),))
    owner = SimulatedStatefulSet(namespace="team", name="db", shape=shape, size=2, spec=spec, **fields)
    fleet.owners.apply(owner)
    fleet.run(10)
    return "podgroup", owner.key


def reclaiming(fleet, gpus):
    fleet.tenant("owner", guaranteed=16)
    victim = fleet.running("borrower", 16)
    fleet.run(MIN_RUNTIME + 15)
    return victim, fleet.job("owner", gpus)


for reason, requirement in {
    Reason.LABEL_MISSING: {"signal": {"nameFromLabel": "run"}},
    Reason.SIGNAL_MISSING: {"signal": {"name": "s"}},
    Reason.OBJECT_MISSING: {"object": CLAIM},
    Reason.IMAGES_MISSING: {"images": {"minNodes": 1}},
    Reason.NOT_ENOUGH_NODES: {"nodes": {"min": 9}},
}.items():
    case(reason)(lambda fleet, requirement=requirement: behind(fleet, requirement))
case(Reason.SIGNAL_NOT_READY)(lambda fleet: signal(fleet, ready=False))
case(Reason.SIGNAL_EXPIRED)(lambda fleet: signal(fleet, ready=True, expires_at=fleet.now - 1))
case(Reason.PAUSED)(lambda fleet: behind(fleet, paused=True))
case(Reason.ORPHANED)(lambda fleet: fleet.pod("a", gates=("readygate.dev/p",)))
case(Reason.NOT_ENOUGH_MEMBERS)(lambda fleet: group(fleet, 2, [{}]))
case(Reason.MEMBERS_GATED)(lambda fleet: group(fleet, 2, [{}, {"gates": ("example.com/other",)}]))
case(Reason.GROUP_MISSING, stored_as=Reason.GANG)(lambda fleet: fleet.pod("a", group="g"))
case(Reason.OWNER_TOO_SMALL)(lambda fleet: stateful_set(fleet, {"minCount": 3}, is_ordered=False))
case(Reason.AWAITING_MEMBERS)(lambda fleet: stateful_set(fleet, {"minCount": 1, "auto": True}, ready_after=500))
case(Reason.NO_NODE_FITS)(lambda fleet: fleet.pod("a", gpus=9))
for in_a_pool in (True, False):
    case(Reason.NO_DOMAIN_FITS, pool=in_a_pool)(lambda fleet: about(fleet.job("team", 24)))


@case(Reason.OBJECT_NOT_READY)
def an_object_that_fails_its_test(fleet):
    key, found = "v1/PersistentVolumeClaim/team/data", facts.ObjectFact(uid="1")
    fleet.api.put(topics.OBJECTS, key, found)
    fleet.hosts[RULE_EVALUATOR]._waits._facts.objects[key] = found  # the simulator's follows only Signals
    return behind(fleet, {"object": CLAIM | {"field": "status.phase", "equals": "Bound"}})


@case(Reason.EXPIRED)
def a_pod_past_its_deadline(fleet):
    policy(fleet, {"signal": {"name": "s"}})
    return fleet.pod("a", gates=("readygate.dev/p",), expired=True)


@case(Reason.EXPIRED)
def a_group_past_its_timeout(fleet):
    asked = group(fleet, 2, [{}], timeout="5s")
    fleet.run(30)
    return asked


@case(Reason.POLICY_INVALID)
def an_unreadable_policy(fleet):
    fleet.api.apply(topics.POLICIES, facts.PolicyFact(name="p", uid="", error="spec: wrong"))
    return fleet.pod("a", gates=("readygate.dev/p",))


@case(Reason.NOT_JUDGED_YET, shown_as="SignalMissing")
def no_verdict_so_the_commands_run_the_evaluators_code(fleet):
    fleet.restart(RULE_EVALUATOR, 3600)
    return behind(fleet, {"signal": {"name": "s"}})


@case(Reason.GANG, shown_as="NotEnoughMembers")
def a_member_has_its_groups_cause(fleet):
    group(fleet, 2, [{}])
    return "pod", "team/m0"


@case(Reason.NAMESPACE_NOT_MANAGED)
def a_namespace_that_is_left(fleet):
    asked = group(fleet, 2, [{}])
    fleet.api.put(topics.NAMESPACES, "team", facts.NamespaceFact(name="team"))
    return asked


@case(Reason.TENANT_INVALID)
def an_unreadable_tenant(fleet):
    fleet.tenant("team")
    old = fleet.api.items(topics.TENANTS)["team"]
    fleet.api.apply(topics.TENANTS, replace(old, spec=None, selector=old.spec.namespace_selector, error="wrong"))
    return about(fleet.job("team", 16))


@case(Reason.TENANT_MISSING)
def a_deleted_tenant(fleet):
    fleet.tenant("team", maxActive=0)
    asked = fleet.pod("a")
    fleet.run(5)
    fleet.api.put(topics.TENANTS, "team", None)
    return asked


@case(Reason.DEVICE_CLAIM_MISSING)
def a_claim_that_a_quota_must_count(fleet):
    fleet.tenant("team", quota={"gpu.deviceclass.resource.k8s.io/devices": 4})
    return fleet.pod("a", gpus=0, device_claims=(DeviceClaimRef("absent"),))


@case(Reason.DEVICE_CLAIM_MISSING, deviceClasses={"gpu": GPU})
def a_claim_that_a_pool_must_count_where_there_is_no_tenant(fleet):
    fleet.add_namespace("team")
    policy(fleet)
    return fleet.pod("a", gpus=0, gates=("readygate.dev/p",), device_claims=(DeviceClaimRef("absent"),))


for gpus in (8, 16):  # a lone pod, and a gang
    for in_a_pool, limit in ((True, lambda most: {"ceiling": most}), (False, lambda most: {"quota": {GPU: most}})):

        @case(Reason.QUOTA_EXCEEDED, racks={"a": 4}, pool=in_a_pool)
        def a_full_quota(fleet, gpus=gpus, limit=limit):
            fleet.tenant("team", **limit(16))
            fleet.running("team", 16)
            return about(fleet.job("team", gpus))

        @case(Reason.NEVER_FITS, pool=in_a_pool)
        def a_quota_that_is_too_low(fleet, gpus=gpus, limit=limit):
            fleet.tenant("team", **limit(4))
            return about(fleet.job("team", gpus))

        @case(Reason.WRITE_FAILED, pool=in_a_pool)
        def a_release_that_is_refused(fleet, gpus=gpus):
            fleet.api.vetoes = lambda _: True
            return about(fleet.job("team", gpus))

    @case(Reason.QUEUED, racks={"a": 4})
    def a_slow_rate(fleet, gpus=gpus):
        fleet.tenant("team", releasesPerSecond=0.001, burst=1)
        return about(fleet.job("team", gpus))

    @case(Reason.POOL_NOT_LISTED)
    def hardware_of_another_pool(fleet, gpus=gpus):
        fleet.racks({"z": 2}, "a100")
        fleet.pool("a100")
        fleet.tenant("team", guaranteed=8)
        return about(fleet.job("team", gpus, selector=(("model", "a100"),)))

    case(Reason.PREEMPTING, reclaim={})(lambda fleet, gpus=gpus: about(reclaiming(fleet, gpus)[1]))


@case(Reason.IN_FLIGHT_LIMIT)
def a_pod_that_stays_unbound(fleet):
    fleet.tenant("team", maxInFlight=1)
    fleet.pod("stuck", gpus=0, claims=("never",))
    fleet.run(30)
    return fleet.pod("a", gpus=0)


@case(Reason.NO_CAPACITY)
def a_full_pool(fleet):
    fleet.running("other", 16)
    fleet.add_namespace("team")
    behind(fleet)
    return fleet.pod("second", gates=("readygate.dev/p",))


@case(Reason.PREEMPTED, reclaim={})
def a_victim(fleet):
    return about(reclaiming(fleet, 16)[0])


@case(Reason.INVALID_SPEC)
def an_unreadable_group(fleet):
    fleet.api.apply(topics.GROUPS, facts.GroupFact(name="g", namespace="team", uid="", error="spec: wrong"))
    fleet.pod("a", group="g")
    return "podgroup", "team/g"


@case(Reason.OWNER_MISSING)
def an_owner_that_is_gone(fleet):
    owner = facts.Owner("batch/v1", "Job", "gone", "gone")
    return group(fleet, 1, [{"owner": owner, "group_template": {names.MIN_COUNT_ANNOTATION: "auto"}}], auto=True)


@case(Reason.TOO_MANY_MEMBERS)
def a_group_past_the_limit(fleet):
    return group(fleet, 2, [{}] * (groups.MAX_MEMBERS + 1))


@case(Reason.CONFLICTING_CONSTRAINTS)
def members_that_want_different_racks(fleet):
    return group(fleet, 2, [{"shape": PodShape(node_selector=(("rack", rack),))} for rack in "ab"])


@case(Reason.REGROUPING)
def a_new_generation(fleet):
    job = fleet.running("team", 16)
    fleet.restart(EVICTOR, 3600)
    ask_to_regroup(fleet, job)
    return about(job)


@case(Reason.MEMBER_ON_BAD_NODE)
def a_node_that_fails(fleet):
    job = fleet.running("team", 16)
    set_ready(fleet, "a1", False)
    return about(job)


@case(Reason.DOMAIN_LOST)
def a_rack_that_fails(fleet):
    job = fleet.running("team", 16)
    for name in ("a0", "a1"):
        set_ready(fleet, name, False)
    return about(job)


@case(Reason.STICKY_DOMAIN_FULL)
def an_extra_member(fleet):
    asked = group(fleet, 2, [{"gpus": 8}] * 2)
    fleet.run(15)
    fleet.pod("extra", group="g")
    return asked


@case(Reason.PARTIALLY_BOUND)
def members_that_cannot_bind(fleet):
    job = fleet.job("team", 16, claims=("never",))
    fleet.run(200)
    return about(job)


def said_by_the_services(fleet, world, kind, key):
    if kind == "podgroup":
        status = world.groups[key].status
        return status.cause.reason if status.cause else status.reason
    entry = fleet.gated.waiting[key]
    lanes = LoneReports.of(world, entry.pacer.name).by_name.values()
    if entry.reason or entry.group:
        return reason_of(entry, fleet.gated)
    if lanes:
        (lane,) = lanes
        return lane.cause.reason
    limit = world.tenant_statuses[entry.pacer.name].limited_by
    return {"maxInFlight": Reason.IN_FLIGHT_LIMIT, "releasesPerSecond": Reason.QUEUED}[limit]


async def on_every_page(world, now, subject, row):
    """The answer of the dashboard's `why`, and by page, the causes that it shows for the workload and for its pods."""
    listed, namespace = f"{row['kind']}/{row['key']}", row["key"].partition("/")[0]
    pods = [pod for pod in world.pods.values() if listed in (f"pod/{pod.key}", f"podgroup/{pod.namespace}/{pod.group}")]
    # A member that has a gate of its own waits for that, and one that has gone waits at no gate.
    gated = [f"pod/{pod.key}" for pod in pods if pod.gates and not (pod.group and "example.com/other" in pod.gates)]
    async with asking(world, now) as ask:
        answers = {
            "view": await ask("view"),
            "queue": await ask("queue", reason=row["reason"]),
            "workload": await ask("workload", subject=subject),
            "search": await ask("search", q=namespace),
        }
        if row["kind"] == "podgroup" and row["key"] in world.groups:
            answers["groups"] = await ask("groups")
        if world.namespaces[namespace].served:
            answers["tenant"] = await ask("tenant", name=row["tenant"])
        if row["pool"]:
            answers["pool"] = await ask("pool", name=row["pool"])
        if row["reason"] == Reason.NO_DOMAIN_FITS:
            answers["rack"] = await ask("rack", domain="rack=a")
        shown = {page: set(causes_in(answer, {listed, *gated})) for page, answer in answers.items()}
        if (owner := pods[0].owner) and len(gated) == len(pods):
            answer = (await ask("workload", subject=f"{owner.kind}/{namespace}/{owner.name}"))["answer"]
            shown["owner"] = {answer["reason"]}
        return (await ask("why", subject=subject))["answer"], shown


def causes_in(document, subjects):
    """Wherever it has a row or an answer about one of them. A group's row has its status's own word as `reason`."""
    if isinstance(document, dict):
        subject = document.get("subject") or f"{document.get('kind', 'podgroup')}/{document.get('key')}"
        if subject in subjects and (cause := document.get("cause", document.get("reason"))) is not None:
            yield cause
            return
        document = list(document.values())
    for each in document if isinstance(document, list) else ():
        yield from causes_in(each, subjects)


@pytest.mark.parametrize("reason", Reason)
async def test_all_give_the_same_cause(reason, monkeypatch):
    monkeypatch.setattr(groups, "MAX_MEMBERS", 8)
    assert reason in CASES, "a new reason needs a case here"
    for arrange, shown_as, stored_as, options in CASES[reason]:
        fleet = AskedFleet(**options)
        kind, key = arrange(fleet)
        fleet.run(15)
        world, now = fleet.world(), fleet.now
        answer = why(kind, key, world, now).to_json()
        pods = world.pods.values()
        listed = (
            key if kind == "podgroup" else next(f"team/{p.group}" if p.group else key for p in pods if p.key == key)
        )
        (row,) = (each for each in queue(world, now).to_json()["workloads"] if each["key"] == listed)
        on_the_bus = fleet.world(from_the_bus=True)
        shown, by_page = await on_every_page(on_the_bus, now, f"{kind}/{key}", row)
        found = said_by_the_services(fleet, world, kind, key), answer["reason"], row["reason"], shown["reason"]
        assert found == (stored_as, shown_as, shown_as, shown_as), (arrange.__name__, options, answer)
        assert by_page == {page: {shown_as} for page in by_page}, (arrange.__name__, options)
        queued = {name: status.queued for name, status in world.tenant_statuses.items()}
        for each in (world, replace(world, tenant_statuses={})):  # as `status` reads it, and as it counts it
            counted = {tenant.name: tenant.queued for tenant in overview(each, now).tenants}
            assert all(counted[name] == queued[name] for name in queued.keys() & counted.keys()), arrange.__name__
        assert shown["causes"] == why(kind, key, on_the_bus, now).to_json()["causes"]
        assert row["reported"] and answer["estimatedStart"] == row["estimatedStart"]
        assert shown["root"]["reason"] == answer["root"]["reason"] != "NotReported"
        assert answer["advice"], "an answer says what would help"
        for program, *words in (shlex.split(each["command"]) for each in answer["advice"] if each.get("command")):
            if program == "readygate":
                command_line.parse(words)
            else:
                assert not any(word.startswith("podgroup/") for word in words), "kubectl may know another such kind"
