"""Times `readygate impact` on snapshots of a large cluster: python loadtest/snapshots.py [--nodes N] [--pods N]"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

TIME = "2027-01-01T00:00:00Z"
RULE = {
    "apiVersion": "readiness.node.x-k8s.io/v1alpha1",
    "kind": "NodeReadinessRule",
    "metadata": {"name": "gpu"},
    "spec": {
        "nodeSelector": {"matchLabels": {"pool": "gpu"}},
        "conditions": [{"type": "DriverReady", "requiredStatus": "True"}],
        "taint": {"key": "readiness.k8s.io/gpu", "effect": "NoExecute"},
    },
}


def conditions(statuses: dict[str, bool]) -> list[dict[str, str]]:
    fixed = {"lastHeartbeatTime": TIME, "lastTransitionTime": TIME, "reason": "AsExpected", "message": "all is well"}
    return [{"type": kind, "status": str(status), **fixed} for kind, status in statuses.items()]


def node(number: int) -> dict[str, Any]:
    """With 20 labels, 5 conditions and 20 images. Every tenth one fails the rule."""
    labels = {"pool": "gpu", "topology.kubernetes.io/zone": f"zone-{number % 3}"}
    labels |= {f"example.com/label-{each}": f"value-{number % (each + 1)}" for each in range(18)}
    room = {"cpu": "64", "memory": "512Gi", "pods": "110", "nvidia.com/gpu": "8"}
    statuses = {"Ready": True, "MemoryPressure": False, "DiskPressure": False, "PIDPressure": False}
    images = [
        {"names": [f"example.com/image-{each}@sha256:{each:064x}", f"example.com/image-{each}:1"], "sizeBytes": 10**8}
        for each in range(20)
    ]
    reported = conditions(statuses | {"DriverReady": number % 10 != 0})
    status = {"capacity": room, "allocatable": dict(room), "conditions": reported, "images": images}
    metadata = {"name": f"node-{number}", "uid": f"n{number}", "creationTimestamp": TIME, "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {}, "status": status}


def pod(number: int, nodes: int) -> dict[str, Any]:
    """One of 200 workloads."""
    app = f"app-{number // 7 % 200}"
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
    metadata = {"name": f"{app}-{number}", "namespace": "apps", "uid": f"p{number}", "labels": {"app": app}}
    requests = {"cpu": f"{500 + number // 7 % 200}m", "memory": "1Gi"}
    container = {"name": "main", "image": "example.com/image-1:1", "resources": {"requests": requests}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"creationTimestamp": TIME, "ownerReferences": [owner]},
        "spec": {"nodeName": f"node-{number % nodes}", "containers": [container]},
        "status": {"phase": "Running", "conditions": conditions({"PodScheduled": True, "Ready": True})},
    }


def write_snapshots(folder: Path, nodes: int, pods: int) -> None:
    """An item at a time: a child's peak memory starts at its parent's."""
    with (folder / "snapshot.yaml").open("w") as as_yaml, (folder / "snapshot.json").open("w") as as_json:
        as_yaml.write("apiVersion: v1\nkind: List\nitems:\n")
        as_json.write('{"apiVersion": "v1", "kind": "List", "items": [\n')
        for number in range(nodes + pods):
            item = node(number) if number < nodes else pod(number - nodes, nodes)
            yaml.dump([item], as_yaml, yaml.CSafeDumper)
            as_json.write(",\n" * bool(number) + json.dumps(item, indent=4))
        as_json.write("]}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=10_000)
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "rule.json").write_text(json.dumps(RULE))
        write_snapshots(folder, size.nodes, size.pods)
        for snapshot in sorted(folder.glob("snapshot.*")):
            command = [sys.executable, "-m", "readygate_cli", "impact", "-f", str(folder / "rule.json"), "-o", "json"]
            started = time.monotonic()
            with subprocess.Popen([*command, "--snapshot", snapshot], stdout=subprocess.PIPE) as process:
                report = json.loads(process.stdout.read() if process.stdout else b"")
                usage = os.wait4(process.pid, 0)[2]
            print(
                f"{snapshot.name}: {snapshot.stat().st_size / 2**20:.0f} MiB, {time.monotonic() - started:.1f} s,"
                f" {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB at most;"
                f" {len(report['rules'][0]['held'])} nodes held, {len(report['evictions'])} pods evicted"
            )


if __name__ == "__main__":
    main()
