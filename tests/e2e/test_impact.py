"""`readygate impact` on a cluster, and on what kubectl prints of it."""

import yaml

from tests.harness import objects
from tests.harness.in_process import run_in_process
from tests.harness.wait import eventually


def workload(kind, name, namespace, **pod_spec):
    template = objects.pod(None, None, {"app": name}, **pod_spec)
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": {key: template[key] for key in ("metadata", "spec")},
    }
    return objects.manifest("apps/v1", kind, name, namespace, spec=spec)


def test_a_cluster_and_its_snapshot_give_the_same_answer(cluster, tmp_path):
    namespace = cluster.namespace(managed=False)
    for name, driver in (("good", True), ("bad", False)):
        cluster.add_node(name, labels={"pool": "gpu"}, gpus=4, conditions={objects.DRIVER_READY: driver})
    cluster.create(workload("DaemonSet", "driver", namespace))
    cluster.create(workload("DaemonSet", "reporter", namespace, tolerations=[{"operator": "Exists"}]))
    cluster.create(workload("Deployment", "pinned", namespace, nodeSelector={"kubernetes.io/hostname": "bad"}))
    eventually(lambda: sum(bool(objects.node_of(pod)) for pod in cluster.list("Pod", namespace)) == 5)
    rule = objects.rule("gpu", selector={"pool": "gpu"}, effect="NoExecute", dryRun=True)
    (tmp_path / "rule.yaml").write_text(yaml.safe_dump(rule))

    def impact(*flags, stdin=""):
        arguments = ("--kubeconfig", cluster.kubeconfig, "-o", "json", "impact", "-f", tmp_path / "rule.yaml", *flags)
        result = run_in_process(*arguments, stdin=stdin)
        assert result.returncode == 1
        return result.json | {"at": None}

    live = impact()
    assert [node["name"] for node in live["rules"][0]["held"]] == ["bad"]
    assert [(each["kind"], each["name"]) for each in live["stranded"]] == [("Deployment", "pinned")]
    assert [(each["name"], each["nodes"], each["heldNodes"]) for each in live["daemonSets"]] == [("driver", 2, 1)]
    assert {each["workload"] for each in live["evictions"]} == {"daemonset/driver", "deployment/pinned"}
    for form in ("yaml", "json"):
        assert impact("--snapshot", "-", stdin=cluster.kubectl("get", "nodes,pods", "-A", "-o", form).stdout) == live
    cluster.create(rule)
    assert impact() == live | {"rules": [live["rules"][0] | {"isEdit": True}]}


def test_the_services_then_do_what_impact_said(cluster):
    drivers = {"good": True, "bad-1": False, "bad-2": False, "bad-3": False}
    pool = {"pool": "gpu"}
    cluster.add_nodes([objects.node(name, pool, conditions={objects.DRIVER_READY: ok}) for name, ok in drivers.items()])
    rule = objects.rule("gpu", selector=pool, safeguards={"maxHeld": "50%"})

    def impact():
        arguments = ("impact", "--kubeconfig", cluster.kubeconfig, "-f", "-", "-o", "json")
        return run_in_process(*arguments, stdin=yaml.safe_dump(rule)).json["rules"][0]

    def tainted():
        return {objects.name_of(n) for n in cluster.list("Node") if objects.rule_taint("gpu") in objects.taints_of(n)}

    foretold = impact()
    assert (len(foretold["held"]), len(foretold["spared"])) == (2, 1)
    cluster.create(rule)
    eventually(lambda: objects.condition_of(cluster.refresh(rule), "Limited").get("status") == "True")
    eventually(lambda: len(tainted()) == 2)
    assert {node["name"]: node["changes"] for node in impact()["held"]} == dict.fromkeys(tainted(), False)
