from random import Random

import pytest
from pydantic import TypeAdapter

from readygate.scheduling.parse import node_fields, parse_shape, parse_time, pod_fields
from readygate.scheduling.taints import toleration_seconds
from readygate.scheduling.types import HostPort, Node, Pod, Taint, Toleration
from tests.unit.scheduling.builders import GPU, away, claim, term
from tests.unit.scheduling.random_objects import RandomObjects


def app(cpu, name="app"):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}}


def sidecar(cpu):
    return app(cpu, "sidecar") | {"restartPolicy": "Always"}


def limited(**limits):
    return {"resources": {"limits": limits}}


def running(cpu, name="app", **more):
    return [app(cpu, name) | more]


INFEASIBLE = [{"type": "PodResizePending", "reason": "Infeasible"}]


@pytest.mark.parametrize(
    ("spec", "status", "millicores"),
    [
        ({"containers": [app(1), app(2)]}, {}, 3000),
        ({"containers": [app(1)], "initContainers": [app(3), app(2)]}, {}, 3000),
        ({"containers": [app(4)], "initContainers": [sidecar("250m")]}, {}, 4250),
        ({"containers": [app(1)], "initContainers": [sidecar(1), app(3)]}, {}, 4000),
        ({"containers": [app(1)], "initContainers": [app(3), sidecar(1)]}, {}, 3000),
        ({"containers": [app(1)], "initContainers": [app(3)], "overhead": {"cpu": "100m"}}, {}, 3100),
        ({"containers": [limited(cpu=2)]}, {}, 2000),
        ({"containers": [{"resources": {"requests": {"cpu": 0}, "limits": {"cpu": 2}}}]}, {}, None),
        ({"containers": [app(1)], "resources": {"requests": {"cpu": 3}}, "overhead": {"cpu": 1}}, {}, 4000),
        ({"containers": [app(1)], **limited(cpu=3)}, {}, 1000),
        ({"containers": [{}], **limited(cpu=3)}, {}, 3000),
        ({"containers": [app(1)]}, {"containerStatuses": running(2)}, 2000),
        ({"containers": [app(3)]}, {"containerStatuses": running(2)}, 3000),
        ({"containers": [app(1)]}, {"containerStatuses": running(2, allocatedResources={"cpu": 3})}, 3000),
        ({"containers": [app(9)]}, {"containerStatuses": running(2), "conditions": INFEASIBLE}, 2000),
        ({"containers": [app(9)]}, {"containerStatuses": running(2), "resize": "Infeasible"}, 2000),
        ({"initContainers": [sidecar(1)]}, {"initContainerStatuses": running(2, "sidecar")}, 2000),
    ],
)
def test_requests(spec, status, millicores):
    assert dict(parse_shape({"spec": spec, "status": status}).requests).get("cpu") == millicores


def test_bytes_are_rounded_after_they_are_added():
    assert parse_shape({"spec": {"containers": [limited(memory="1500m")] * 2}}).requests == (("memory", 3),)


@pytest.mark.parametrize(
    ("containers", "expected"),
    [
        ([limited(cpu=2, memory="1Gi")], True),
        ([limited(cpu="1500m", memory="1Gi")], False),
        ([limited(cpu="1500m", memory="1Gi", **{GPU: 1})], True),
        ([limited(cpu=2, memory="1Gi"), app(1)], False),
    ],
)
def test_numa_applies_to_guaranteed_pods_with_whole_cpus_or_devices(containers, expected):
    assert parse_shape({"spec": {"containers": containers}}).numa_sensitive == expected


def test_host_ports_of_the_host_network_and_of_sidecars_count():
    def listening(port):
        return {"ports": [{"containerPort": port}]}

    spec = {"containers": [listening(1)], "initContainers": [listening(2), listening(3) | sidecar(0)]}
    assert parse_shape({"spec": spec}).host_ports == ()
    assert parse_shape({"spec": spec | {"hostNetwork": True}}).host_ports == (HostPort(1), HostPort(3))


def test_label_keys_are_merged_only_into_a_manifest_that_is_not_stored_yet():
    spec = {"affinity": away(term("zone", "db", matchLabelKeys=["a", "absent"], mismatchLabelKeys=["b"]))}
    for uid, expected in (("", "a=1,app=db,b!=2"), ("stored", "app=db")):
        shape = parse_shape({"metadata": {"uid": uid, "labels": {"a": "1", "b": "2"}}, "spec": spec})
        assert str(shape.anti_affinity[0].selector) == expected


def test_the_pods_of_a_stateful_set_share_one_shape():
    def fields(i):
        volumes = [claim(f"data-{i}"), {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]
        return pod_fields({"metadata": {"name": f"db-{i}"}, "spec": {"containers": [app(1)], "volumes": volumes}})

    assert fields(0)["shape"] is fields(1)["shape"]
    assert fields(1)["claims"] == ("data-1", "db-1-scratch")


def test_values_survive_json():
    make = RandomObjects(Random(1), ["one", "two"], node_count=20)
    nodes = [Node(**node_fields(raw)) for raw in make.nodes()]
    pods = [Pod(**pod_fields(make.pod("p", often=2, relations=3))) for _ in range(50)]
    adapter = TypeAdapter(tuple[list[Node], list[Pod]])
    assert adapter.validate_json(adapter.dump_json((nodes, pods))) == (nodes, pods)


@pytest.mark.parametrize("text", ["1970-01-01T00:01:00Z", "1970-01-01t01:01:00.000000000+01:00"])
def test_times(text):
    assert parse_time(text) == 60


@pytest.mark.parametrize("text", ["soon", "2027-01-01", "2027-01-01T00:00:00"])
def test_a_bad_time_is_named(text):
    with pytest.raises(ValueError, match=text):
        parse_time(text)


@pytest.mark.parametrize(
    ("tolerations", "seconds"),
    [
        ([], 0),
        ([Toleration("k", value="other")], 0),
        ([Toleration("k", "Exists", effect="NoSchedule")], 0),
        ([Toleration(operator="Exists")], None),
        ([Toleration("k", value="v", seconds=30), Toleration(operator="Exists")], 30),
        ([Toleration("k", "Exists", seconds=-1)], 0),
    ],
)
def test_toleration_seconds(tolerations, seconds):
    assert toleration_seconds(tolerations, Taint("k", "NoExecute", "v")) == seconds
