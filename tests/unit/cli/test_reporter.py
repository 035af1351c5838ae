import asyncio
import copy
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from readygate.api.values import format_time
from readygate_cli.reporter.checks import CommandCheck, FileCheck, HttpCheck, Outcome, TcpCheck
from readygate_cli.reporter.decisions import Thresholds, reported_node, reported_spec
from tests.harness import objects
from tests.harness.in_process import run_in_process
from tests.harness.wait import eventually

GOOD, BAD = Outcome("healthy", "OK", "fine"), Outcome("unhealthy", "Broken", "not fine")
NOW = 1_800_000_000


@pytest.mark.parametrize(
    ("successes", "failures", "results", "believed"),
    [(1, 1, "+-+", "+-+"), (1, 3, "+--+---+", "++++++-+"), (2, 1, "++-+-++", "?+----+"), (2, 2, "+-+--", "????-")],
)
def test_an_outcome_is_believed_after_its_threshold(successes, failures, results, believed):
    thresholds = Thresholds(successes, failures)
    settled = [thresholds.settle(GOOD if result == "+" else BAD) for result in results]
    assert "".join({GOOD: "+", BAD: "-", None: "?"}[each] for each in settled) == believed


def report(node, outcome, after):
    return reported_node(node, "Driver", outcome, "me", 300, NOW + after)


def test_a_condition_is_written_on_a_change_or_a_due_heartbeat_only():
    node = report(objects.node("a"), GOOD, 0)
    assert report(node, GOOD, 299) is None
    assert report(node, GOOD, -3600), "a heartbeat from the future is replaced"
    times = [
        [each["status"]["conditions"][1][field] for field in ("lastHeartbeatTime", "lastTransitionTime")]
        for each in (report(node, GOOD, 300), report(node, BAD, 1))
    ]
    assert times == [[format_time(NOW + 300), format_time(NOW)], [format_time(NOW + 1)] * 2]


def test_a_reboot_is_reported_anew_at_once():
    node = objects.node("a")
    node["status"]["nodeInfo"] = {"bootID": "first"}
    node = report(node, GOOD, 0)
    node["status"]["nodeInfo"] = {"bootID": "second"}
    assert report(node, GOOD, 1)["status"]["conditions"][1]["message"] == "fine (reported by me, boot second)"


def test_all_else_on_the_node_stays_as_it_was():
    node = objects.node("a", conditions={"Driver": False, "Other": True})
    node["status"]["laterField"] = node["status"]["conditions"][1]["laterField"] = 1
    expected, written = copy.deepcopy(node), report(node, GOOD, 0)
    assert node == expected
    assert written["status"]["conditions"].pop(1).items() >= {"status": "True", "laterField": 1}.items()
    del expected["status"]["conditions"][1]
    assert written == expected


def test_a_signal_is_renewed_before_it_expires():
    spec = reported_spec({}, GOOD, "me", 300, 900, NOW)
    assert reported_spec(spec, GOOD, "me", 300, 900, NOW + 299) is None
    assert reported_spec(spec, GOOD, "me", 300, 900, NOW + 300)["expiresAt"] == format_time(NOW + 1200, "milliseconds")
    assert reported_spec(spec, BAD, "me", 300, 900, NOW + 1)["ready"] is False


@asynccontextmanager
async def answering(response):
    """A loopback server that gives these bytes to every request, and then says no more."""
    requests = []

    async def answer(reader, writer):
        requests.append(await reader.readline())
        writer.write(response)
        await reader.read()
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", requests


@pytest.mark.parametrize(
    ("response", "result", "words"),
    [
        (b"HTTP/1.1 204 secret\r\n\r\n", "healthy", "answered 204"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 999999999\r\n\r\nsecret", "healthy", "answered 200"),
        (b"HTTP/1.1 503 No\r\nContent-Length: 6\r\n\r\nsecret", "unhealthy", "answered 503"),
        (b"HTTP/1.1 302 Found\r\nLocation: /secret\r\nContent-Length: 0\r\n\r\n", "unhealthy", "answered 302"),
        (b"secret\r\n\r\n", "error", "failed"),
        (b"", "error", "gave no answer in 0.2s"),
    ],
)
async def test_an_http_check_copies_nothing_and_follows_nothing(response, result, words):
    async with answering(response) as (address, requests):
        outcome = await HttpCheck(f"http://me:secret@{address}/healthz?token=secret").run(10 if response else 0.2)
    assert (outcome.result, words in outcome.message, "secret" in outcome.message) == (result, True, False)
    assert len(requests) <= 1


async def test_tcp_and_file_checks(tmp_path):
    async with answering(b"") as (address, _):
        assert (await TcpCheck(address).run(10)).healthy
    assert (await TcpCheck(address).run(10)).message == f"TCP {address} failed: Connection refused"
    assert [(await FileCheck(path).run(10)).healthy for path in (tmp_path, tmp_path / "no")] == [True, False]


@pytest.mark.parametrize(
    ("words", "result"),
    [(["true"], "healthy"), (["false"], "unhealthy"), (["no-such"], "error"), (["test", "-d", "$HOME"], "unhealthy")],
)
async def test_a_command_runs_without_a_shell(words, result):
    assert (await CommandCheck(words).run(10)).result == result


async def test_a_slow_command_is_ended_with_its_children(tmp_path):
    script = f"sleep 60 & echo $! > {tmp_path}/pid; wait"
    check = asyncio.create_task(CommandCheck(["sh", "-c", script]).run(60))
    pid = await asyncio.to_thread(eventually, lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    check.cancel()  # as a timeout does

    def is_dead():
        try:
            return Path(f"/proc/{int(pid)}/stat").read_text().split()[2] == "Z"
        except OSError:
            return True

    await asyncio.to_thread(eventually, is_dead)
    assert (await CommandCheck(["sleep", "60"]).run(0.1)).message == "command sleep gave no answer in 0.1s"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--file f", "either --condition"),
        ("--condition A --file f", "NODE_NAME"),
        ("--node n --condition Ready --file f", "the kubelet's"),
        ("--signal s", "exactly one check"),
        ("--signal s --file f -- true", "exactly one check"),
        ("--signal s --http localhost:80", "must be a URL"),
        ("--signal s --tcp localhost", "HOST:PORT"),
        ("--signal s --file f --interval 30", "CHECK_INTERVAL"),
        ("--signal s --file f --ttl 10s", "expire between checks"),
    ],
)
def test_wrong_settings_are_named(flags, words):
    result = run_in_process("report", "--kubeconfig", "none", *flags.split())
    assert (result.returncode, words in result.stderr) == (2, True), result.stderr
