"""`readygate report`, with the example's permissions and admission policy, and the token that its pod would have."""

import asyncio
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socket import socket

import pytest
import yaml

from readygate_cli.options import with_cluster
from readygate_cli.reporter.checks import FileCheck
from readygate_cli.reporter.decisions import Thresholds
from readygate_cli.reporter.loop import Reporter
from readygate_cli.reporter.targets import ConditionTarget
from tests.harness import objects
from tests.harness.api import Api, ApiError
from tests.harness.cluster import Metrics
from tests.harness.in_process import run_in_process
from tests.harness.sandbox import READYGATE
from tests.harness.wait import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/nodes/reporters"
DRIVER = objects.DRIVER_READY


@pytest.fixture
def as_reporter(cluster, tmp_path):
    """Applies the example in a namespace of its own. Gives the kubeconfig of a reporter's pod on the node `own`."""
    namespace = cluster.namespace(managed=False)
    for file in EXAMPLE.glob("*.yaml"):
        documents = yaml.safe_load_all(file.read_text().replace("node-reporters", namespace))
        cluster.create_all([each for each in documents if each["kind"] != "Namespace"])
    cluster.add_nodes([objects.node(name, simulated=False, conditions={"Other": True}) for name in ("own", "other")])
    pod = objects.pod("reporter", namespace, nodeName="own", serviceAccountName="gpu-driver")
    cluster.create(pod)
    bound = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "reporter"}}}
    token = cluster.request("POST", cluster.path("ServiceAccount", "gpu-driver", namespace, "token"), bound)
    config = yaml.safe_load(Path(cluster.kubeconfig).read_text())
    config["users"][0]["user"]["token"] = token["status"]["token"]
    (kubeconfig := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    eventually(lambda: "only to the node" in refusal(Api(kubeconfig), "other", lambda node: None))
    return kubeconfig


def refusal(api, name, change):
    """Why the API server refuses that change to the node's status. Empty if it does not."""
    node = api.get("Node", name, subresource="status")
    change(node)
    del node["metadata"]["resourceVersion"]  # a controller's write in between is no refusal
    try:
        api.request("PUT", api.path("Node", name, None, "status"), node, dryRun="All")
    except ApiError as error:
        return error.message
    return ""


@contextmanager
def endpoint():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status = 200
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def running_reporter(**variables):
    process = subprocess.Popen([*READYGATE, "report"], env=os.environ | {"CHECK_INTERVAL": "50ms"} | variables)
    try:
        yield
        process.terminate()
        assert process.wait(10) == 0
    finally:
        process.kill()


def test_upstreams_variables_drive_a_condition_that_is_written_only_when_it_must_be(cluster, as_reporter):
    with socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"

    def condition():
        return objects.condition_of(cluster.get("Node", "own"), DRIVER)

    def writes(result):
        metrics = Metrics([cluster.http.request("GET", f"http://{address}/metrics").data.decode()])
        return metrics.value("node_readiness_reporter_condition_writes_total", result=result)

    with (
        endpoint() as server,
        running_reporter(
            KUBECONFIG=str(as_reporter),
            NODE_NAME="own",
            CONDITION_TYPE=DRIVER,
            CHECK_ENDPOINT=f"http://127.0.0.1:{server.server_port}/healthz",
            HEARTBEAT_PERIOD="1h",
            METRICS_BIND_ADDRESS=address,
            POD_NAME="reporter-x",
        ),
    ):
        eventually(lambda: condition().get("status") == "True")
        eventually(lambda: writes("skipped") >= 5)
        assert writes("success") == 1
        cluster.set_condition("own", DRIVER, True, lastHeartbeatTime=objects.timestamp(-3700))
        eventually(lambda: condition()["lastHeartbeatTime"] > objects.timestamp(-60))
        server.status = 503
        eventually(lambda: condition()["status"] == "False")
        assert condition()["message"].endswith("/healthz answered 503 (reported by readygate report on reporter-x)")
    assert condition()["reason"] == "EndpointNotReady", "a stop changes nothing"


def test_the_policy_confines_a_reporter_to_its_own_node_and_condition(as_reporter):
    api = Api(as_reporter)
    changes = [
        ("", lambda node: node["status"]["conditions"].append(objects.condition(DRIVER, True))),
        ("only the condition", lambda node: node["status"]["conditions"].append(objects.condition("Third", True))),
        ("only the condition", lambda node: node["status"]["conditions"][0].update(status="False")),
        ("only the condition", lambda node: node["status"].pop("conditions")),
        ("nothing in the status", lambda node: node["status"]["allocatable"].update(cpu="1")),
        ("nothing in the status", lambda node: node["status"].update(images=[{"names": ["a"]}])),
        ("other metadata", lambda node: node["metadata"]["labels"].update(pool="gpu")),
        ("other metadata", lambda node: node["metadata"].pop("labels")),
        ("other metadata", lambda node: node["metadata"].update(annotations={"readygate.dev/readiness": "{}"})),
    ]
    for words, change in changes:
        message = refusal(api, "own", change)
        assert words in message if words else not message
    once = ("--kubeconfig", as_reporter, "report", "--once", "--condition", DRIVER)
    assert run_in_process(*once, "--node", "own", "--", "true").returncode == 0
    elsewhere = run_in_process(*once, "--node", "other", "--", "true")
    assert (elsewhere.returncode, "only to the node that its pod runs on" in elsewhere.stderr) == (1, True)


def test_reporters_that_write_at_once_lose_nothing(cluster):
    cluster.add_node("shared", simulated=False)
    kinds = [f"example.com/Check{number}" for number in range(6)]

    async def report_all(kube):
        reporters = (
            Reporter(FileCheck("."), ConditionTarget("shared", k, "test", 300), Thresholds(), 1, 10) for k in kinds
        )
        await asyncio.gather(*(reporter.once(kube) for reporter in reporters))

    with_cluster(cluster.kubeconfig, None, report_all)
    conditions = cluster.get("Node", "shared")["status"]["conditions"]
    assert {each["type"]: each["status"] for each in conditions} == dict.fromkeys(["Ready", *kinds], "True")


def test_impersonation_acts_as_the_node(cluster, monkeypatch):
    cluster.add_node("own", simulated=False)
    monkeypatch.setenv("IMPERSONATE_NODE", "true")
    arguments = ("report", "--kubeconfig", cluster.kubeconfig, "--once", "--node=own", "--condition=A", "--file=.")
    assert 'User "system:node:own" cannot get resource "nodes/status"' in run_in_process(*arguments).stderr
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    grant = {"roleRef": role, "subjects": [{"kind": "User", "name": "system:node:own"}]}
    cluster.create(objects.manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "own", **grant))
    eventually(lambda: run_in_process(*arguments).returncode == 0)
    assert objects.condition_of(cluster.get("Node", "own"), "A")["status"] == "True"


def test_a_file_becomes_a_signal_that_expires(cluster, tmp_path):
    namespace = cluster.namespace()

    def report():
        flags = ("--signal", "run", "--file", tmp_path / "DONE", "--ttl", "1h", "--once")
        assert run_in_process("--kubeconfig", cluster.kubeconfig, "-n", namespace, "report", *flags).returncode == 0
        return cluster.get("Signal", "run", namespace)

    assert report()["spec"]["ready"] is False
    (tmp_path / "DONE").touch()
    signal = report()
    assert signal["spec"]["ready"] is True
    assert objects.timestamp(3000) < signal["spec"]["expiresAt"] < objects.timestamp(3700)
    assert report() == signal
