from collections import Counter

import pytest

from readygate.scheduling.packing import NodesNeeded, Shortfall, conflict, pack
from readygate.scheduling.selectors import NodeTerm, Requirement
from tests.unit.scheduling.builders import (
    GPU,
    HOST,
    away,
    claim,
    cluster_of,
    expression,
    gang,
    near,
    node,
    on_nodes,
    pod,
    spread,
    term,
)

RACK = ["rack"]
TYPE = "node.kubernetes.io/instance-type"
TAINT = [{"key": "repair", "effect": "NoSchedule"}]


def rack(name, size, **options):
    return [node(f"{name}{i}", rack=name, **options) for i in range(size)]


def spread_over(*keys, **options):
    return {"topologySpreadConstraints": [spread(key, "m", **options) for key in keys]}


WHOLE_NODES = gang(3, cpu=4)
LAUNCHER = pod("launcher", cpu=1, labels={"app": "launcher"})
CASES = {  # what is there, the members, the minimum; then the rack chosen and how many are placed
    "exactly enough": (rack("a", 3), WHOLE_NODES, 3, "a", 3),
    "never two racks": (rack("a", 2) + rack("b", 2), WHOLE_NODES, 3, None, 0),
    "the tightest": (rack("a", 5) + rack("b", 3) + rack("c", 4), WHOLE_NODES, 3, "b", 3),
    "all members before tightness": (rack("a", 2) + rack("b", 9), WHOLE_NODES, 2, "b", 3),
    "as many as fit": (rack("a", 1) + rack("b", 2), WHOLE_NODES, 1, "b", 2),
    "no minimum still means one": (rack("a", 1, cpu=1), WHOLE_NODES, 0, None, 0),
    "too few members": (rack("a", 9), WHOLE_NODES, 4, None, 0),
    "a tainted rack": (rack("a", 3, taints=TAINT) + rack("b", 9), WHOLE_NODES, 3, "b", 3),
    "the wrong model": (rack("a", 3, gpu="x") + rack("b", 9, gpu="y"), gang(3, nodeSelector={"gpu": "y"}), 3, "b", 3),
    "nodes without the label": ([node("n", cpu=99)], WHOLE_NODES, 3, None, 0),
    "a stranger's pod": ([*rack("a", 3), pod(cpu="1m", on="a0")], WHOLE_NODES, 3, None, 0),
    "its own reservation": ([*rack("a", 3), pod("m0", cpu=4, on="a0")], WHOLE_NODES, 3, "a", 3),
    "the pod limit": (rack("a", 1, pods=2), gang(3), 1, "a", 2),
    "host ports": (rack("a", 2), gang(3, ports=[{"hostPort": 80}]), 1, "a", 2),
    "one per node": (rack("a", 200), gang(201, affinity=away(term(HOST, "m"))), 1, "a", 200),
    "all on one node": (
        [*rack("a", 200), node("z", 5, rack="a")],
        gang(9, cpu=1, affinity=near(term(HOST, "m"))),
        1,
        "a",
        5,
    ),
    "spread counts the rack alone": (
        rack("a", 2) + rack("b", 3, cpu=0),
        gang(6, cpu=1, **spread_over(HOST)),
        1,
        "a",
        6,
    ),
    "unless it ignores selectors": (
        rack("a", 2) + rack("b", 3, cpu=0),
        gang(6, cpu=1, **spread_over(HOST, nodeAffinityPolicy="Ignore")),
        1,
        "a",
        2,
    ),
    "a launcher takes a worker's node": (rack("a", 200), [LAUNCHER, *gang(200, cpu=4)], 201, None, 0),
    "a launcher fits beside": ([*rack("a", 200), node("z", 5, rack="a")], [LAUNCHER, *gang(201, cpu=4)], 202, "a", 202),
    "workers follow the launcher": (
        [*rack("a", 20), node("z", 9, rack="a")],
        [*gang(8, cpu=1, affinity=near(term(HOST, "launcher"))), LAUNCHER],
        9,
        "a",
        9,
    ),
    "no greedy order finds it": (rack("a", 2, cpu=7), gang(2, "big", cpu=3) + gang(4, cpu=2), 6, "a", 6),
    "two models": (
        [*rack("a", 2, gpu="x"), node("y", rack="a", gpu="y")],
        gang(1, "any", cpu=4) + gang(2, cpu=4, nodeSelector={"gpu": "x"}),
        3,
        "a",
        3,
    ),
}


@pytest.mark.parametrize(("things", "members", "minimum", "domain", "count"), CASES.values(), ids=CASES)
def test_choice_of_domain(things, members, minimum, domain, count):
    cluster = cluster_of(*things)
    packing = pack(cluster, members, minimum, RACK)
    assert (packing.domain, len(packing.nodes), packing.gave_up) == (domain and (domain,), count, False)
    assert all(cluster.nodes[name].labels["rack"] == domain for name in packing.nodes.values())


def test_without_topology_every_node_is_in_the_one_domain():
    packing = pack(cluster_of(*rack("a", 1), *rack("b", 1), node("bare")), WHOLE_NODES, 3)
    assert (packing.placed, packing.domain, set(packing.nodes.values())) == (True, (), {"a0", "b0", "bare"})


def test_the_fullest_nodes_are_used_first():
    packing = pack(cluster_of(node("empty", 8), node("half", 4), node("tight", 1)), gang(3, cpu=1), 3)
    assert Counter(packing.nodes.values()) == {"tight": 1, "half": 2}


@pytest.mark.parametrize("excluded", [{"a0"}, lambda node: node.name == "a0"])
def test_excluded_nodes_take_no_member(excluded):
    packing = pack(cluster_of(*rack("a", 3)), WHOLE_NODES, 3, RACK, excluded=excluded)
    assert not packing.placed
    assert "1 node: the node is held, not ready or set aside" in packing.candidates[0].message


def test_only_the_domains_given_are_looked_at():
    cluster = cluster_of(*rack("a", 3), *rack("b", 9))
    assert pack(cluster, WHOLE_NODES, 3, RACK, domains=[("b",)]).domain == ("b",)
    lost = pack(cluster, WHOLE_NODES, 3, RACK, domains=[("gone",)])
    assert (lost.placed, lost.candidates, lost.shortfall.domain, lost.shortfall.members) == (False, (), None, 3)


def test_earlier_members_are_preferred_across_shapes():
    small, large = gang(3, "small", cpu=1), gang(3, "large", cpu="1100m")
    members = [small[0], large[0], large[1], *small[1:], large[2]]
    packing = pack(cluster_of(node("n", cpu="3500m")), members, 1)
    assert packing.nodes.keys() == {"small0", "large0", "large1"}
    assert [each.fits for each in packing.candidates] == [3]


def test_a_selector_on_the_index_tells_members_apart():
    first = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"index": "0"}}}
    cluster = cluster_of(node("n", 3), node("other", 1), pod(on="n", affinity=away(first)))
    assert pack(cluster, gang(4, cpu=1), 4).nodes == {"m0": "other", "m1": "n", "m2": "n", "m3": "n"}


def test_each_member_goes_to_its_local_volume():
    cluster = cluster_of(*rack("a", 50))
    for i in range(50):
        cluster.set_claim("default", f"data{i}", (NodeTerm((Requirement(HOST, "In", (f"a{49 - i}",)),)),))
    members = [pod(f"m{i}", cpu=4, volumes=[claim(f"data{i}")]) for i in range(50)]
    assert pack(cluster, members, 50, RACK).nodes == {f"m{i}": f"a{49 - i}" for i in range(50)}
    cluster.set_pod(pod(cpu=1, on="a7"))
    assert pack(cluster, members, 50, RACK).shortfall == Shortfall(("a",), 1, {"cpu": 4000}, ())


def test_giving_up_is_not_passed_off_as_proof():
    nodes, members, *_ = CASES["no greedy order finds it"]
    packing = pack(cluster_of(*nodes), members, 6, RACK, effort=0)
    assert (packing.placed, packing.gave_up) == (False, True)


def test_candidates_and_shortfall():
    big = {"gpus": 8, "labels": {TYPE: "gpu-8"}}
    cluster = cluster_of(*rack("a", 1, **big), *rack("b", 2, **big), *rack("c", 9), *rack("d", 9, taints=TAINT, **big))
    packing = pack(cluster, gang(7, cpu=1, gpus=4), 6, RACK, candidates=2)
    assert [(each.domain, each.fits, each.message) for each in packing.candidates] == [
        (("b",), 4, "2 nodes: the node is filled by the members that fit"),
        (("a",), 2, "1 node: the node is filled by the members that fit"),
    ]
    assert packing.shortfall == Shortfall(("b",), 3, {"cpu": 3000, GPU: 12}, (NodesNeeded("gpu-8", 2, "b0"),))
    assert pack(cluster, gang(7, gpus=4), 6, RACK, candidates=0).shortfall is None


def test_a_full_rack_of_the_right_nodes_is_nearer_than_one_of_the_wrong_nodes():
    cluster = cluster_of(*rack("a", 1), *rack("b", 1), *rack("c", 1, gpus=8), pod(gpus=8, on="c0"))
    assert pack(cluster, gang(2, gpus=8), 2, RACK, candidates=1).shortfall.domain == ("c",)


@pytest.mark.parametrize(
    ("members", "count"),
    [
        (gang(5, cpu=1), 2),
        (gang(5, cpu=1, affinity=away(term(HOST, "m"))), 5),
        (gang(5, cpu=1, ports=[{"hostPort": 80}]), 5),
        ([LAUNCHER, *gang(2, cpu=3)], 2),
        (gang(2, cpu=5), 0),
    ],
)
def test_nodes_needed(members, count):
    shortfall = pack(cluster_of(node("n"), pod(cpu=4, on="n")), members, len(members)).shortfall
    assert sum(each.count for each in shortfall.nodes) == count


def test_members_need_distinct_uids():
    with pytest.raises(ValueError, match="uid"):
        pack(cluster_of(), [LAUNCHER, LAUNCHER], 1)


def in_racks(name, operator, *values):
    return pod(name, affinity=on_nodes([expression("rack", operator, *values)]))


@pytest.mark.parametrize(
    ("members", "domain", "words"),
    [
        ([pod("x", nodeSelector={"rack": "a"}), in_racks("y", "In", "a", "b")], None, None),
        ([pod("x", nodeSelector={"rack": "a"}), in_racks("y", "NotIn", "a")], None, "of y allows no rack"),
        ([in_racks("x", "In", *"ab"), in_racks("y", "In", *"bc"), in_racks("z", "In", *"ac")], None, "of z allows no"),
        ([in_racks("x", "NotIn", "a"), in_racks("y", "NotIn", "b")], None, None),
        ([in_racks("x", "DoesNotExist")], None, "of x rules out every rack"),
        ([pod("x", nodeSelector={"rack": "a"})], ("b",), "rules out the group's domain rack=b"),
        (gang(2, **spread_over("rack")), None, "m0 has a hard topology spread over rack"),
        (gang(2, **spread_over("rack", whenUnsatisfiable="ScheduleAnyway")), None, None),
        (gang(2, **spread_over(HOST)), None, None),
        (gang(2, affinity=away(term("rack", "m"))), None, "m0 has an anti-affinity to m1 over rack"),
        (gang(1, affinity=away(term("rack", "m"))), None, None),
        (gang(2, affinity=away(term("rack", "another-group"))), None, None),
        (gang(2, affinity=away(term("rack", "m", namespaces=["other"]))), None, None),
    ],
)
def test_conflicts(members, domain, words):
    problem = conflict(members, RACK, domain)
    assert words in problem if words else problem is None
