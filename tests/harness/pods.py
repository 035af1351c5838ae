"""Reading what Readygate has done to pods."""

import json

from readygate.scheduling.parse import parse_time
from tests.harness.objects import annotations_of, gates_of, name_of
from tests.harness.wait import eventually


def gated(cluster, namespace):
    """The names of the pods that carry one of our gates."""
    pods = cluster.list("Pod", namespace)
    return {name_of(pod) for pod in pods if any(gate.startswith("readygate.dev/") for gate in gates_of(pod))}


def wait_gated(cluster, namespace, names, timeout=30):
    __tracebackhide__ = True

    def check():
        assert gated(cluster, namespace) == names
        return True

    eventually(check, timeout)


def pod_record(pod, name):
    """One of release, deadlines and decision, or an empty dict."""
    return json.loads(annotations_of(pod).get(f"readygate.dev/{name}", "{}"))


def release_times(cluster, namespace):
    records = (pod_record(pod, "release") for pod in cluster.list("Pod", namespace))
    return sorted(parse_time(record["time"]) for record in records if record)
