"""The model against the real kube-scheduler: random pods, one at a time, on random clusters.

They must agree on whether each pod fits. The node that the scheduler picks must be one that the model allows, and when
it picks none, each filter must have refused as many nodes in both. READYGATE_TEST_SEED picks other cases.
"""

import os
import re
from collections import Counter
from random import Random

import pytest

from readygate.scheduling.cluster import Cluster
from readygate.scheduling.fit import explain
from readygate.scheduling.parse import node_fields, parse_node_affinity, parse_shape, pod_fields
from readygate.scheduling.types import Node, Pod
from tests.harness import objects
from tests.harness.wait import eventually
from tests.unit.scheduling.builders import claim
from tests.unit.scheduling.random_objects import TEAMS, VOLUMES, RandomObjects

SEED = int(os.environ.get("READYGATE_TEST_SEED", "1"))
CLUSTERS, PODS_EACH = 20, 30
TOLERATE_ALL = [{"operator": "Exists"}]

# The scheduler's words for each reason. It lists a node once for every resource that is short, so those are left out.
WORDS = {
    "NodeCordoned": "were unschedulable",
    "UntoleratedTaint": "had untolerated taint",
    "NodeAffinityMismatch": "didn't match Pod's node affinity/selector",
    "HostPortTaken": "didn't have free ports",
    "VolumeNodeAffinity": "(?:had volume node affinity conflict|didn't match PersistentVolume's node affinity)",
    "TopologySpread": "didn't match pod topology spread constraints",
    "PodAffinity": "didn't match pod affinity rules",
    "PodAntiAffinity": "didn't match pod anti-affinity rules",
    "ExistingPodAntiAffinity": "didn't satisfy existing pods anti-affinity rules",
}


@pytest.fixture
def runtime_class(cluster):
    """The only way for a pod to get `spec.overhead`."""
    overhead = {"podFixed": {"cpu": "250m", "memory": "512Mi"}}
    cluster.create(objects.manifest("node.k8s.io/v1", "RuntimeClass", "heavy", handler="heavy", overhead=overhead))
    yield "heavy"
    cluster.delete("RuntimeClass", "heavy")


def test_the_model_agrees_with_kube_scheduler(cluster, runtime_class):
    namespaces = [cluster.namespace(managed=False, labels={"team": team}) for team in TEAMS]
    bare = Cluster()
    for namespace, team in zip(namespaces, TEAMS, strict=True):
        bare.set_namespace(namespace, {"team": team})
        add_volumes(cluster, bare, namespace)

    outcomes, reasons = Counter(), Counter()
    for number in range(CLUSTERS):
        random = Random(f"{SEED}/{number}")
        make, model = RandomObjects(random, namespaces, node_count=random.randint(3, 7)), bare.emptied()
        add_nodes(cluster, model, make, number)
        add_residents(cluster, model, make)
        for index in range(PODS_EACH):
            manifest = make.pod(f"pod-{number}-{index}")
            if random.random() < 0.1:
                manifest["spec"]["runtimeClassName"] = runtime_class
            if random.random() < 0.1:  # API servers before 1.34 drop the field
                manifest["spec"]["resources"] = {"requests": {"cpu": "5"}}
            fits, refusals = compare(cluster, model, manifest, keep=random.random() < 0.25)
            outcomes[fits] += 1
            reasons.update(set() if fits else {refusal.reason for refusal in refusals.values()})
        for namespace in namespaces:
            cluster.delete("Pod", None, namespace, grace=0)
        cluster.in_parallel(lambda name: cluster.delete("Node", name), make.node_names)

    print(f"seed {SEED}: {outcomes[True]} fit, {outcomes[False]} did not; refused by {dict(reasons)}")
    assert min(outcomes[True], outcomes[False]) >= CLUSTERS * PODS_EACH / 4
    assert reasons.keys() == {*WORDS, "NodeSelectorMismatch", "InsufficientResources", "TooManyPods"}


def compare(api, model, manifest, keep):
    stored = api.create(manifest)
    pod = Pod(**pod_fields(stored))
    expected = explain(pod, model)
    decided = scheduled_or_refused(api, stored)
    chosen, message = objects.node_of(decided), objects.condition_of(decided, "PodScheduled").get("message")
    story = f"{stored['spec']}\nlabels {pod.labels}\nthe model: {expected}\nthe scheduler: {chosen or message}"

    assert chosen in (expected.fits or [None]), story
    # Where terms name nodes, the scheduler passes over the others before any filter.
    if not chosen and not any(term.fields for term in pod.shape.node_affinity):
        assert refusals_in(message) == refusals_by_model(expected), story
    if not {"runtimeClassName", "resources"} & manifest["spec"].keys():
        unstored = parse_shape(manifest)
        for part in ("requests", "host_ports", "affinity", "anti_affinity", "spread"):
            assert getattr(unstored, part) == getattr(pod.shape, part), "a manifest is read as it will be stored"

    if chosen and keep:
        model.set_pod(pod, chosen)
    else:
        api.delete("Pod", pod.name, pod.namespace, grace=0)
    return bool(chosen), expected.refusals


def scheduled_or_refused(api, pod):
    def decided():
        now = api.refresh(pod)
        refused = objects.condition_of(now, "PodScheduled").get("reason") == "Unschedulable"
        return (objects.node_of(now) or refused) and now

    return eventually(decided, every=0.005)


def refusals_in(message):
    filters = message.partition(" preemption:")[0]
    return {reason: sum(map(int, re.findall(rf"(\d+) node\(s\) {words}", filters))) for reason, words in WORDS.items()}


def refusals_by_model(explanation):
    counts = Counter(each.reason.replace("NodeSelector", "NodeAffinity") for each in explanation.refusals.values())
    return {reason: counts[reason] for reason in WORDS}


def add_volumes(api, model, namespace):
    size = {"storage": "1Gi"}
    for name, terms in VOLUMES.items():
        required, volume = terms and {"nodeSelectorTerms": terms}, f"{namespace}-{name}"
        common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        spec = common | {"capacity": size, "csi": {"driver": "example.com", "volumeHandle": volume}}
        spec |= {"nodeAffinity": required and {"required": required}}
        api.create(objects.manifest("v1", "PersistentVolume", volume, spec=spec))
        # A claim that the volume controller sees before its volume is marked Lost, and the scheduler refuses its pods.
        eventually(lambda volume=volume: api.get("PersistentVolume", volume)["status"]["phase"] == "Available")
        spec = common | {"volumeName": volume, "resources": {"requests": size}}
        bound = {"pv.kubernetes.io/bind-completed": "yes"}
        api.create(objects.manifest("v1", "PersistentVolumeClaim", name, namespace, annotations=bound, spec=spec))
        model.set_claim(namespace, name, parse_node_affinity(required))


def add_nodes(api, model, make, number):
    """Returns when the scheduler has seen them, and the volumes: it has bound a pod that needs the latest change."""
    api.add_nodes(make.nodes())
    marker = {"cluster": str(number)}
    api.patch("Node", "n0", {"metadata": {"labels": marker}})
    namespace = make.namespaces[-1]
    needs = {"nodeSelector": marker, "tolerations": TOLERATE_ALL, "volumes": [claim(list(VOLUMES)[-1])]}
    probe = api.create(objects.pod("probe", namespace, **needs))
    eventually(lambda: objects.node_of(api.refresh(probe)), every=0.005)
    api.delete("Pod", "probe", namespace, grace=0)
    for raw in api.list("Node"):
        model.set_node(Node(**node_fields(raw)))


def add_residents(api, model, make):
    """Pods that are bound from the start, so they may overcommit a node. Some terminate, some are being resized."""
    random = make.random
    for index in range(len(make.node_names) + 2):
        manifest = make.pod(f"resident-{index}", relations=0.7)
        manifest["spec"] |= {"nodeName": random.choice(make.node_names), "tolerations": TOLERATE_ALL}
        stored = api.create(manifest)
        where = {"name": manifest["metadata"]["name"], "namespace": manifest["metadata"]["namespace"]}
        if random.random() < 0.3:
            running = {"requests": {"cpu": random.choice(["100m", "2"])}}
            state = {"name": "c0", "image": "", "imageID": "", "ready": True, "restartCount": 0, "resources": running}
            refused = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
            status = {"containerStatuses": [state], "conditions": random.choice([[], refused])}
            stored = api.patch_status("Pod", status=status, **where)
        if random.random() < 0.25:
            stored = api.delete("Pod", grace=3600, **where)
        model.set_pod(Pod(**pod_fields(stored)))
