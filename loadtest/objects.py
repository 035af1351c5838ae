"""The objects that the benchmarks are made of."""

import time
from collections.abc import Mapping

from readygate.api.names import GROUP_LABEL
from readygate.api.values import format_time
from readygate.kube.client import Json
from readygate_cli.demo.fleet import DRIVER_READY, DRIVER_TAINT, GPU, GPUS_PER_NODE, RACK_LABEL
from readygate_cli.sandbox.simulation import NOT_READY_TAINT

HOST = "kubernetes.io/hostname"
NAME = "bench"
NODES_PER_RACK = 25
MODELS = ("a100", "h100")
# The floor has a condition, a taint and a gate of its own, which no rule or policy names.
FLOOR_READY = "example.com/FloorReady"
FLOOR_TAINT = "example.com/floor"
FLOOR_GATE = "example.com/floor"

_IMAGES = [
    {"names": [f"example.com/image-{each}@sha256:{each:064x}", f"example.com/image-{each}:1"], "sizeBytes": 10**8}
    for each in range(20)
]
_NO_PRESSURE = {"MemoryPressure": False, "DiskPressure": False, "PIDPressure": False}

RULE = {
    "metadata": {"name": NAME},
    "spec": {
        "nodeSelector": {"matchLabels": {"pool": NAME}},
        "conditions": [{"type": DRIVER_READY, "requiredStatus": "True"}],
        "enforcementMode": "continuous",
        "taint": {"key": DRIVER_TAINT, "effect": "NoSchedule"},
    },
}


def conditions(statuses: Mapping[str, bool]) -> list[Json]:
    now = format_time(time.time())
    fixed = {"lastHeartbeatTime": now, "lastTransitionTime": now, "reason": "Checked", "message": "as last checked"}
    return [{"type": kind, "status": str(status), **fixed} for kind, status in statuses.items()]


def node_name(number: int) -> str:
    return f"node-{number}"


def rack_name(number: int) -> str:
    return f"rack-{number}"


def node(number: int, driver_works: bool = True) -> Json:
    """With 8 GPUs, 6 conditions and 20 images."""
    name, rack = node_name(number), rack_name(number // NODES_PER_RACK)
    labels = {HOST: name, "pool": NAME, RACK_LABEL: rack, "model": MODELS[number % len(MODELS)]}
    room = {"cpu": "96", "memory": "1Ti", "pods": "110", GPU: str(GPUS_PER_NODE)}
    reported = conditions({"Ready": True, **_NO_PRESSURE, DRIVER_READY: driver_works, FLOOR_READY: True})
    status = {"capacity": room, "allocatable": dict(room), "conditions": reported, "images": _IMAGES}
    return {"metadata": {"name": name, "labels": labels}, "spec": {}, "status": status}


def tainted(*keys: str) -> Json:
    """A patch that leaves a node with these taints, after the one that every new node gets."""
    return {"spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in (NOT_READY_TAINT, *keys)]}}


def pod(name: str, labels: Mapping[str, str], gpus: int = 0, gate: str = "", **spec: object) -> Json:
    resources = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {GPU: str(gpus)} if gpus else {}}
    return {
        "metadata": {"name": name, "labels": dict(labels)},
        "spec": {
            "containers": [{"name": "main", "image": "example.com/image-1:1", "resources": resources}],
            "schedulingGates": [{"name": gate}] if gate else [],
            **spec,
        },
    }


def member(group: str, index: int, labels: Mapping[str, str], gpus: int, gate: str = "") -> Json:
    return pod(f"{group}-{index}", {GROUP_LABEL: group, **labels}, gpus, gate)


def without_gates(*gates: str) -> Json:
    """A patch for a pod's spec."""
    return {"schedulingGates": [{"name": gate, "$patch": "delete"} for gate in gates]}


def freed_into_rack(number: int) -> Json:
    """The floor's patch for a member's spec."""
    return {**without_gates(FLOOR_GATE), "nodeSelector": {RACK_LABEL: rack_name(number)}}


def group(name: str, min_count: int) -> Json:
    constraints = {"topology": [{"key": RACK_LABEL}]}
    spec = {"schedulingPolicy": {"gang": {"minCount": min_count}}, "schedulingConstraints": constraints}
    return {"metadata": {"name": name}, "spec": spec}


def policy(name: str, requirement: Json) -> Json:
    """For the pods with the label `policy: NAME`."""
    spec = {"podSelector": {"matchLabels": {"policy": name}}, "requirements": [requirement]}
    return {"metadata": {"name": name}, "spec": spec}


def signal(name: str) -> Json:
    return {"metadata": {"name": name}, "spec": {"ready": True}}


def tenant(namespace: str, per_second: float = 1e6, burst: int = 1_000_000) -> Json:
    """By default its rate never binds."""
    selector = {"matchLabels": {"team": namespace}}
    spec = {"namespaceSelector": selector, "releasesPerSecond": per_second, "burst": burst}
    return {"metadata": {"name": namespace}, "spec": spec}
