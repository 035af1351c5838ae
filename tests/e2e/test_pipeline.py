"""The promises that hold for the pipeline as a whole."""

import asyncio

import nats
import pytest

from readygate.bus.connection import inbox_prefix
from readygate.services import SERVICES
from tests.harness import objects
from tests.harness.nodes import counts_of, held, operations, wait_held
from tests.harness.objects import DRIVER_READY, GPU, RACK, gates_of, node_of, rule_taint, taints_of, timestamp
from tests.harness.pods import gated, wait_gated
from tests.harness.wait import eventually


def test_a_thousand_heartbeats_cause_no_fact_and_no_write(cluster):
    names = [f"quiet-{index}" for index in range(20)]
    cluster.add_nodes([objects.node(name, conditions={DRIVER_READY: True}, simulated=False) for name in names])
    cluster.create(objects.rule("quiet", safeguards={"maxAge": "1h"}))
    eventually(lambda: counts_of(cluster, "quiet")["released"] == 20)
    cluster.wait_published()

    def totals():
        watcher, evaluator = cluster.metrics("condition-watcher"), cluster.metrics("rule-evaluator")
        return (
            watcher.value("readygate_bus_published_total", topic="nodes"),
            evaluator.value("readygate_bus_received_total", topic="nodes"),
            evaluator.value("readygate_status_writes_total", result="written"),
            cluster.metrics("taint-writer").value("readygate_writes_total"),
        )

    def beat(name):
        beats = (
            cluster.set_condition(name, DRIVER_READY, True, lastHeartbeatTime=timestamp(-n)) for n in range(60, 10, -1)
        )
        return {node["metadata"]["resourceVersion"] for node in beats}

    before = totals()
    assert len(set().union(*cluster.in_parallel(beat, names))) == 1000
    cluster.wait_published()
    assert totals() == before


def test_a_taint_and_a_gate_of_others_survive_when_they_change_between_our_read_and_our_write(cluster):
    theirs = {"key": "example.com/theirs", "value": "v", "effect": "NoExecute", "timeAdded": timestamp()}
    namespace = cluster.namespace()
    cluster.create(objects.rule("ours"))
    cluster.create(objects.policy("data", signal="go"))
    node = cluster.add_node("contested")
    cluster.create(objects.pod("contested", namespace, gates=["example.com/stays", "example.com/goes"]))
    writers = ("taint-writer", "gate-releaser")
    cluster.wait_published()
    conflicts = [cluster.metrics(name).value("readygate_writes_total", result="conflict") for name in writers]

    with cluster.frozen(*writers):
        cluster.set_condition("contested", DRIVER_READY, True)
        cluster.create(objects.signal("go", namespace))
        eventually(lambda: counts_of(cluster, "ours")["drifted"] == 1)
        # With the watcher stopped too, the writers wake to verdicts on versions that are no longer current.
        cluster.signal("condition-watcher", "SIGSTOP")
        cluster.patch("Node", "contested", {"spec": {"taints": [*node["spec"]["taints"], theirs]}})
        remove = {"spec": {"schedulingGates": [{"name": "example.com/goes", "$patch": "delete"}]}}
        cluster.patch("Pod", "contested", remove, namespace, style="strategic")
    try:
        eventually(lambda: cluster.get("Node", "contested")["spec"]["taints"] == [theirs])
        eventually(lambda: gates_of(cluster.get("Pod", "contested", namespace)) == {"example.com/stays"})
    finally:
        cluster.signal("condition-watcher", "SIGCONT")
    for name, before in zip(writers, conflicts, strict=True):
        assert cluster.metrics(name).value("readygate_writes_total", result="conflict") > before
    assert objects.phase_of(cluster.get("Pod", "contested", namespace)) == "Pending"


def test_work_goes_on_and_nothing_is_lifted_wrongly_after_each_service_and_the_bus_die(cluster):
    namespace = cluster.namespace()
    cluster.create(objects.rule("driver", selector={"pool": "gpu"}))
    cluster.create(objects.policy("data", {"needs": "data"}, requirements=[{"signal": {"nameFromLabel": "batch"}}]))
    cluster.add_node("broken", labels={"pool": "gpu"}, conditions={DRIVER_READY: False})
    cluster.add_nodes([objects.node(f"rack-{rack}", {RACK: rack}, gpus=8) for rack in "ab"])
    cluster.create(objects.pod("waits", namespace, {"needs": "data", "batch": "never"}))
    cluster.create(objects.pod_group("too-large", namespace, 2, RACK))
    cluster.create_all(objects.pod(f"large-{n}", namespace, gpus=8, group="too-large") for n in range(2))

    for victim in (*SERVICES, "nats-server"):
        name = f"after-{victim}"
        cluster.create(objects.node(name, {"pool": "gpu"}))
        cluster.create(objects.pod(name, namespace, {"needs": "data", "batch": name}))
        cluster.create_all(objects.pod(f"{name}-{n}", namespace, group=name, cpu="10m") for n in range(2))
        cluster.wipe_nats() if victim == "nats-server" else cluster.kill(victim)
        cluster.set_condition(name, DRIVER_READY, True)
        cluster.create(objects.signal(name, namespace))
        cluster.create(objects.pod_group(name, namespace, 2, RACK))

        def has_gone_on():
            nodes, pods = held(cluster, "driver"), gated(cluster, namespace)
            assert "broken" in nodes and {"waits", "large-0", "large-1"} <= pods
            return len(nodes) == 1 and len(pods) == 3

        eventually(has_gone_on, timeout=30)
        cluster.wait_ready(*SERVICES)
    assert objects.annotations_of(cluster.get("Node", "broken"))["readygate.dev/readiness"].count("NewNode") == 1
    pair = eventually(
        lambda: {node_of(cluster.get("Pod", f"after-nats-server-{n}", namespace)) for n in range(2)} - {None}
    )
    assert len(pair) == 1
    assert GPU in cluster.get("Node", pair.pop())["status"]["allocatable"]


def test_malformed_events_are_counted_logged_and_skipped(cluster):
    namespace = cluster.namespace()
    cluster.create(objects.rule("guarded"))
    cluster.create(objects.policy("data", signal="go"))
    cluster.add_node("worker")
    cluster.create(objects.pod("waits", namespace))
    forged_signal = b'{"name":"go","uid":"x","spec":{"ready":true}}'
    garbage = {
        "readygate.v1.nodes.of.worker": b"\xff not json",
        "readygate.v1.nodes.watermark": b'{"times": 7}',
        "readygate.v1.nodes.some.other.subject": b"",
        "readygate.v1.rules.of.guarded": b"",
        f"readygate.v1.signals.of.{namespace}/go": forged_signal,
    }

    async def publish():
        user = "condition-watcher"
        password = cluster.nats_passwords[user]
        async with await nats.connect(
            cluster.nats_url, user=user, password=password, inbox_prefix=inbox_prefix(user)
        ) as bus:
            for subject, payload in garbage.items():
                await bus.jetstream().publish(subject, payload)

    before = cluster.metrics("rule-evaluator").value("readygate_bus_unreadable_total")
    asyncio.run(publish())
    eventually(lambda: cluster.metrics("rule-evaluator").value("readygate_bus_unreadable_total") >= before + 5)
    assert "set a message aside" in cluster.logs("rule-evaluator")
    cluster.wait_published()
    assert held(cluster, "guarded") == {"worker"} and gated(cluster, namespace) == {"waits"}
    assert operations(cluster, "guarded", "remove") == 0

    cluster.set_condition("worker", DRIVER_READY, True)
    cluster.create(objects.signal("go", namespace))
    wait_held(cluster, "guarded", set())
    wait_gated(cluster, namespace, set())
    assert rule_taint("guarded") not in taints_of(cluster.get("Node", "worker"))


def one_line_of(result, exit_code):
    assert (result.returncode, len(result.stderr.splitlines())) == (exit_code, 1), result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("password", "cause"), [(None, "cannot reach NATS at 127.0.0.1"), ("wrong", "Authorization Violation")]
)
def test_an_unusable_bus_gets_one_clear_line(cluster, unused_tcp_port, password, cause):
    url = cluster.nats_url if password else f"nats://127.0.0.1:{unused_tcp_port}"
    flags = ("--port=0", "--startup-wait=0s", "--nats-url", url, "--nats-user=taint-writer")
    result = cluster.readygate("run", "taint-writer", *flags, env={"READYGATE_NATS_PASSWORD": password or ""})
    assert cause in one_line_of(result, 1)


def test_a_missing_crd_gets_one_clear_line(cluster):
    def serve(served):
        change = [{"op": "replace", "path": "/spec/versions/0/served", "value": served}]
        cluster.patch("CustomResourceDefinition", "signals.readygate.dev", change, style="json")
        resources = lambda: cluster.request("GET", "/apis/readygate.dev/v1alpha1")["resources"]  # noqa: E731
        eventually(lambda: any(each["name"] == "signals" for each in resources()) == served)

    try:
        serve(False)
        result = cluster.readygate("run", "admission-webhook", "--port=0", "--startup-wait=0s")
    finally:
        serve(True)
    assert "the CRD signals.readygate.dev is not installed" in one_line_of(result, 1)
    cluster.wait_published()
