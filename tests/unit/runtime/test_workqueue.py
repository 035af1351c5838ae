"""The work queue, on a fake clock."""

import asyncio
import random
import time
from collections import Counter
from unittest.mock import patch

import pytest
from prometheus_client import REGISTRY

from readygate.runtime.idle_workers import IdleWorkers
from readygate.runtime.workqueue import GivingWay, WorkQueue
from readygate.tasks import stop_tasks
from tests.harness.virtual_time import in_virtual_time, step_wall_clock


async def handed_out(queue, within=100.0):
    """Each key that comes in that time, with the seconds after which it came."""
    began, seen = time.monotonic(), []

    async def note(key):
        seen.append((key, round(time.monotonic() - began, 2)))

    running = asyncio.create_task(queue.run(note, workers=3))
    await asyncio.sleep(within)
    await stop_tasks(running)
    return seen


@in_virtual_time
async def test_keys_go_once_each_in_order_and_urgent_ones_first():
    queue = WorkQueue("test")
    for key in "abcab":
        queue.add(key)
    for key in "dbd":
        queue.add(key, urgent=True)
    queue.add("d")
    assert await handed_out(queue) == [("d", 0), ("b", 0), ("a", 0), ("c", 0)]


@in_virtual_time
async def test_a_key_that_is_added_while_it_is_handled_comes_again_afterwards():
    queue = WorkQueue("test")
    queue.add("a")
    assert await queue.get() == "a"
    queue.add("a", urgent=True)
    queue.add("a")
    assert await handed_out(queue) == []
    queue.add("b")
    queue.done("a")
    assert await handed_out(queue) == [("a", 0), ("b", 0)]


@in_virtual_time
async def test_the_earliest_delay_wins_whatever_the_wall_clock_does():
    queue = WorkQueue("test")
    for seconds in (5, 3, 4, float("inf")):
        queue.add_after("a", seconds)
    queue.add("a")
    queue.add_after("b", -1)
    step_wall_clock(-3600)
    assert await handed_out(queue) == [("a", 0), ("b", 0), ("a", 3)]


@pytest.mark.parametrize("delay", [2, 9, 30])
@in_virtual_time
async def test_a_delay_ends_on_time_whether_before_or_after_one_that_was_discarded(delay):
    queue = WorkQueue("test")
    queue.add_after("gone", 10)
    seen = asyncio.create_task(handed_out(queue))
    await asyncio.sleep(1)
    queue.discard("gone")
    queue.add("now")
    await asyncio.sleep(1)
    queue.add_after("later", delay)
    assert await seen == [("now", 1), ("later", 2 + delay)]


@in_virtual_time
async def test_a_backoff_doubles_up_to_its_limit_until_it_is_forgotten():
    queue = WorkQueue("test", first_backoff=1, longest_backoff=5)
    for full in (1, 2, 4, 5, 5):
        wait = queue.back_off("a")
        assert 0.8 * full <= wait <= full
        assert await handed_out(queue) == [("a", pytest.approx(wait, abs=0.01))]
    assert queue.failures("a") == 5
    queue.forget("a")
    assert queue.failures("a") == 0 and queue.back_off("a") <= 1


@in_virtual_time
async def test_nothing_cuts_a_backoff_short_and_urgency_outlasts_it():
    queue = WorkQueue("test")
    queue.add("a", urgent=True)
    await queue.get()
    queue.add("a")
    queue.add("b")
    assert queue.back_off("b", at_least=7) == queue.back_off("c", at_least=7) == queue.back_off("a", at_least=8) - 1
    queue.done("a")
    queue.add("c", urgent=True)
    queue.add_after("b", 1)
    assert await handed_out(queue, within=6.9) == []
    await asyncio.sleep(2)
    assert await handed_out(queue) == [("c", 0), ("a", 0), ("b", 0)]


@in_virtual_time
async def test_a_discarded_key_leaves_nothing_behind():
    queue = WorkQueue("test")
    queue.add("handled")
    await queue.get()
    queue.add("handled")
    queue.add("waiting")
    queue.add("urgent", urgent=True)
    queue.add_after("delayed", 1)
    queue.back_off("failed")
    for key in ("handled", "waiting", "urgent", "delayed", "failed", "unknown"):
        queue.discard(key)
    queue.done("handled")
    assert await handed_out(queue) == [] and queue.failures("failed") == 0


@pytest.mark.parametrize(
    ("busy_for", "times"), [(0, [0, 0, 0, 0, 0]), (1.5, [0, 1, 2, 2, 2]), (99, [0, 1, 2, 2.5, 2.5])]
)
@in_virtual_time
async def test_keys_that_are_not_urgent_give_way_for_a_while(busy_for, times):
    busy_until = time.monotonic() + busy_for
    queue = WorkQueue("test", gives_way=GivingWay(lambda: time.monotonic() < busy_until, pause=1, at_most=2.5))
    for key in "abcde":
        queue.add(key)
    asyncio.get_running_loop().call_later(0.5, queue.add, "urgent", True)
    assert dict(await handed_out(queue)) == dict(zip("abcde", times, strict=True), urgent=0.5)


@pytest.mark.parametrize("gives_way", [None, GivingWay(lambda: False, pause=1, at_most=30)])
@in_virtual_time
async def test_while_a_worker_is_busy_the_others_take_what_is_due(gives_way):
    queue, began, seen = WorkQueue("test", gives_way=gives_way), time.monotonic(), {}

    async def handle(key):
        seen[key] = round(time.monotonic() - began, 2)
        await asyncio.sleep(50)

    running = asyncio.create_task(queue.run(handle, workers=7))
    await asyncio.sleep(1)
    for key in "abc":
        queue.add(key)
    for key, seconds in {"d": 2, "e": 2, "f": 4}.items():
        queue.add_after(key, seconds)
    queue.back_off("g", at_least=6)
    await asyncio.sleep(10)
    await stop_tasks(running)
    assert seen == {"a": 1, "b": 1, "c": 1, "d": 3, "e": 3, "f": 5, "g": 7}


@in_virtual_time
async def test_a_key_wakes_one_worker_and_a_delay_none():
    queue = WorkQueue("test")
    with patch.object(IdleWorkers, "wait", autospec=True, side_effect=IdleWorkers.wait) as wait:
        seen = asyncio.create_task(handed_out(queue, within=20))
        await asyncio.sleep(1)
        wait.reset_mock()
        for key in "abcde":
            queue.add(key)
            queue.add_after(key, 60)
            await asyncio.sleep(1)
        assert len(await seen) == wait.call_count == 5


@pytest.mark.parametrize("is_cancelled_first", [True, False])
@in_virtual_time
async def test_a_key_goes_to_another_worker_if_the_one_that_it_wakes_is_cancelled(is_cancelled_first):
    queue = WorkQueue("test")
    other, woken = (asyncio.create_task(queue.get()) for _ in range(2))
    await asyncio.sleep(1)
    if is_cancelled_first:
        woken.cancel()
    queue.add("a")
    woken.cancel()
    assert await asyncio.wait_for(other, 1) == "a"
    asyncio.get_running_loop().call_later(1, queue.add, "b")
    assert await asyncio.wait_for(queue.get(), 2) == "b"


@in_virtual_time
async def test_the_depth_is_that_of_all_queues_of_a_name_that_have_not_ended():
    first, second = WorkQueue("counted"), WorkQueue("counted")
    for key in "abc":
        first.add(key)
        second.add(key, urgent=True)
    running = asyncio.create_task(first.run(lambda _: asyncio.sleep(10), workers=1))
    await asyncio.sleep(1)
    assert REGISTRY.get_sample_value("readygate_workqueue_depth", {"name": "counted"}) == 5
    await stop_tasks(running)
    assert REGISTRY.get_sample_value("readygate_workqueue_depth", {"name": "counted"}) == 3


@pytest.mark.parametrize("seed", range(10))
@in_virtual_time
async def test_no_key_is_handled_twice_at_once_and_no_change_is_missed(seed):
    chance, queue = random.Random(seed), WorkQueue("test", gives_way=GivingWay(lambda: chance.random() < 0.5, 0.1, 1))
    wanted, written, handling = Counter(), Counter(), set()

    async def handle(key):
        assert key not in handling and len(handling) < 3
        handling.add(key)
        version = wanted[key]
        await asyncio.sleep(chance.random())
        handling.remove(key)
        if chance.random() < 0.3:
            queue.back_off(key)
        else:
            written[key] = version

    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(queue.run(handle, workers=3))
        for _ in range(200):
            key = chance.choice("abcdef")
            wanted[key] += 1
            if chance.random() < 0.3:
                queue.add_after(key, chance.random())
            else:
                queue.add(key, urgent=chance.random() < 0.3)
            await asyncio.sleep(chance.random() / 4)
        await asyncio.sleep(300)
        running.cancel()
    assert written == wanted
