"""The condition-watcher's owners, on a fake clock. A stand-in for each watch lets one kind fail by itself."""

import asyncio
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from readygate.bus import Publisher, Table
from readygate.events import topics
from readygate.events.facts import NamespaceFact
from readygate.events.watermark import is_fresh
from readygate.kube import ApiError, Resource
from readygate.kube.listwatch import object_key
from readygate.kube.pace import Pace
from readygate_condition_watcher import owners as watcher
from tests.harness import dra, owners
from tests.harness.owners import member
from tests.harness.virtual_time import in_virtual_time
from tests.unit.scheduling.builders import input_fact


class FakeCluster:
    def __init__(self):
        self.served = {"batch/v1": ["Job"], "apps/v1": ["StatefulSet", "Deployment"]}
        self.objects, self.errors, self.requests = [], {}, 0
        self.pace = Pace()
        self.namespaces = Table(None, topics.NAMESPACES)
        self.claims = Table(None, topics.DEVICE_CLAIMS)
        self.facts = Publisher(None, topics.OWNERS, lambda: True)

    async def request(self, method, path):
        self.requests += 1
        if error := self.errors.get(path):
            raise error
        return {"groups": [{"versions": [{"groupVersion": version}]} for version in self.served]}

    async def discover(self, api_version, kind):
        if error := self.errors.get(api_version):
            raise error
        return Resource(api_version, kind, "", True) if kind in self.served[api_version] else None

    async def pages(self, resource, namespace):
        yield {"items": [raw for raw in self._of(resource) if raw["metadata"]["namespace"] == namespace]}

    def watch(self, _kube, resource, observer):
        async def run():
            told = []
            while True:
                watch.error = self.errors.get(resource.kind)
                for raw in () if watch.error else self._of(resource):
                    if raw not in told:
                        observer.seen(object_key(raw), raw, False)
                        told.append(raw)
                if not watch.error:
                    observer.proven(time.time(), 0.0)
                await asyncio.sleep(2)

        watch = SimpleNamespace(error=None, run=run)
        return watch

    def label(self, name, managed):
        self.namespaces._store(name, NamespaceFact(name=name, labels={"readygate.dev/managed": managed}))

    async def after(self, seconds):
        for _ in range(seconds):
            self.namespaces._set_times({"namespaces": time.time()})
            await asyncio.sleep(1)
        assert is_fresh(self.facts.times["owners"], time.time())
        return sorted(self.facts.items)

    def _of(self, resource):
        return [raw for raw in self.objects if raw["kind"] == resource.kind]


@asynccontextmanager
async def watched(monkeypatch):
    cluster = FakeCluster()
    cluster.label("ml", "true")
    monkeypatch.setattr(watcher, "ListWatch", cluster.watch)
    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(
            watcher.OwnerWatches(cluster, cluster.facts, cluster.namespaces, cluster.claims).run()
        )
        yield cluster
        running.cancel()


@in_virtual_time
async def test_only_unfinished_owners_of_managed_namespaces_are_kept(monkeypatch):
    async with watched(monkeypatch) as cluster:
        done = owners.job("done", "ml", member(), 1) | {
            "status": {"conditions": [{"type": "Failed", "status": "True"}]}
        }
        cluster.objects += [owners.job("a", "ml", member(), 1), owners.job("b", "web", member(), 1), done]
        assert await cluster.after(2) == ["Job/ml/a"]
        cluster.label("web", "true")
        cluster.label("ml", "false")
        assert await cluster.after(1) == ["Job/web/b"]


@pytest.mark.parametrize(("is_busy", "within"), [(True, 6), (False, 66)])
@in_virtual_time
async def test_a_kind_is_picked_up_when_its_crd_appears_in_whichever_version(monkeypatch, is_busy, within):
    async with watched(monkeypatch) as cluster:
        assert await cluster.after(60) == []
        assert cluster.requests <= 2
        if is_busy:
            cluster.pace.hurry()
        cluster.served["kubeflow.org/v1"] = ["MPIJob"]
        cluster.objects.append(owners.mpi_job("a", "ml", member(), member(), 2))
        assert await cluster.after(within) == ["MPIJob/ml/a"]
        assert cluster.facts.items["MPIJob/ml/a"].api_version == "kubeflow.org/v1"


@pytest.mark.parametrize("failing", [["Job"], ["Job", "batch/v1"], ["Job", "/apis"]], ids=" and ".join)
@pytest.mark.parametrize("status", [403, 404, 500])
@in_virtual_time
async def test_a_kind_that_cannot_be_followed_is_left_out_and_holds_up_no_other(monkeypatch, status, failing):
    async with watched(monkeypatch) as cluster:
        cluster.objects += [owners.job("a", "ml", member(), 1), owners.deployment("b", "ml", member(), 1)]
        assert await cluster.after(2) == ["Deployment/ml/b", "Job/ml/a"]
        cluster.errors |= dict.fromkeys(failing, ApiError(status, ""))
        assert await cluster.after(16) == ["Deployment/ml/b"]
        assert await cluster.after(10) == ["Deployment/ml/b"]  # by now a new try has failed too
        cluster.errors.clear()
        assert await cluster.after(8) == ["Deployment/ml/b", "Job/ml/a"]


@in_virtual_time
async def test_an_owners_template_shows_its_devices_once_the_claim_template_is_known(monkeypatch):
    async with watched(monkeypatch) as cluster:
        cluster.objects.append(job := owners.job("a", "ml", member(), 1))
        job["spec"]["template"]["spec"]["resourceClaims"] = [dra.from_template("two")]
        await cluster.after(2)
        cluster.claims._store(*input_fact(dra.template("two", "ml", dra.option(2)))[1:])
        assert cluster.facts.items["Job/ml/a"].roles[0].template.shape.device_counts == ((dra.quota_key(), 2),)
