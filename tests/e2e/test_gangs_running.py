"""Gangs after their release: replacements, lost nodes, new generations, autoscaling and outages."""

import asyncio
import json
import time
from contextlib import suppress

import pytest

from readygate.errors import ReadygateError
from readygate.kube import connect
from readygate_cli.manual.batch import Target, read_batch
from readygate_cli.manual.release import release_pods
from readygate_cli.manual.session import Session
from tests.harness import objects
from tests.harness.api import ApiError
from tests.harness.gangs import Site, side_by_side
from tests.harness.objects import RACK, annotations_of, name_of, node_of
from tests.harness.wait import consistently, eventually

RECREATE = {"bindTimeout": "1s", "onBindTimeout": "Recreate"}
REQUESTS = "provisioningrequests.autoscaling.x-k8s.io"
REQUESTS_CRD = objects.manifest(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    REQUESTS,
    annotations={"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
    spec={
        "group": "autoscaling.x-k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "ProvisioningRequest", "plural": "provisioningrequests"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
)


def test_a_running_gang_keeps_its_domain_and_has_a_way_out_of_it(cluster):
    side_by_side(
        cluster,
        a_replacement_waits_for_its_terminating_predecessor,
        a_lost_node_whose_pod_stays_terminating,
        a_lost_rack,
        a_relabelled_rack_and_regroup,
        recreate_moves_a_group_that_cannot_be_mended,
        recreate_suspends_a_job,
        the_test_plays_the_autoscaler,
    )


def a_replacement_waits_for_its_terminating_predecessor(cluster):
    site = Site(cluster, a=3, b=4)
    site.gang("train", 3)
    site.runs_in("train", "a", 3)
    site.finish("train-0")
    site.finish("train-1", "Failed")
    site.pod("for-1", group="train")
    site.runs_in("train", "a", 2)
    site.pod("extra", group="train")
    site.runs_in("train", "a", 3)
    cluster.delete("Pod", "train-2", site.namespace, grace=300)
    site.pod("for-2", group="train")
    site.reaches("train", reason="StickyDomainFull")
    cluster.delete("Pod", "train-2", site.namespace, grace=0)
    assert {name_of(pod) for pod in site.runs_in("train", "a", 3)} == {"for-1", "extra", "for-2"}


def a_lost_node_whose_pod_stays_terminating(cluster):
    site = Site(cluster, a=3, b=4)
    cluster.create(objects.tenant(site.namespace, site.namespace, maxActive=2))
    site.gang("train", 2)
    victim = site.runs_in("train", "a", 2)[0]
    cluster.set_condition(node_of(victim), "Ready", "Unknown")
    cluster.delete("Pod", name_of(victim), site.namespace, grace=2)
    site.pod("replacement", group="train")
    site.runs_in("train", "a", 2)
    site.reaches("train", phase="Scheduled", reason=None)
    assert cluster.find("Pod", name_of(victim), site.namespace)


def a_lost_rack(cluster):
    site = Site(cluster, a=2, b=3)
    site.gang("train", 2)
    site.runs_in("train", "a", 2)
    for node in site.nodes["a"]:
        cluster.set_condition(node, "Ready", "Unknown")
    assert "regroup" in site.reaches("train", reason="DomainLost")["message"]
    for index in range(2):
        cluster.delete("Pod", f"train-{index}", site.namespace, grace=1)
        site.pod(f"new-{index}", group="train")
    site.runs_in("train", "b", 2)


def a_relabelled_rack_and_regroup(cluster):
    site = Site(cluster, simulated=True, a=2, b=3)
    site.group("train", 2)
    site.replica_set("train", 2)
    first = site.runs_in("train", "a", 2)
    for node in site.nodes["a"]:
        cluster.patch("Node", node, {"metadata": {"labels": {RACK: f"{node}-alone"}}})
    site.reaches("train", reason="DomainLost")
    refused = cluster.readygate("regroup", "podgroup/train", "-n", site.namespace)
    assert cluster.readygate("regroup", "pod/train").returncode == 2
    assert (refused.returncode, "--evict" in refused.stderr, site.status("train")["generation"]) == (1, True, 0)
    done = cluster.readygate("regroup", "podgroup/train", "-n", site.namespace, "--evict", "--reason", "new labels")
    assert done.returncode == 0, done.stderr
    assert not {name_of(pod) for pod in first} & {name_of(pod) for pod in site.runs_in("train", "b", 2)}
    site.reaches("train", phase="Scheduled", generation=1)
    decision = json.loads(annotations_of(cluster.get("PodGroup", "train", site.namespace))["readygate.dev/decision"])
    assert (decision["action"], decision["reason"]) == ("Regrouped", "new labels") and decision["actor"] != "unknown"


def recreate_moves_a_group_that_cannot_be_mended(cluster):
    site = Site(cluster, simulated=True, a=2, b=3)
    site.group("train", 2, **RECREATE | {"bindTimeout": "3s"})
    site.replica_set("train", 2)
    victim = site.runs_in("train", "a", 2)[0]
    cluster.patch("Node", node_of(victim), {"spec": {"unschedulable": True}})
    cluster.delete("Pod", name_of(victim), site.namespace)
    site.runs_in("train", "b", 2)
    site.reaches("train", phase="Scheduled", generation=1)


def recreate_suspends_a_job(cluster):
    site = Site(cluster, simulated=True, a=2)
    site.group("train", 2, **RECREATE)
    site.job("train", 2, group="train")
    victim, survivor = site.runs_in("train", "a", 2)
    cluster.delete("Pod", name_of(victim), site.namespace)
    eventually(lambda: {"Recreated", "Stopped"} <= site.event_reasons("train"))
    eventually(lambda: not cluster.find("Pod", name_of(survivor), site.namespace))
    site.runs_in("train", "a", 2)
    assert cluster.get("Job", "train", site.namespace)["status"]["failed"] == 1  # the one that the test has deleted


def the_test_plays_the_autoscaler(cluster):
    site = Site(cluster, a=2, b=1)
    cluster.create(REQUESTS_CRD)

    def requests():
        return cluster.list("ProvisioningRequest", site.namespace)

    def answer(request, holds, reason):
        status = {"conditions": [{"type": "Provisioned", "status": holds, "reason": reason}]}
        cluster.patch_status("ProvisioningRequest", name_of(request), status, site.namespace)

    def aim(request):
        (pod_set,) = request["spec"]["podSets"]
        spec = cluster.get("PodTemplate", pod_set["podTemplateRef"]["name"], site.namespace)["template"]["spec"]
        assert "schedulingGates" not in spec
        return request["spec"]["provisioningClassName"], pod_set["count"], spec["nodeSelector"][RACK]

    eventually(lambda: requests() == [])
    site.gang("train", 3, {"provisioning": {"className": "atomic"}})
    (first,) = eventually(requests)
    assert aim(first) == ("atomic", 3, site.rack("a"))
    answer(first, "False", "CapacityIsNotFound")
    eventually(lambda: not requests())
    (second,) = eventually(requests)
    assert aim(second) == ("atomic", 3, site.rack("b"))
    answer(second, "True", "CapacityIsProvisioned")
    site.add_rack("b", 2)
    for member in site.runs_in("train", "b", 3):
        assert annotations_of(member)["autoscaling.x-k8s.io/consume-provisioning-request"] == name_of(second)
    eventually(lambda: not requests() and not cluster.list("PodTemplate", site.namespace))
    eventually(lambda: "ProvisioningFailed" in site.event_reasons("train"))
    said = {event["reason"]: event["message"] for event in cluster.events("PodGroup", "train", site.namespace)}
    assert "CapacityIsNotFound" in said["ProvisioningFailed"]


def test_without_a_scheduler_one_of_two_groups_is_released_and_recreate_waits(cluster):
    site = Site(cluster, simulated=True, a=2)
    with cluster.frozen("kube-scheduler"):
        for name in ("one", "two"):
            site.group(name, 2, **RECREATE)
        cluster.in_parallel(lambda name: site.job(name, 2, group=name), ["one", "two"])
        winner = eventually(lambda: [g for g in ("one", "two") if site.status(g).get("reason") == "PartiallyBound"])[0]
        released = {name_of(pod) for pod in site.members(winner)}
        site.waits("two" if winner == "one" else "one", "NoDomainFits")
        consistently(lambda: site.status(winner)["generation"] == 0, 2)
    assert {name_of(pod) for pod in site.runs_in(winner, "a", 2)} == released


def test_a_release_that_a_crash_cut_short_is_finished_in_the_same_domain(cluster):
    site = Site(cluster, a=3, b=4)
    _refuse_updates_of(cluster, site, "train-2")
    site.gang("train", 3)
    site.runs_in("train", "a", 2)
    with cluster.down("group-planner", "gate-releaser"):
        cluster.wipe_nats()
        cluster.delete("ValidatingAdmissionPolicyBinding", site.namespace)
        site.add_rack("c", 1)  # the tightest fit for the last member, if it were planned anew
        site.gang("rival", 1, nodeSelector={RACK: site.rack("a")})
    site.runs_in("train", "a", 3)
    site.waits("rival", "NoDomainFits")


def test_a_release_by_hand_never_splits_a_gang(cluster):
    side_by_side(cluster, the_planner_commits_after_the_command_has_read, the_first_member_is_refused)


def the_planner_commits_after_the_command_has_read(cluster):
    site = Site(cluster, a=1, b=1)
    site.gang("train", 2)
    site.waits("train", "NoDomainFits")

    async def release_too_late():
        async with connect(cluster.kubeconfig) as kube:
            batch = await read_batch(kube, Target("podgroup", "train", site.namespace))
            await asyncio.to_thread(site.add_rack, "a", 1)
            await asyncio.to_thread(site.runs_in, "train", "a", 2)
            await release_pods(Session(kube, "test", "a race", dry_run=False), batch, site.rack("b"), force=False)

    with pytest.raises(ReadygateError, match=f"placed in {RACK}={site.rack('a')}"):
        asyncio.run(release_too_late())
    assert "readygate.dev/tie" not in annotations_of(cluster.get("PodGroup", "train", site.namespace))


def the_first_member_is_refused(cluster):
    site = Site(cluster, a=1, b=1)
    _refuse_updates_of(cluster, site, "manual-0")
    site.gang("manual", 2)
    arguments = ("podgroup/manual", "-n", site.namespace, "--domain", site.rack("b"), "--reason", "urgent")
    result = cluster.readygate("release", *arguments)
    assert result.returncode == 1 and "first member" in result.stderr, result.stderr
    site.add_rack("a", 1)
    site.waits("manual", "StickyDomainFull")
    cluster.delete("ValidatingAdmissionPolicyBinding", site.namespace)
    site.add_rack("b", 2)
    site.runs_in("manual", "b", 2)


def _refuse_updates_of(cluster, site, name):
    """Dry runs pass, as when the refusal comes just after gate-releaser's rehearsal."""
    version, on_pods = (
        "admissionregistration.k8s.io/v1",
        {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]},
    )
    policy = {
        "matchConstraints": {"resourceRules": [on_pods | {"operations": ["UPDATE"]}]},
        "validations": [{"expression": f"request.dryRun || !(object.metadata.name in ['{name}', 'probe'])"}],
    }
    binding = {"policyName": site.namespace, "validationActions": ["Deny"]}
    cluster.create(objects.manifest(version, "ValidatingAdmissionPolicy", site.namespace, spec=policy))
    cluster.create(objects.manifest(version, "ValidatingAdmissionPolicyBinding", site.namespace, spec=binding))
    site.pod("probe", gates=["example.com/never"])

    def is_enforced():
        with suppress(ApiError):
            cluster.patch("Pod", "probe", {"metadata": {"labels": {"at": str(time.time())}}}, site.namespace)
            return False
        return True

    eventually(is_enforced)
