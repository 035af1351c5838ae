"""Reading what rules have done to nodes."""

import json
import threading
from collections import defaultdict
from contextlib import contextmanager

from tests.harness.api import ApiError
from tests.harness.objects import DRIVER_READY, annotations_of, name_of, rule_taint, status_of, taints_of
from tests.harness.wait import eventually


def held(cluster, rule):
    return {name_of(node) for node in cluster.list("Node") if rule_taint(rule) in taints_of(node)}


def wait_held(cluster, rule, names, timeout=30):
    __tracebackhide__ = True

    def check():
        assert held(cluster, rule) == names
        return True

    eventually(check, timeout)


def counts_of(cluster, rule):
    return defaultdict(lambda: None, status_of(cluster.get("NodeReadinessRule", rule)).get("counts", {}))


def record_of(node, rule):
    return json.loads(annotations_of(node).get("readygate.dev/readiness", "{}")).get(rule, {})


def completion_of(node, rule):
    return annotations_of(node).get(f"readiness.k8s.io/bootstrap-completed-{rule['metadata']['uid']}")


def event_reasons(cluster, node):
    uid = cluster.get("Node", node)["metadata"]["uid"]
    return [event["reason"] for event in cluster.events("Node", node) if event["involvedObject"]["uid"] == uid]


def operations(cluster, rule, operation):
    """How often the running taint-writer has added or removed the rule's taint."""
    return cluster.metrics("taint-writer").value(
        "node_readiness_taint_operations_total", rule=rule, operation=operation
    )


@contextmanager
def reporting(cluster, names, every=0.5):
    """A healthy reporter on each named node. Take a name out of the set, and its reporter dies."""
    stop = threading.Event()

    def report():
        while not stop.wait(every):
            for name in list(names):
                try:
                    cluster.set_condition(name, DRIVER_READY, True)
                except ApiError:
                    break  # the API server is away

    thread = threading.Thread(target=report)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
