"""The life of `readygate sandbox`: its start, its restarts and its ends."""

import os
import signal
import stat
from pathlib import Path

import pytest

from readygate.services import SERVICES
from tests.harness import objects
from tests.harness.cluster import Cluster
from tests.harness.sandbox import SandboxProcess, run_readygate
from tests.harness.wait import eventually

OPTIONAL = {*SERVICES, "kube-scheduler", "kube-controller-manager", "simulated-kubelet"}


def only(*names):
    return "--without", ",".join(OPTIONAL - set(names))


def pids_of(sandbox):
    return [process["pid"] for replicas in sandbox.state()["processes"].values() for process in replicas]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def listening_addresses(pid):
    """In the kernel's notation, where 127.0.0.1 is 0100007F."""
    descriptors = {os.path.realpath(path).rpartition("/")[2] for path in Path(f"/proc/{pid}/fd").iterdir()}
    rows = (row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()[1:])
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in descriptors}


def test_a_sandbox_restarts_its_processes_and_leaves_none_behind(tmp_path):
    folder = tmp_path / "a folder"
    users_kubeconfig = tmp_path / "kubeconfig"
    users_kubeconfig.write_text("not: [yaml")
    environment = {"KUBECONFIG": str(users_kubeconfig), "READYGATE_CONTEXT": "production"}

    with SandboxProcess(folder, "--replicas", "2", *only("admission-webhook"), env=environment) as sandbox:
        cluster = Cluster(sandbox)
        before = sandbox.state()["processes"]
        counts = {name: len(replicas) for name, replicas in before.items()}
        assert counts == {"etcd": 1, "nats-server": 1, "kube-apiserver": 1, "admission-webhook": 2}
        assert before["nats-server"][0]["data"] == str(folder / "nats")
        assert [listening_addresses(pid) for pid in pids_of(sandbox)] == [{"0100007F"}] * 5
        assert {stat.S_IMODE((folder / name).stat().st_mode) for name in ("sandbox.json", "kubeconfig")} == {0o600}
        assert cluster.list("Node") == []
        member = cluster.create(objects.pod("member", cluster.namespace(), group="gang"))
        assert objects.gates_of(member) == {"readygate.dev/gang"}, "the webhook works from the first moment"

        second = run_readygate("sandbox", "--dir", folder)
        assert (second.returncode, second.stderr) == (1, f"readygate: another sandbox is running in {folder}\n")

        cluster.kill(*before)
        cluster.wait_ready()
        for name, replicas in sandbox.state()["processes"].items():
            assert [process["port"] for process in replicas] == [process["port"] for process in before[name]]
        assert cluster.refresh(member) == member

        cluster.add_node("forgotten")
        pids = pids_of(sandbox)
        os.kill(pids[0], signal.SIGSTOP)
        sandbox.process.kill()
        eventually(lambda: not any(map(is_alive, pids)))

    with SandboxProcess(folder, *only()) as sandbox:
        cluster = Cluster(sandbox)
        assert cluster.list("Node") == []
        assert cluster.list("MutatingWebhookConfiguration") == []
        assert cluster.names("ValidatingAdmissionPolicy").isdisjoint({"readygate-sandbox-probe"})
        pids = pids_of(sandbox)
        os.kill(pids[0], signal.SIGSTOP)
    assert sandbox.process.returncode == 0
    assert f"export KUBECONFIG='{folder}/kubeconfig'" in sandbox.output()
    assert not any(map(is_alive, pids))
    assert not (folder / "sandbox.json").exists()
    assert users_kubeconfig.read_text() == "not: [yaml"


def test_a_process_that_cannot_start_is_named_with_its_last_words(tmp_path):
    etcd = tmp_path / "etcd"
    etcd.write_text('#!/bin/sh\n[ "$1" = --version ] && echo "etcd Version: 3.5.0" && exit\necho "disk full"; exit 1\n')
    etcd.chmod(0o755)

    result = run_readygate("sandbox", "--dir", tmp_path / "box", env={"READYGATE_PROGRAM_ETCD": str(etcd)}, timeout=280)

    assert result.returncode == 1
    assert result.stderr == f"readygate: etcd-0 does not start: disk full ({tmp_path}/box/logs/etcd-0.log)\n"


def test_files_that_no_sandbox_made_are_never_overwritten(tmp_path):
    (tmp_path / "kubeconfig").write_text("mine")

    result = run_readygate("sandbox", "--dir", tmp_path, timeout=280)

    assert result.returncode == 1
    assert f"{tmp_path}/kubeconfig was not made by a sandbox" in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kubeconfig", "mine")]


@pytest.mark.parametrize(
    ("arguments", "named"), [(["--without", "taint-writer,etcd"], "'etcd'"), (["--replicas", "0"], "--replicas")]
)
def test_wrong_usage_gets_one_line(arguments, named):
    result = run_readygate("sandbox", *arguments)

    assert result.returncode == 2
    assert named in result.stderr
    assert result.stderr.count("\n") == 1
