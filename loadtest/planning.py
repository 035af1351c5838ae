"""How long it takes to plan one large group: `python -m loadtest.planning`. Needs no cluster."""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from readygate.scheduling.cluster import Cluster
from readygate.scheduling.packing import Packing, pack
from readygate.scheduling.parse import parse_shape
from readygate.scheduling.types import Node, Pod, PodShape, Taint

GPU, HOST = "nvidia.com/gpu", "kubernetes.io/hostname"
RACK, ZONE = "topology.example.com/rack", "topology.kubernetes.io/zone"
TARGET_SECONDS = 0.2
NODES_PER_RACK, ZONES, PODS_PER_NODE = 250, 4, 30


def shape(cpu: str, gpus: int = 0, **spec: Any) -> PodShape:
    requests = {"cpu": cpu, "memory": "4Gi", GPU: gpus}
    return parse_shape({"spec": {"containers": [{"resources": {"requests": requests}}], **spec}})


def partly_filled_cluster(size: int) -> Cluster:
    """Nodes with 8 GPUs, of which 0 to 6 are taken. One node in fifty is tainted."""
    random, cluster = Random(1), Cluster()
    room = {"cpu": 96_000, "memory": 2**40, GPU: 8, "pods": 110}
    small, accelerated = shape("500m"), shape("4", gpus=1)
    for number in range(size):
        name, rack = f"node-{number}", number // NODES_PER_RACK
        labels = {HOST: name, RACK: f"rack-{rack}", ZONE: f"zone-{rack % ZONES}"}
        taints = (Taint("example.com/repair", "NoSchedule"),) if random.random() < 0.02 else ()
        cluster.set_node(Node(name=name, labels=labels, taints=taints, allocatable=room))
        taken = random.randint(0, 6)
        for index in range(PODS_PER_NODE):
            uid, its_shape = f"{name}-{index}", accelerated if index < taken else small
            cluster.set_pod(
                Pod(namespace="a", name=uid, uid=uid, labels={"app": f"app-{index}"}, shape=its_shape), name
            )
    return cluster


def cases(size: int) -> dict[str, tuple[list[Pod], list[str]]]:
    def group(its_shape: PodShape) -> list[Pod]:
        return [
            Pod(namespace="b", name=f"m{i}", uid=f"m{i}", labels={"app": "train", "index": str(i)}, shape=its_shape)
            for i in range(size)
        ]

    own = {"labelSelector": {"matchLabels": {"app": "train"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST, **own}]}}
    spread = [{"topologyKey": RACK, "maxSkew": 1, **own}]
    workers = group(shape("4", gpus=1))
    return {
        "one rack": (workers, [RACK]),
        "one zone": (workers, [ZONE]),
        "no topology": (workers, []),
        "one rack, with a launcher": ([replace(workers[0], shape=shape("16")), *workers[1:]], [RACK]),
        "one zone, one member per node": (group(shape("4", gpus=1, affinity=apart)), [ZONE]),
        "one zone, spread over racks": (group(shape("4", gpus=1, topologySpreadConstraints=spread)), [ZONE]),
        "one rack, too large for any": (group(shape("4", gpus=4)), [RACK]),
    }


def measure(plan: Callable[[], Packing], runs: int) -> tuple[Packing, list[float], list[float]]:
    elapsed, cpu = [], []
    for _ in range(runs):
        started, cpu_started = time.perf_counter(), time.process_time()
        packing = plan()
        elapsed.append(time.perf_counter() - started)
        cpu.append(time.process_time() - cpu_started)
    return packing, elapsed, cpu


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=positive, default=5000)
    parser.add_argument("--members", type=positive, default=1024)
    parser.add_argument("--runs", type=positive, default=7)
    options = parser.parse_args()

    cluster = partly_filled_cluster(options.nodes)
    print(f"{options.members} members, {options.nodes} nodes, {options.nodes * PODS_PER_NODE} pods; times in ms")
    print(f"{'case':<32}{'placed':>7}{'median':>8}{'worst':>8}{'CPU median':>12}{'CPU worst':>11}")
    slowest = 0.0
    for name, (members, keys) in cases(options.members).items():
        packing, elapsed, cpu = measure(partial(pack, cluster, members, len(members), keys), options.runs)
        times = [1000 * pick(each) for each in (elapsed, cpu) for pick in (statistics.median, max)]
        print(f"{name:<32}{len(packing.nodes):>7}" + "{:>8.0f}{:>8.0f}{:>12.0f}{:>11.0f}".format(*times))
        slowest = max(slowest, statistics.median(elapsed))
    met = slowest < TARGET_SECONDS
    print(f"target, every median under {TARGET_SECONDS * 1000:.0f} ms: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
