"""What is generated, stored or typed: it must keep its meaning from release to release."""

from pathlib import Path

import pytest

from readygate.api import records
from readygate.api.values import format_duration, parse_duration
from readygate.events.topics import AUDIT
from readygate_cli.generate import generated_files
from tests.harness.sandbox import run_readygate

ROOT = Path(__file__).parents[2]
TIME = '"2027-01-01T00:00:00.000Z"'
CHANGE = (
    f'"action":"Released","time":{TIME},"actor":"gate-releaser","version":"0.1.0","reason":"r","tenant":"t",'
    '"evidence":[{"kind":"Signal","name":"ns/go","version":"7","detail":"d"}]'
)


@pytest.mark.parametrize(("path", "content"), generated_files().items(), ids=generated_files())
def test_generated_files_have_not_drifted(path, content):
    assert (ROOT / path).read_text(encoding="utf-8") == content, "run `make generate`"


@pytest.mark.parametrize(
    ("form", "stored"),
    [
        (records.DECISION, f"{{{CHANGE}}}"),
        (
            records.RELEASE,
            f'{{{CHANGE},"gates":["readygate.dev/gang"],"seat":{{"groupUid":"u","generation":1,"placement":"p",'
            '"domain":{"rack":"r7"},"node":"n"}}',
        ),
        (records.DEADLINES, f'{{"readygate.dev/data":{{"deadline":{TIME},"lastProgress":{TIME},"attempts":0}}}}'),
        (
            records.READINESS,
            '{"rule":{"uid":"u","taint":{"key":"readiness.k8s.io/k","value":"v","effect":"NoSchedule"},'
            f'"since":{TIME},"passed":true,"bootID":"b","rebootedAt":{TIME},"rebootedInto":"c",'
            f'"passingSince":{TIME},'
            f'"failingSince":{TIME},"exemptUntil":{TIME},"futureHeartbeats":{{"A":{TIME}}},'
            f'"lastChange":{{{CHANGE}}}}}}}',
        ),
    ],
    ids=["decision", "release", "deadlines", "readiness"],
)
def test_annotations_of_the_first_format_open_whole(form, stored):
    assert records.write(form, records.read(form, {"key": stored}, "key")) == stored


def test_audit_records_of_the_first_format_open_whole():
    stored = f'{{"kind":"Pod","namespace":"ns","name":"p","uid":"u","rule":"r","change":{{{CHANGE}}}}}'.encode()
    assert AUDIT.encode(AUDIT.decode(stored)) == stored


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("500ms", 0.5), ("90s", 90), ("1h30m", 5400), ("1.5h", 5400)])
def test_durations_are_gos(text, seconds):
    assert parse_duration(text) == parse_duration(format_duration(seconds)) == seconds


@pytest.mark.parametrize("text", ["", "10", "1d", "-5s", "5 s", "5s\n", 5])
def test_other_durations_are_refused(text):
    with pytest.raises(ValueError, match="is not a duration"):
        parse_duration(text)


KUBECONFIG = """
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:PORT"}}]
users: [{name: u, user: {token: t}}]
"""


@pytest.mark.parametrize(
    ("flags", "kubeconfig", "exit_code", "cause"),
    [
        (["--colour=red"], None, 2, "unrecognized arguments: --colour=red"),
        (["--concurrent-writes=0"], None, 2, "--concurrent-writes or READYGATE_CONCURRENT_WRITES"),
        ([], None, 1, "no kubeconfig at"),
        ([], "clusters: [", 1, "cannot use kubeconfig"),
        ([], KUBECONFIG, 1, "cannot reach the API server at https://127.0.0.1"),
    ],
    ids=["flag", "value", "missing", "garbled", "unreachable"],
)
def test_a_service_that_cannot_start_says_why_in_one_line(
    tmp_path, unused_tcp_port, flags, kubeconfig, exit_code, cause
):
    path = tmp_path / "kubeconfig"
    if kubeconfig:
        path.write_text(kubeconfig.replace("PORT", str(unused_tcp_port)))
    result = run_readygate("run", "taint-writer", "--kubeconfig", path, "--port=0", "--startup-wait=0s", *flags)
    assert (result.returncode, len(result.stderr.splitlines())) == (exit_code, 1), result.stderr
    assert cause in result.stderr
