"""GatePolicy: requirements and deadlines."""

import base64
import time

import pytest

from readygate.scheduling.parse import parse_time
from tests.harness import objects
from tests.harness.api import ApiError
from tests.harness.objects import DRIVER_READY, condition_of, gates_of, name_of, node_of, phase_of, status_of
from tests.harness.pods import bus_payloads, gated, pod_record, release_times, wait_gated
from tests.harness.wait import consistently, eventually

EXPIRED = "readygate.dev/Expired"


def needs(cluster, name, *requirements, **spec):
    return cluster.create(objects.policy(name, {"needs": name}, requirements=list(requirements), **spec))


def unmet_of(cluster, policy):
    return {each["reason"]: each["pods"] for each in status_of(cluster.get("GatePolicy", policy)).get("unmet", ())}


def test_two_thousand_waiting_pods_cost_the_scheduler_nothing_and_a_release_is_one_write(cluster):
    namespace = cluster.namespace()
    needs(cluster, "data", {"signal": {"nameFromLabel": "batch"}})
    scheduler = cluster.metrics("kube-scheduler")
    attempts = scheduler.value("scheduler_schedule_attempts_total")
    cluster.create(objects.job("small", namespace, 20, labels={"needs": "data", "batch": "small"}, run_for="100ms"))
    cluster.create_all(objects.pod(f"p{n}", namespace, {"needs": "data", "batch": "large"}) for n in range(1980))
    cluster.add_node("worker")
    eventually(
        lambda: cluster.metrics("kube-scheduler").value("scheduler_pending_pods", queue="gated") == 2000, 60, 0.5
    )
    eventually(lambda: unmet_of(cluster, "data") == {"SignalMissing": 2000})
    labels = {"gate": "readygate.dev/data", "tenant": f"namespace/{namespace}"}
    eventually(
        lambda: cluster.metrics("gate-releaser").value("readygate_gated_pods", **labels, reason="SignalMissing") == 2000
    )
    assert cluster.metrics("gate-releaser").value("readygate_oldest_gate_age_seconds", **labels) > 0
    assert cluster.metrics("kube-scheduler").value("scheduler_schedule_attempts_total") == attempts

    def pod_writes():
        return cluster.metrics("gate-releaser").value("readygate_writes_total", resource="pods")

    writes, verdicts = (
        pod_writes(),
        cluster.metrics("rule-evaluator").value("readygate_bus_published_total", topic="pod-verdicts"),
    )
    signal = cluster.create(objects.signal("small", namespace))
    eventually(lambda: status_of(cluster.get("Job", "small", namespace)).get("succeeded") == 20)
    assert pod_writes() - writes == 20
    assert (
        cluster.metrics("rule-evaluator").value("readygate_bus_published_total", topic="pod-verdicts") - verdicts <= 2
    )
    record = pod_record(cluster.list("Pod", namespace, labels="batch=small")[0], "release")
    assert record.items() >= {"actor": "gate-releaser", "tenant": labels["tenant"], "gates": [labels["gate"]]}.items()
    assert record["version"] and record["evidence"] == [
        {"kind": "GatePolicy", "name": "data", "version": "1"},
        {"kind": "Signal", "name": f"{namespace}/small", "version": signal["metadata"]["resourceVersion"]},
    ]


def test_objects_images_and_nodes_as_requirements(cluster):
    namespace = cluster.namespace()
    needs(
        cluster,
        "after",
        {"object": {"apiVersion": "batch/v1", "kind": "Job", "nameFromLabel": "after", "condition": "Complete"}},
    )
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "name": "data"}
    needs(cluster, "claim", {"object": {**claim, "field": "metadata.labels.example.com/state", "equals": "full"}})
    needs(cluster, "images", {"images": {"minNodes": 1}})
    needs(cluster, "nodes", {"nodes": {"min": 2}})
    needs(cluster, "unknown", {"object": {"apiVersion": "example.com/v1", "kind": "Nothing", "name": "x"}})
    token = base64.b64encode(b"open sesame").decode()
    needs(
        cluster,
        "secret",
        {"object": {"apiVersion": "v1", "kind": "Secret", "name": "key", "field": "type", "equals": "Opaque"}},
    )
    cluster.create(objects.manifest("v1", "Secret", "key", namespace, data={"token": token}))
    cluster.create(objects.rule("driver", selector={"pool": "gpu"}))
    cluster.add_nodes([objects.node("cpu"), *(objects.node(f"gpu-{n}", {"pool": "gpu"}) for n in range(2))])
    pulled = {"images": [{"names": ["docker.io/library/nginx:latest", "docker.io/library/nginx@sha256:" + "a" * 64]}]}
    cluster.patch_status("Node", "cpu", pulled)
    on_gpu = {"nodeSelector": {"pool": "gpu"}}
    for name in ("after", "claim", "nodes", "unknown", "secret", "images"):
        pod = objects.pod(
            name, namespace, {"needs": name, "after": "first"}, **(on_gpu if name in ("nodes", "images") else {})
        )
        pod["spec"]["containers"][0]["image"] = "nginx"
        cluster.create(pod)

    expected = {
        "after": "ObjectMissing",
        "claim": "ObjectMissing",
        "images": "ImagesMissing",
        "nodes": "NotEnoughNodes",
        "unknown": "UnknownKind",
        "secret": "Forbidden",
    }
    eventually(lambda: all(unmet_of(cluster, name) == {reason: 1} for name, reason in expected.items()))
    for name in ("unknown", "secret"):
        ready = condition_of(cluster.get("GatePolicy", name), "Ready")
        assert (ready["status"], ready["reason"]) == ("False", expected[name])

    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.create(objects.manifest("v1", "PersistentVolumeClaim", "data", namespace, spec=storage))
    cluster.set_condition("gpu-0", DRIVER_READY, True)
    cluster.create(objects.job("first", namespace, run_for="100ms"))
    wait_gated(cluster, namespace, set(expected) - {"after"})
    eventually(lambda: unmet_of(cluster, "claim") == {"ObjectNotReady": 1})

    cluster.patch("PersistentVolumeClaim", "data", {"metadata": {"labels": {"example.com/state": "full"}}}, namespace)
    cluster.set_condition("gpu-1", DRIVER_READY, True)
    cluster.patch_status("Node", "gpu-0", pulled)
    grant = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"]}]
    aggregated = {"readygate.dev/aggregate-to-object-reader": "true"}
    cluster.create(
        objects.manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "secrets", None, aggregated, rules=grant)
    )
    wait_gated(cluster, namespace, {"unknown"})
    on_bus = bus_payloads(cluster, "objects")
    assert any(key.endswith(f"Secret/{namespace}/key") for key in on_bus)
    assert not any(token.encode() in payload or b"sesame" in payload for payload in on_bus.values())


def test_withdrawn_evidence_stops_a_queue_even_when_we_are_down(cluster):
    def slow_queue(name):
        namespace = cluster.namespace()
        cluster.create(objects.tenant(name, namespace, releasesPerSecond=1, burst=1))
        cluster.create_all(objects.pod(f"p{n}", namespace, {"needs": "data"}) for n in range(40))
        cluster.create(objects.signal("go", namespace))
        eventually(lambda: release_times(cluster, namespace))
        return namespace

    needs(cluster, "data", {"signal": {"name": "go"}})
    expires, withdrawn, deleted = map(slow_queue, ("expires", "withdrawn", "deleted"))
    expiry = objects.timestamp(3)
    cluster.patch("Signal", "go", {"spec": {"expiresAt": expiry}}, expires)
    eventually(lambda: unmet_of(cluster, "data") == {"SignalExpired": len(gated(cluster, expires))})
    assert release_times(cluster, expires)[-1] <= parse_time(expiry)

    with cluster.down("rule-evaluator", "condition-watcher"):
        cluster.patch("Signal", "go", {"spec": {"ready": False}}, withdrawn)
        cluster.delete("Signal", "go", deleted)
        superseded = time.time()

        def age():
            return cluster.metrics("gate-releaser").value("readygate_watermark_age_seconds", input="pod-verdicts")

        eventually(lambda: age() > 10)
        before = gated(cluster, withdrawn), gated(cluster, deleted)
    cluster.wait_published()
    consistently(lambda: (gated(cluster, withdrawn), gated(cluster, deleted)) == before, 1.5)
    assert all(before)
    assert max(release_times(cluster, namespace)[-1] for namespace in (withdrawn, deleted)) <= superseded + 10


def test_an_old_verdict_does_not_release_a_new_pod_of_the_same_name(cluster):
    namespace = cluster.namespace()
    needs(cluster, "data", {"signal": {"nameFromLabel": "batch"}})
    cluster.create(objects.pod("twin", namespace, {"needs": "data", "batch": "old"}))
    eventually(lambda: unmet_of(cluster, "data") == {"SignalMissing": 1})
    conflicts = cluster.metrics("gate-releaser").value("readygate_writes_total", result="conflict")
    with cluster.frozen("gate-releaser"):
        cluster.create(objects.signal("old", namespace))
        eventually(lambda: unmet_of(cluster, "data") == {})
        cluster.signal("condition-watcher", "SIGSTOP")
        cluster.delete("Pod", "twin", namespace, grace=0)
        cluster.create(objects.pod("twin", namespace, {"needs": "data", "batch": "new"}))
    try:
        eventually(
            lambda: cluster.metrics("gate-releaser").value("readygate_writes_total", result="conflict") > conflicts
        )
    finally:
        cluster.signal("condition-watcher", "SIGCONT")
    eventually(lambda: unmet_of(cluster, "data") == {"SignalMissing": 1})
    assert gated(cluster, namespace) == {"twin"}


def test_deadlines_hold_retry_and_cancel_and_never_remove_a_gate(cluster):
    namespace, waiting = cluster.namespace(), cluster.namespace()
    signal = {"signal": {"name": "late"}}
    needs(cluster, "hold", signal, timeout="2s", owner="data-platform")
    needs(cluster, "retry", signal, timeout="1s", onTimeout="Retry", retry={"limit": 2, "backoff": "500ms"})
    needs(cluster, "cancel", signal, timeout="2s", onTimeout="Cancel")
    needs(cluster, "orphan", signal, timeout="1h")
    cluster.create(objects.tenant("full", waiting, maxActive=0))
    cluster.create(objects.signal("late", waiting))
    cluster.create(objects.pod("queued", waiting, {"needs": "hold"}))
    created = {
        name: cluster.create(objects.pod(name, namespace, {"needs": name})) for name in ("hold", "retry", "orphan")
    }
    cluster.create(objects.job("cancel", namespace, labels={"needs": "cancel"}, job_spec={"backoffLimit": 0}))
    cluster.delete("GatePolicy", "orphan")
    clock = pod_record(created["hold"], "deadlines")["readygate.dev/hold"]
    assert parse_time(clock["deadline"]) - parse_time(clock["lastProgress"]) == pytest.approx(2, abs=0.01)

    def expired(name):
        return condition_of(cluster.get("Pod", name, namespace), EXPIRED).get("status") == "True"

    eventually(lambda: expired("hold") and expired("retry"))
    eventually(lambda: condition_of(cluster.get("Job", "cancel", namespace), "Failed"))
    assert pod_record(cluster.get("Pod", "retry", namespace), "deadlines")["readygate.dev/retry"]["attempts"] == 2
    (event,) = eventually(lambda: cluster.events("Pod", "hold", namespace))
    assert (event["type"], event["reason"]) == ("Warning", "Expired") and "data-platform" in event["message"]
    assert [event["reason"] for event in eventually(lambda: cluster.events("Pod", "orphan", namespace))] == ["Orphaned"]
    (cancelled,) = cluster.list("Pod", namespace, labels="needs=cancel")
    assert phase_of(cancelled) == "Failed" and pod_record(cancelled, "decision")["action"] == "Cancelled"

    cluster.create(objects.signal("late", namespace))  # too late: Hold waits for a person
    eventually(
        lambda: status_of(cluster.get("GatePolicy", "hold")).items() >= {"waitingPods": 0, "expiredPods": 1}.items()
    )
    assert gated(cluster, namespace) == {*created, name_of(cancelled)}
    assert not condition_of(cluster.get("Pod", "queued", waiting), EXPIRED), "waiting for its tenant is not expiry"
    eventually(
        lambda: cluster.metrics("gate-releaser").value("readygate_expiries_total", gate="readygate.dev/retry") == 3
    )

    assert cluster.readygate("retry", "pod/hold", "-n", namespace, "--reason", "data is here").returncode == 0
    eventually(lambda: not gates_of(cluster.get("Pod", "hold", namespace)))
    assert not expired("hold") and not node_of(cluster.get("Pod", "retry", namespace))


@pytest.mark.parametrize(
    ("name", "spec", "cause"),
    [
        ("tenant", {}, "Readygate's own"),
        ("x" * 64, {}, "set spec.gate"),
        ("foreign", {"gate": "example.com/theirs"}, "must start with readygate.dev/"),
        ("twin", {"gate": "readygate.dev/first"}, "policy first already defines"),
        ("two", {"requirements": [{"signal": {"name": "a"}, "nodes": {}}]}, "exactly one of"),
        ("nameless", {"requirements": [{"signal": {}}]}, "either name or nameFromLabel"),
    ],
)
def test_an_invalid_policy_is_refused(shared_cluster, name, spec, cause):
    shared_cluster.create(objects.policy("first", {"never": "matches"}))
    try:
        with pytest.raises(ApiError, match=cause):
            shared_cluster.create(objects.policy(name, **spec))
    finally:
        shared_cluster.delete("GatePolicy", "first")
