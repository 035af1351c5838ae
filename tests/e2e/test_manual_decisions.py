"""A person's decisions, with every service down, and their way into the audit stream."""

import json

from readygate.services import SERVICES
from tests.harness import objects
from tests.harness.nodes import held, record_of, wait_held
from tests.harness.objects import RACK, gates_of, node_of, phase_of, status_of
from tests.harness.pods import gated, pod_record, release_times
from tests.harness.wait import eventually


def test_decisions_work_with_every_service_down_and_reach_the_audit_stream(cluster):
    namespace = cluster.namespace()
    cluster.create(objects.policy("data", signal="never"))
    cluster.create(objects.tenant("team", namespace, releasesPerSecond=4, quota={"cpu": "4"}))
    cluster.create(objects.rule("driver", selector={"pool": "gpu"}))
    cluster.add_nodes([objects.node("sick", {"pool": "gpu"}), objects.node("racked", {RACK: "r7"})])
    cluster.create_all(objects.pod(f"batch-{n}", namespace, {"batch": "one"}, cpu=1) for n in range(4))
    cluster.create(objects.pod("greedy", namespace, cpu=1, gates=["example.com/theirs"]))
    cluster.create(objects.pod_group("train", namespace, 2, RACK))
    cluster.create_all(objects.pod(f"train-{n}", namespace, group="train") for n in range(2))
    cluster.create(objects.job("doomed", namespace, labels={"batch": "two"}, job_spec={"backoffLimit": 0}))
    eventually(lambda: len(gated(cluster, namespace)) == 8)
    me = cluster.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})["status"]["userInfo"][
        "username"
    ]

    def run(*arguments, exit_code=0, reason="the stager is down"):
        result = cluster.readygate(*arguments, "-n", namespace, *(("--reason", reason) if reason else ()))
        assert result.returncode == exit_code, result.stderr
        return result.stderr if exit_code else result.stdout

    def first_steps():
        yield lambda: "--reason" in run("release", "pod/greedy", exit_code=2, reason="")
        yield lambda: run("release", "-l", "batch=one", "--dry-run").count("released (dry run)") == 4
        yield lambda: "release podgroup/train" in run("release", "pod/train-0", exit_code=1)
        yield lambda: "--domain" in run("release", "podgroup/train", exit_code=2)
        yield lambda: "no node has" in run("release", "podgroup/train", "--domain", "r77", exit_code=1)

    with cluster.down(*SERVICES):
        assert cluster.in_parallel(lambda step: step(), first_steps()) == [True] * 5
        assert len(gated(cluster, namespace)) == 8
        run("release", "-l", "batch=one")
        times = release_times(cluster, namespace)
        assert len(times) == 4 and times[-1] - times[0] >= 0.7
        assert "past quota:cpu" in run("release", "pod/greedy", exit_code=1)
        last_steps = (
            lambda: "still has the gate example.com/theirs" in run("release", "pod/greedy", "--force"),
            lambda: run("release", "podgroup/train", "--domain", f"{RACK}=r7").count("released") == 2,
            lambda: "Job doomed will make it again" in run("cancel", "-l", "batch=two"),
            lambda: "until" in run("release", "node/sick", "--rule", "driver", "--for", "12s"),
            lambda: "signal/other set" in run("signal", "set", "other", "--ttl", "1h", "--message", "staged"),
        )
        assert cluster.in_parallel(lambda step: step(), last_steps) == [True] * 5
        assert not held(cluster, "driver")
        eventually(lambda: [node_of(cluster.get("Pod", f"train-{n}", namespace)) for n in range(2)] == ["racked"] * 2)

    greedy = cluster.get("Pod", "greedy", namespace)
    assert gates_of(greedy) == {"example.com/theirs"}
    assert pod_record(greedy, "release").items() >= {"actor": me, "reason": "the stager is down"}.items()
    assert [phase_of(pod) for pod in cluster.list("Pod", namespace, labels="batch=two")] == ["Failed"]
    exemption = record_of(cluster.get("Node", "sick"), "driver")
    assert cluster.get("Signal", "other", namespace)["spec"].keys() == {"ready", "message", "expiresAt"}
    eventually(lambda: status_of(cluster.get("PodGroup", "train", namespace)).get("domain") == {RACK: "r7"})
    run("signal", "clear", "other")
    assert cluster.get("Signal", "other", namespace)["spec"] == {"ready": False}

    wait_held(cluster, "driver", {"sick"})
    assert record_of(cluster.get("Node", "sick"), "driver")["since"] >= exemption["exemptUntil"]

    def audit(*arguments):
        return json.loads(cluster.readygate("audit", *arguments, "-o", "json").stdout)

    def all_are_copied():
        changes = (record["change"] for record in audit("--tenant", "team", "-n", namespace))
        by_hand = sorted(change["action"] for change in changes if change["actor"] == me)
        assert by_hand == ["Cancelled"] + ["Released"] * 7 + ["SignalCleared", "SignalSet", "Tied"]
        return True

    eventually(all_are_copied)
    actors = ["admission-webhook", me, "taint-writer"]
    eventually(lambda: [record["change"]["actor"] for record in audit("node/sick", "--since", "5m")] == actors)
    assert audit("node/sick", "--until", "2001-01-01T00:00:00Z") == []
    assert "the stager is down" in cluster.logs("condition-watcher")
