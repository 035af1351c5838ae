"""ListWatch against the real API server, through a proxy that misbehaves."""

import asyncio
import random
import time
from contextlib import asynccontextmanager
from pathlib import Path

import orjson
import yaml

from drills.api_proxy import Mischief, api_proxy
from drills.observer import until
from readygate.kube import ListWatch, Resource, client, connect
from tests.harness import objects

# A kind that no controller looks after, and that holds any JSON.
REVISIONS = Resource("apps/v1", "ControllerRevision", "controllerrevisions", namespaced=True)
DEEP = '{"a":' * 2000 + "1" + "}" * 2000


class Copy:
    """A ListWatch of a namespace of its own, and what it has passed on."""

    def __init__(self, cluster, namespace, kube, proxy):
        self.watch = ListWatch(kube, REVISIONS, self, namespace)
        self.proxy = proxy
        self.names = {}  # and whether it last came from a list
        self.unbroken_since = 0.0
        self.kube, self.namespace = kube, namespace
        self._cluster = cluster

    def seen(self, key, raw, listed):
        self.names[objects.name_of(raw)] = listed

    def gone(self, key):
        del self.names[key.partition("/")[2]]

    def proven(self, complete_at, unbroken_since):
        self.unbroken_since = unbroken_since

    async def replace(self, old, new):
        await asyncio.to_thread(self._cluster.delete, REVISIONS.kind, old, self.namespace)
        await asyncio.to_thread(self._cluster.create, revision(new, self.namespace))

    async def catches_up(self):
        since = time.time()
        assert await until(lambda: self.watch.complete_at >= since, 30), self.watch.error

    async def fails_with(self, reason):
        assert await until(lambda: self.watch.error and self.watch.error.reason == reason, 30), self.watch.error


def revision(name, namespace, data=None):
    return objects.manifest(REVISIONS.api_version, REVISIONS.kind, name, namespace, data=data or {"a": 1}, revision=1)


@asynccontextmanager
async def following(cluster, folder, names=("old",), token_file=None):
    namespace = await asyncio.to_thread(cluster.namespace, managed=False)
    await asyncio.to_thread(cluster.create_all, [revision(name, namespace) for name in names])
    async with api_proxy(Path(cluster.kubeconfig), random.Random(0)) as proxy:
        kubeconfig = proxy.write_kubeconfig(Path(cluster.kubeconfig), folder / namespace)
        if token_file:
            config = yaml.safe_load(kubeconfig.read_text())
            config["users"][0]["user"] = {"tokenFile": str(token_file)}
            kubeconfig.write_text(yaml.safe_dump(config))
        async with connect(str(kubeconfig), patience=0) as kube:
            copy = Copy(cluster, namespace, kube, proxy)
            running = asyncio.create_task(copy.watch.run())
            try:
                assert await until(lambda: copy.watch.complete_at or token_file, 30)
                yield copy
            finally:
                running.cancel()
                await asyncio.wait([running])


async def a_list_of_several_pages_is_whole(cluster, folder):
    names = {f"item-{number}" for number in range(2 * client.PAGE_SIZE + 1)}
    async with following(cluster, folder, names) as copy:
        assert copy.names == dict.fromkeys(names, True)


async def a_410_is_mended_by_a_list(cluster, folder):
    async with following(cluster, folder) as copy:
        with copy.proxy.doing(Mischief.GONE):
            assert await until(lambda: copy.proxy.hits[Mischief.GONE], 30)
            await copy.replace("old", "new")
            assert await until(lambda: copy.names == {"new": True}, 30), copy.names


async def an_object_that_is_nested_too_deeply_stops_no_other(cluster, folder):
    async with following(cluster, folder) as copy:
        await copy.kube.create(REVISIONS, revision("deep", copy.namespace, orjson.Fragment(DEEP)))
        await copy.replace("old", "new")
        await copy.catches_up()
        assert copy.names == {"deep": False, "new": False}
        assert len(await copy.kube.list(REVISIONS, copy.namespace)) == 2


async def a_429_is_waited_out(cluster, folder):
    async with following(cluster, folder) as copy:
        with copy.proxy.doing(Mischief.THROTTLE):
            assert await until(lambda: copy.proxy.hits[Mischief.THROTTLE] >= 1, 30)
            started = time.monotonic()
            assert await until(lambda: copy.proxy.hits[Mischief.THROTTLE] >= 3, 30)
            assert copy.watch.error.retry_after == 1
            assert time.monotonic() - started > 1  # its own backoff would have made both tries in 0.75 s
        await copy.catches_up()


def proves_nothing_and_loses_nothing(mischief, reason):
    async def scenario(cluster, folder):
        async with following(cluster, folder) as copy:
            with copy.proxy.doing(mischief):
                await copy.fails_with(reason)
                changed_at = time.time()
                await copy.replace("old", "new")
                hits = copy.proxy.hits[mischief]
                assert await until(lambda: copy.proxy.hits[mischief] > hits or mischief is Mischief.STALL, 30)
                assert copy.watch.complete_at < changed_at and copy.names == {"old": True}
            await copy.catches_up()
            assert copy.names == {"new": False}  # it went on from where it was, without a list
            assert copy.unbroken_since > changed_at

    return scenario


async def a_renewed_token_is_picked_up_after_a_401(cluster, folder):
    token_file = folder / "token"
    token_file.write_text("lapsed")
    async with following(cluster, folder, token_file=token_file) as copy:
        await copy.fails_with("Unauthorized")
        token_file.write_text(yaml.safe_load(Path(cluster.kubeconfig).read_text())["users"][0]["user"]["token"])
        await copy.catches_up()
        assert copy.names == {"old": True}


async def test_a_list_watch_survives_what_a_network_and_a_server_do_to_it(cluster, tmp_path, monkeypatch):
    """Side by side, since they mostly wait."""
    monkeypatch.setattr(client, "PAGE_SIZE", 5)
    scenarios = (
        a_list_of_several_pages_is_whole,
        a_410_is_mended_by_a_list,
        an_object_that_is_nested_too_deeply_stops_no_other,
        a_429_is_waited_out,
        proves_nothing_and_loses_nothing(Mischief.FAIL, "InternalError"),
        proves_nothing_and_loses_nothing(Mischief.CLOSE_EARLY, "ClosedEarly"),
        proves_nothing_and_loses_nothing(Mischief.STALL, "NoAnswer"),
        a_renewed_token_is_picked_up_after_a_401,
    )
    async with asyncio.TaskGroup() as tasks:
        for scenario in scenarios:
            tasks.create_task(scenario(cluster, tmp_path))
