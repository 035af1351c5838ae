"""The sandbox's cluster behaves like one with kubelets, on simulated nodes and only there."""

from tests.harness import objects
from tests.harness.objects import condition_of, node_of, phase_of, status_of, taints_of
from tests.harness.wait import consistently, eventually

NOT_READY = "node.kubernetes.io/not-ready"
PROBLEM = "readygate.dev/simulate-problem"


def waiting_reason(pod):
    return status_of(pod).get("containerStatuses", [{}])[0].get("state", {}).get("waiting", {}).get("reason")


def test_only_a_simulated_node_becomes_ready_and_runs_pods(cluster):
    namespace = cluster.namespace(managed=False)
    foreign = {"key": "example.com/other", "effect": "PreferNoSchedule"}
    plain = cluster.create(objects.manifest("v1", "Node", "plain"))
    stranded = cluster.create(objects.pod("stranded", namespace, nodeName="plain"))
    labels = {"readygate.dev/simulated": "true"}
    bare = cluster.create(objects.manifest("v1", "Node", "bare", labels=labels, spec={"taints": [foreign]}))
    assert NOT_READY in taints_of(bare)
    pod = cluster.create(objects.pod("web", namespace, cpu=1))

    eventually(lambda: condition_of(cluster.refresh(pod), "Ready").get("status") == "True")
    assert (node_of(cluster.refresh(pod)), phase_of(cluster.refresh(pod))) == ("bare", "Running")
    assert cluster.refresh(bare)["spec"]["taints"] == [foreign]
    assert cluster.refresh(plain) == plain
    assert cluster.refresh(stranded) == stranded

    cluster.patch("Node", "plain", {"metadata": {"labels": labels}})
    eventually(lambda: phase_of(cluster.refresh(stranded)) == "Running")


def test_jobs_succeed_and_fail_as_their_annotations_say(cluster):
    namespace = cluster.namespace(managed=False)
    cluster.add_node("worker")
    good = cluster.create(objects.job("good", namespace, pods=3, run_for="1s"))
    failing = {"readygate.dev/simulate-exit-code": "3"}
    bad = cluster.create(objects.job("bad", namespace, job_spec={"backoffLimit": 0}, run_for="0s", annotations=failing))

    eventually(lambda: condition_of(cluster.refresh(good), "Complete"))
    eventually(lambda: condition_of(cluster.refresh(bad), "Failed"))
    assert status_of(cluster.refresh(good))["succeeded"] == 3


def test_a_problem_lasts_until_its_annotation_goes(cluster):
    namespace = cluster.namespace(managed=False)
    cluster.add_node("worker")
    pulling = cluster.create(objects.pod("pulling", namespace, annotations={PROBLEM: "ImagePullBackOff"}))
    unready = cluster.create(objects.pod("unready", namespace, annotations={PROBLEM: "NotReady"}))
    mistyped = cluster.create(objects.pod("mistyped", namespace, run_for="soon"))

    eventually(lambda: waiting_reason(cluster.refresh(pulling)) == "ImagePullBackOff")
    eventually(lambda: waiting_reason(cluster.refresh(mistyped)) == "CreateContainerConfigError")
    eventually(lambda: phase_of(cluster.refresh(unready)) == "Running")
    settled = cluster.list("Pod", namespace)
    assert [condition_of(pod, "Ready")["status"] for pod in settled] == ["False"] * 3
    consistently(lambda: cluster.list("Pod", namespace) == settled, 0.5)

    for pod in (pulling, unready):
        cluster.patch("Pod", objects.name_of(pod), {"metadata": {"annotations": None}}, namespace)
        eventually(lambda pod=pod: condition_of(cluster.refresh(pod), "Ready")["status"] == "True")


def test_kubectl_deletes_a_running_pod_without_waiting_out_its_grace(cluster):
    namespace = cluster.namespace(managed=False)
    cluster.add_node("worker")
    pod = cluster.create(objects.pod("web", namespace, terminationGracePeriodSeconds=3600))
    eventually(lambda: phase_of(cluster.refresh(pod)) == "Running")

    result = cluster.kubectl("delete", "pod", "web", "-n", namespace, "--timeout=30s")

    assert result.returncode == 0, result.stderr
    assert cluster.find("Pod", "web", namespace) is None
    assert cluster.metrics("kube-scheduler").value("scheduler_schedule_attempts_total", result="scheduled") >= 1
