from dataclasses import replace
from random import Random

import pytest

from readygate.scheduling.fit import explain, unmodelled
from readygate.scheduling.parse import node_fields, parse_node_affinity, pod_fields
from readygate.scheduling.types import Node, Pod
from tests.unit.scheduling.builders import (
    HOST,
    away,
    claim,
    cluster_of,
    expression,
    near,
    node,
    on_nodes,
    pod,
    spread,
    term,
)
from tests.unit.scheduling.random_objects import RandomObjects

DB = {"app": "db"}
TAINT = [{"key": "repair", "effect": "NoSchedule"}]
ZONES = [node("a1", zone="a"), node("a2", zone="a"), node("b1", zone="b"), node("bare")]


def port(address="", protocol="TCP"):
    return [{"hostPort": 80, "hostIP": address, "protocol": protocol}]


def db(on, **options):
    return pod(f"db-{on}", on=on, labels=DB, **options)


def spreading(**options):
    return pod(labels=DB, topologySpreadConstraints=[spread("zone", "db", **options)])


@pytest.mark.parametrize(
    ("things", "incoming", "reason"),
    [
        ([node("n", cordoned=True)], pod(), "NodeCordoned"),
        ([node("n", cordoned=True, taints=TAINT)], pod(tolerations=[{"operator": "Exists"}]), None),
        ([node("n", taints=TAINT)], pod(), "UntoleratedTaint"),
        ([node("n", taints=[{"key": "repair", "effect": "PreferNoSchedule"}])], pod(), None),
        ([node("n")], pod(nodeSelector={"zone": ""}), "NodeSelectorMismatch"),
        ([node("n")], pod(affinity=on_nodes([])), "NodeAffinityMismatch"),
        ([node("n")], pod(affinity=on_nodes([expression("k", "NotIn", "no label")])), "NodeAffinityMismatch"),
        ([node("n")], pod(affinity=on_nodes([], [expression("zone", "NotIn", "a")])), None),
        ([node("n", cpu=4)], pod(cpu=4), None),
        ([node("n", cpu=4), db("n", cpu="1m", terminating=True)], pod(cpu=4), "InsufficientResources"),
        ([node("n", cpu=4, gpus=1), db("n", cpu=9)], pod(gpus=1), None),
        ([node("n", pods=1), db("n")], pod(), "TooManyPods"),
        ([node("n", cpu=4), pod("p", cpu=4, on="n")], pod("p", cpu=4), None),
        ([node("n"), db("n", ports=port("127.0.0.2"))], pod(ports=port()), "HostPortTaken"),
        ([node("n"), db("n", ports=port())], pod(ports=port("127.0.0.2")), "HostPortTaken"),
        ([node("n"), db("n", ports=port("127.0.0.2"))], pod(ports=port("127.0.0.3")), None),
        ([node("n"), db("n", ports=port())], pod(ports=port(protocol="UDP")), None),
    ],
)
def test_one_node(things, incoming, reason):
    refusal = explain(incoming, cluster_of(*things)).refusals.get("n")
    assert (refusal and refusal.reason) == reason


NEAR_DB, AWAY_FROM_DB = near(term("zone", "db")), away(term("zone", "db"))
CASES = {
    "affinity": ([db("a1")], pod(affinity=NEAR_DB), "a1 a2"),
    "affinity to nobody": ([], pod(affinity=NEAR_DB), ""),
    "the first of its kind": ([], pod(labels=DB, affinity=NEAR_DB), "a1 a2 b1"),
    "the second of its kind": ([db("b1", terminating=True)], pod(labels=DB, affinity=NEAR_DB), "b1"),
    "one pod must meet all terms": (
        [db("a1"), pod("web", on="a1", labels={"app": "web"})],
        pod(affinity=near(term("zone", "db"), term("zone", "web"))),
        "",
    ),
    "affinity stays in its namespace": ([db("a1", namespace="other")], pod(affinity=NEAR_DB), ""),
    "a namespace selector": (
        [db("a1"), db("b1", namespace="other")],
        pod(affinity=near(term("zone", "db", namespaceSelector={"matchLabels": {"team": "red"}}))),
        "b1",
    ),
    "anti-affinity": ([db("a1"), db("bare")], pod(affinity=AWAY_FROM_DB), "b1 bare"),
    "anti-affinity of another pod": ([pod("x", on="a1", affinity=AWAY_FROM_DB)], pod(labels=DB), "b1 bare"),
    "spread": ([db("a1")], spreading(), "b1"),
    "spread skips terminating pods": ([db("a1", terminating=True)], spreading(), "a1 a2 b1"),
    "spread skips other namespaces": ([db("a1", namespace="other")], spreading(), "a1 a2 b1"),
    "soft spread": ([db("a1")], spreading(whenUnsatisfiable="ScheduleAnyway"), "a1 a2 b1 bare"),
    "too few domains": ([db("a1"), db("b1")], spreading(minDomains=3), ""),
    "a tainted domain counts": ([node("b1", zone="b", taints=TAINT), db("a1")], spreading(), ""),
    "unless taints are honoured": (
        [node("b1", zone="b", taints=TAINT), db("a1")],
        spreading(nodeTaintsPolicy="Honor"),
        "a1 a2",
    ),
    "a volume": ([], pod(volumes=[claim("zonal"), claim("unbound")]), "b1"),
}


@pytest.mark.parametrize(("things", "incoming", "fits"), CASES.values(), ids=CASES)
def test_across_nodes(things, incoming, fits):
    cluster = cluster_of(*ZONES, *things)
    cluster.set_namespace("other", {"team": "red"})
    in_zone_b = {"nodeSelectorTerms": [{"matchExpressions": [expression("zone", "In", "b")]}]}
    cluster.set_claim("default", "zonal", parse_node_affinity(in_zone_b))
    assert explain(incoming, cluster).fits == tuple(fits.split())


def test_the_summary_counts_equal_refusals():
    cluster = cluster_of(node("a", cpu=1), node("b", cpu=2), node("c", cordoned=True), node("d", taints=TAINT))
    assert explain(pod(cpu="4250m"), cluster).summary(most=2) == (
        "2 nodes: the node does not have 4250m cpu free; 1 node: the node is cordoned; 1 node: other reasons"
    )


def test_what_is_not_modelled_is_named():
    cluster = cluster_of()
    incoming = pod(volumes=[claim("data")], resourceClaims=[{"name": "gpu"}], schedulerName="other")
    assert unmodelled(incoming, cluster) == ("DRA resource claims", "unbound volumes", "schedulerName other")
    cluster.set_claim("default", "data")
    guaranteed = [{"resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}]
    assert unmodelled(pod(volumes=[claim("data")], containers=guaranteed), cluster) == ("NUMA alignment",)


def test_a_reservation_moves_when_the_pod_binds_elsewhere():
    cluster = cluster_of(node("planned"), node("chosen"))
    cluster.set_pod(pod("member", cpu=4), "planned")
    assert explain(pod(cpu=1), cluster).fits == ("chosen",)
    cluster.set_pod(pod("member", cpu=4, on="chosen"))
    assert explain(pod(cpu=1), cluster).fits == ("planned",)


def test_pods_come_back_after_without_even_on_an_error():
    cluster = cluster_of(node("n"), db("n", cpu=4))
    with pytest.raises(RuntimeError), cluster.without(["db-n", "db-n", "unknown"]):
        assert explain(pod(cpu=4), cluster).fits == ("n",)
        raise RuntimeError
    assert cluster.free("n")["cpu"] == 0
    assert cluster.emptied().free("n")["cpu"] == 4000


def test_updates_in_any_order_give_what_a_fresh_cluster_gives():
    random = Random(1)
    make = RandomObjects(random, ["one", "two"], node_count=4)
    cluster, nodes, pods = cluster_of(), {}, {}
    for _ in range(600):
        name, uid, action = random.choice(make.node_names), f"p{random.randrange(8)}", random.random()
        incoming = Pod(**pod_fields(make.pod("p", relations=2)))
        if action < 0.25:
            changed = Node(**node_fields(random.choice(make.nodes())))
            nodes[changed.name] = changed
            cluster.set_node(changed)
        elif action < 0.35:
            nodes.pop(name, None)
            cluster.remove_node(name)
        elif action < 0.75:
            pods[uid] = replace(incoming, uid=uid, node_name=name)
            cluster.set_pod(pods[uid])
        else:
            gone = pods.pop(uid, None)
            assert cluster.remove_pod(uid) == (gone and gone.node_name)
        fresh = cluster_of(*nodes.values(), *pods.values())
        assert explain(incoming, cluster) == explain(incoming, fresh)
        for keys in ([], [HOST], ["zone", "rack"]):
            assert cluster.domains(keys) == fresh.domains(keys)
