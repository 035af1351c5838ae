"""Input past a limit is refused with its cause, and a huge or odd object affects only itself."""

import pytest

from tests.harness import objects
from tests.harness.api import ApiError
from tests.harness.nodes import wait_held
from tests.harness.objects import DRIVER_READY, gates_of
from tests.harness.pods import wait_gated


def labels_of_size(size):
    return {f"example.com/label-{number:045}": "v" * 63 for number in range(size // 132)}


def with_environment(pod, size):
    pod["spec"]["containers"][0]["env"] = [{"name": "DATA", "value": "x" * size}]
    return pod


def test_limits(cluster):
    namespace = cluster.namespace()
    cluster.create(objects.policy("data", signal="go"))
    cluster.create(objects.rule("driver"))
    input_past_a_limit_is_refused(cluster, namespace)
    huge_and_odd_objects_affect_only_themselves(cluster, namespace)


def input_past_a_limit_is_refused(cluster, namespace):
    largest = cluster.create(with_environment(objects.pod("p", namespace), 3 * 2**20 - 2000), dry_run=True)
    assert gates_of(largest) == {"readygate.dev/data"}
    cluster.create(objects.pod_group("g", namespace, 5000), dry_run=True)
    for body, cause in [
        (objects.pod_group("g", namespace, 5001), "less than or equal to 5000"),
        (objects.pod("p", namespace, {"readygate.dev/pod-group": "g"}, {"readygate.dev/min-count": "5001"}), "5000"),
        (objects.rule("r", [f"example.com/C{number}" for number in range(33)]), "at most 32"),
        (objects.policy("p", requirements=[{"signal": {"name": "s"}}] * 33), "at most 32"),
        (objects.signal("s", namespace, message="x" * 1025), "1024"),
        (objects.pod("p", namespace, labels_of_size(300_000)), "at most 256 KiB"),
    ]:
        with pytest.raises(ApiError, match=cause):
            cluster.create(body, dry_run=True)


def huge_and_odd_objects_affect_only_themselves(cluster, namespace):
    garbage = {"readygate.dev/readiness": "[" * 100_000, "readygate.dev/decision": '{"time": "never"}'}
    nodes = [
        objects.node("ordinary"),
        objects.node("huge", labels_of_size(1_100_000), simulated=False),
        objects.node("odd", annotations=garbage, cpu="9223372036854775807", memory="1e-9", simulated=False),
    ]
    pods = [
        objects.pod("ordinary", namespace),
        with_environment(objects.pod("huge", namespace), 1_200_000),
        objects.pod("odd", namespace, None, {"readygate.dev/deadlines": "\0☃"}, cpu="1e18"),
    ]
    cluster.create_all([*nodes, *pods, objects.pod("unmanaged", "default", labels_of_size(1_100_000), gates=["a/b"])])
    try:
        wait_held(cluster, "driver", {"ordinary", "huge", "odd"})
        wait_gated(cluster, namespace, {"ordinary", "huge", "odd"})
        for node in nodes:
            cluster.set_condition(objects.name_of(node), DRIVER_READY, True)
        cluster.create(objects.signal("go", namespace))
        wait_held(cluster, "driver", set())
        wait_gated(cluster, namespace, set())
    finally:
        cluster.delete("Pod", "unmanaged", "default")
