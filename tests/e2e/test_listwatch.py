"""ListWatch against the real API server, through a proxy that misbehaves."""

import asyncio
import itertools
import time
from functools import partial
from pathlib import Path

import orjson
import yaml

from drills.api_proxy import Mischief
from drills.observer import until
from readygate.events.watermark import MAX_AGE
from readygate.kube import client, listwatch
from readygate.kube.pace import BUSY_PERIOD
from tests.harness.watches import REVISIONS, following, revision

LARGE = ["old", "a", "b", "c", "d"]
DEEP = '{"a":' * 2000 + "1" + "}" * 2000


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


async def failing_requests_prove_nothing_and_lose_nothing(cluster, folder):
    async with following(cluster, folder) as copy:
        with copy.proxy.doing(Mischief.FAIL):
            await copy.fails_with("InternalError")
            changed_at = time.time()
            await copy.replace("old", "new")
            hits = copy.proxy.hits[Mischief.FAIL]
            assert await until(lambda: copy.proxy.hits[Mischief.FAIL] > hits, 30)
            assert copy.watch.complete_at < changed_at
        await copy.catches_up()
        assert copy.names == {"new": False}
        assert copy.unbroken_since > changed_at


def a_silent_watch_is_found_out(names, silenced):
    """No proof may cover a change that was not passed on, and the change must arrive some other way."""

    async def scenario(cluster, folder):
        async with following(cluster, folder, names) as copy:
            with silenced(copy):
                await copy.cut_watch()
                await copy.replace("old", "new")
                changed_at = time.time()
                watch = copy.watch
                assert await until(
                    lambda: watch.complete_at >= changed_at or is_unanswered_since(watch, changed_at), 30
                )
            await copy.catches_up()
            assert all("new" in held and "old" not in held for at, held in copy.proofs if at >= changed_at)

    return scenario


def is_unanswered_since(watch, moment):
    return watch.error and watch.error.reason == "NoAnswer" and time.time() - moment > MAX_AGE


def stalled(copy):
    return copy.proxy.doing(Mischief.STALL)


def lagging(copy):
    """Watches from a version that the cache has not reached are silent and end on time, as those of a stuck cache."""
    return copy.asking(lambda params: params | {"resourceVersion": str(2**40)} if "watch" in params else params)


async def a_large_kind_goes_on_after_a_break_without_a_list(cluster, folder):
    async with following(cluster, folder, LARGE) as copy:
        for change, name in (
            (partial(cluster.create, revision("new", copy.namespace)), "new"),
            (partial(cluster.delete, REVISIONS.kind, "old", copy.namespace), "old"),
        ):
            was_there = name in copy.names
            await asyncio.to_thread(change)
            assert await until(lambda: (name in copy.names) != was_there, 30)  # noqa: B023
            with copy.proxy.doing(Mischief.CLOSE_EARLY):
                await copy.fails_with("ClosedEarly")
            asked = len(copy.asked)
            await copy.catches_up()
            await copy.catches_up()
            assert any(params.get("resourceVersionMatch") == "Exact" for params in copy.asked[asked:])
        assert copy.names["new"] is False


async def a_large_quiet_kind_is_proven_by_a_bookmark(cluster, folder):
    """With any etcd, changes in another namespace move the cache on, and its bookmarks."""
    other = await asyncio.to_thread(cluster.namespace, managed=False)
    async with following(cluster, folder, LARGE) as copy:

        def was_proven_by_bookmark():
            last_round = copy.asked_for_proof[-1]
            return any(params.get("timeoutSeconds") == "3" for params in last_round) and not any(
                "limit" in params for params in last_round
            )

        async with asyncio.timeout(60):
            for number in itertools.count():
                await asyncio.to_thread(cluster.create, revision(f"noise-{number}", other))
                await asyncio.sleep(0.05)
                if was_proven_by_bookmark():
                    break


async def a_small_kind_takes_one_request_for_a_proof(cluster, folder):
    async with following(cluster, folder) as copy:
        assert await until(lambda: len(copy.proofs) >= 4, 30)
        assert [len(requests) for requests in copy.asked_for_proof[2:4]] == [1, 1]


async def a_small_kind_that_keeps_changing_is_proven_without_a_list(cluster, folder):
    async with following(cluster, folder, ["a", "b"]) as copy, asyncio.timeout(60):
        while any("limit" in params for params in copy.asked_for_proof[-1]):
            await copy.kube.create(REVISIONS, revision("brief", copy.namespace))
            await copy.kube.delete(REVISIONS, "brief", copy.namespace)
            await asyncio.sleep(0.05)
        assert len(copy.proofs) > 1 and {"a", "b"} <= copy.proofs[-1][1]


async def an_idle_watch_rests_until_it_is_hurried(cluster, folder):
    async with following(cluster, folder, idle_period=3600) as copy:
        await copy.replace("old", "new")
        assert await until(lambda: copy.names == {"new": False}, 30)
        assert not await until(lambda: len(copy.proofs) > 1, BUSY_PERIOD + 1)
        copy.kube.pace.hurry()
        await copy.catches_up()
        await copy.catches_up()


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
    monkeypatch.setattr(listwatch, "SMALL_KIND", 3)
    monkeypatch.setattr(listwatch, "TINY_KIND", 1)
    monkeypatch.setattr(listwatch, "ASK_ABOUT_BOOKMARKS_EVERY", 0)
    scenarios = (
        a_list_of_several_pages_is_whole,
        a_410_is_mended_by_a_list,
        an_object_that_is_nested_too_deeply_stops_no_other,
        a_429_is_waited_out,
        failing_requests_prove_nothing_and_lose_nothing,
        *(a_silent_watch_is_found_out(names, how) for names in (["old"], LARGE) for how in (stalled, lagging)),
        a_large_kind_goes_on_after_a_break_without_a_list,
        a_large_quiet_kind_is_proven_by_a_bookmark,
        a_small_kind_takes_one_request_for_a_proof,
        a_small_kind_that_keeps_changing_is_proven_without_a_list,
        an_idle_watch_rests_until_it_is_hurried,
        a_renewed_token_is_picked_up_after_a_401,
    )
    async with asyncio.TaskGroup() as tasks:
        for scenario in scenarios:
            tasks.create_task(scenario(cluster, tmp_path))
