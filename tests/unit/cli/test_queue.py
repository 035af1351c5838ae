"""`queue --watch`, on looks at a simulated fleet."""

import asyncio
import re
from dataclasses import replace
from unittest.mock import AsyncMock

import pytest
import yaml

from readygate.explain.world import ServiceHealth
from readygate.kube import ApiError
from readygate_cli.commands import queue
from readygate_cli.status import watch
from readygate_cli.why.reader import Reader
from tests.harness.in_process import run_in_process
from tests.unit.explain.asking import AskedFleet


@pytest.fixture
def watched(monkeypatch):
    """Runs it until Ctrl-C, which comes after the last look."""
    fleet = AskedFleet(pool=False)
    fleet.tenant("team", maxActive=0)
    fleet.pod("first")
    one = fleet.world()
    fleet.pod("second")
    two = fleet.world()
    stale = [replace(two, health={"group-planner": ServiceHealth("Stalled", f"is {n}s behind")}) for n in (9, 11)]
    looks = [one, one, ApiError(503, "the API server is away"), two, *stale, KeyboardInterrupt()]

    async def answer(_reader, ask):
        if isinstance(found := looks.pop(0), BaseException):
            raise found
        return ask(found, fleet.now)

    monkeypatch.setattr(Reader, "answer", answer)
    monkeypatch.setattr(watch, "REST_FACTOR", 0)
    monkeypatch.setattr(queue, "with_cluster", lambda _config, _context, work: asyncio.run(work(AsyncMock())))
    return lambda *flags: run_in_process("queue", "--watch", "--every", "1ms", *flags)


def test_it_prints_each_change_once_and_outlasts_the_api_server(watched):
    result = watched()
    shown = re.findall(r"\d workloads? waiting|\d+s behind", result.stdout)
    assert shown == ["1 workload waiting", "2 workloads waiting", "2 workloads waiting", "9s behind"]
    assert (result.returncode, "out of date: the API server is away" in result.stderr) == (130, True)


def test_each_change_is_a_document_of_its_own(watched):
    documents = yaml.safe_load_all(watched("-o", "yaml", "--tenant", "team").stdout)
    assert [(len(each["workloads"]), bool(each["stale"])) for each in documents] == [(1, False), (2, False), (2, True)]


def test_a_misspelt_name_is_not_watched_as_an_empty_queue(watched):
    result = watched("--tenant", "taem")
    assert (result.returncode, result.stdout, result.stderr) == (1, "", "readygate: there is no tenant taem\n")
