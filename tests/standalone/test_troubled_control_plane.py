"""The services keep running while etcd is restored from a copy, and while every request is slow."""

import asyncio
import shutil
import time
from contextlib import AsyncExitStack
from types import SimpleNamespace

import orjson
from rich.console import Console

from drills.api_proxy import ApiProxy, Mischief
from drills.observer import until
from drills.rig import running_rig
from readygate.kube import listwatch
from readygate.services import ADMISSION_WEBHOOK, CONDITION_WATCHER, GATE_RELEASER, RULE_EVALUATOR
from tests.harness import objects
from tests.harness.cluster import Cluster
from tests.harness.wait import eventually
from tests.harness.watches import REVISIONS, following, revision

DELAY = 2.2
FLOOD = 15  # more pods than the webhook reads the API server for


def gates_of_new_pods(cluster, namespace):
    pods = [objects.pod(f"pod-{number}", namespace) for number in range(FLOOD)]
    made = cluster.in_parallel(lambda pod: cluster.create(pod, dry_run=True), pods)
    return {frozenset(objects.gates_of(pod)) for pod in made}


def revision_now(cluster):
    return int(cluster.request("GET", "/api/v1/namespaces", limit=1)["metadata"]["resourceVersion"])


def write_until(cluster, target):
    while (missing := target - revision_now(cluster)) > 0:
        filler = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "f-", "namespace": "default"}}
        cluster.create_all([filler] * missing)


def a_signal_releases_a_pod(cluster, namespace, name):
    """Through the webhook's watches, and the watcher's of policies, pods and Signals."""
    pod = eventually(lambda: cluster.create(objects.pod(name, namespace)))
    assert objects.gates_of(pod) == {"readygate.dev/a"}
    cluster.create(objects.signal("go", namespace))
    eventually(lambda: not objects.gates_of(cluster.refresh(pod)), 60)


def the_planner_follows_a_group(cluster, namespace, min_count):
    group = objects.pod_group("gang", namespace, min_count)
    cluster.patch("PodGroup", "gang", {"spec": group["spec"]}, namespace)
    eventually(lambda: f"0 of {min_count} members" in objects.status_of(cluster.refresh(group)).get("message", ""), 60)


def every_lease_is_renewed(cluster):
    def oldest():
        leases = cluster.list("Lease", "readygate-system", "!readygate.dev/shard")
        return min(int(lease["metadata"]["resourceVersion"]) for lease in leases)

    since = revision_now(cluster)
    eventually(lambda: oldest() > since)


async def etcd_is_restored(rig, cluster, folder, stopped=("kube-apiserver", "etcd")):
    """The services meet a version that went back. Two watches of ours are cut off until etcd has passed theirs."""
    namespace = await asyncio.to_thread(cluster.namespace)
    await asyncio.to_thread(cluster.create, objects.policy("a", signal="go"))
    await asyncio.to_thread(cluster.create, objects.pod_group("gang", namespace, 2))
    [etcd], backup = rig.children("etcd"), folder / "backup"
    async with AsyncExitStack() as stack:
        small = await stack.enter_async_context(following(cluster, folder))
        large = await stack.enter_async_context(following(cluster, folder, ["old", "a", "b", "c", "d"]))
        with cluster.frozen("etcd"):
            shutil.copytree(etcd.launch.data, backup)
        await asyncio.to_thread(lambda: write_until(cluster, revision_now(cluster) + 300))
        await asyncio.to_thread(cluster.delete, "GatePolicy", "a")
        await asyncio.to_thread(cluster.create, objects.policy("b", signal="never"))
        await asyncio.to_thread(the_planner_follows_a_group, cluster, namespace, 3)
        await asyncio.to_thread(every_lease_is_renewed, cluster)
        for copy in (small, large):
            await copy.replace("old", "undone")
        assert await until(lambda: "undone" in small.names and "undone" in large.names, 30)
        await asyncio.to_thread(
            eventually, lambda: gates_of_new_pods(cluster, namespace) == {frozenset({"readygate.dev/b"})}
        )
        before = await asyncio.to_thread(revision_now, cluster)

        with small.proxy.doing(Mischief.PARTITION), large.proxy.doing(Mischief.PARTITION):
            async with rig.down(rig.children(*stopped)):
                shutil.rmtree(etcd.launch.data)
                shutil.copytree(backup, etcd.launch.data)
            restored_at = time.time()
            await asyncio.to_thread(cluster.wait_ready, "kube-apiserver")
            await asyncio.to_thread(
                eventually, lambda: gates_of_new_pods(cluster, namespace) == {frozenset({"readygate.dev/a"})}
            )
            await asyncio.to_thread(a_signal_releases_a_pod, cluster, namespace, "after-the-restore")
            await asyncio.to_thread(the_planner_follows_a_group, cluster, namespace, 4)
            assert "etcd went back" in cluster.logs(ADMISSION_WEBHOOK)
            # It finds out at its next renewal.
            await asyncio.to_thread(eventually, lambda: "all work starts again" in cluster.logs(GATE_RELEASER))
            await asyncio.to_thread(write_until, cluster, before + 10)
            for copy in (small, large):  # news, which must not pass for proof that the older changes still stand
                await asyncio.to_thread(cluster.create, revision("later", copy.namespace))
        for copy in (small, large):
            await copy.catches_up()
            stored = await asyncio.to_thread(cluster.names, REVISIONS.kind, copy.namespace)
            assert "old" in stored and copy.names.keys() == stored
            assert all("undone" not in names for at, names in copy.proofs if at > restored_at)


async def every_request_is_slow(cluster, monkeypatch):
    answer = ApiProxy._answer

    async def answer_late(*arguments):
        await asyncio.sleep(DELAY)
        return await answer(*arguments)

    namespace = await asyncio.to_thread(cluster.namespace)
    services = (ADMISSION_WEBHOOK, CONDITION_WATCHER, RULE_EVALUATOR, GATE_RELEASER)
    cluster.mark_logs()
    monkeypatch.setattr(ApiProxy, "_answer", answer_late)
    await asyncio.sleep(listwatch.MAX_AGE)  # no proof from before is fresh any more
    pod = await asyncio.to_thread(cluster.create, objects.pod("at-the-first-try", namespace), dry_run=True)
    assert objects.gates_of(pod) == {"readygate.dev/a"}
    await asyncio.to_thread(a_signal_releases_a_pod, cluster, namespace, "slowly")
    for service in services:
        assert cluster.metrics(service).value("readygate_slow_requests_total") > 0
        assert "the API server is slow" in "".join(path.read_text() for path in cluster.sandbox.log_files(service))


def cluster_of(rig):
    folder = rig.sandbox.workspace.folder
    return Cluster(
        SimpleNamespace(
            state=lambda: orjson.loads((folder / "sandbox.json").read_bytes()),
            log_files=lambda name="*": sorted(folder.glob(f"logs/{name}-[0-9]*.log")),
        )
    )


async def test_a_restored_etcd_is_noticed_and_a_slow_api_server_only_slows(tmp_path, monkeypatch):
    """In one sandbox, since starting one takes as long as either."""
    monkeypatch.setattr(listwatch, "SMALL_KIND", 3)
    async with running_rig(Console(quiet=True), tmp_path / "sandbox", {CONDITION_WATCHER: 1}, 1, seed=0) as rig:
        cluster = await asyncio.to_thread(cluster_of, rig)
        await etcd_is_restored(rig, cluster, tmp_path)
        await every_request_is_slow(cluster, monkeypatch)
        assert rig.unprovoked_deaths().keys() <= {"kube-scheduler-0"}  # which ends if etcd is away for 10 s
