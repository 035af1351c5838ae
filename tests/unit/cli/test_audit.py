"""Which records `audit` prints, of a stream that is made up here."""

from dataclasses import replace

import pytest

from readygate.api.values import format_time
from readygate_cli.commands import audit
from tests.harness.dashboard import decided
from tests.harness.in_process import run_in_process


def of_no_tenant(record):
    return replace(record, change=record.change.but(tenant=""))


STREAM = [
    of_no_tenant(decided("Signal/team/data", "SignalSet", 1.0)),
    of_no_tenant(decided("Signal/other/theirs", "SignalSet", 2.0)),
    decided("Node/gpu-1", "TaintAdded", 3.0),
    of_no_tenant(decided("PodGroup/team/gang", "Placed", 4.0)),
    decided("PodGroup/team/unreleased", "Expired", 5.0),
    decided("PodGroup/team/unrelated", "Placed", 6.0),
    decided("Pod/team/train-0", "Released", 7.0, owners=("job/train",), group="gang"),
    decided("Pod/other/lone", "Released", 8.0),
    of_no_tenant(decided("Signal/team/later", "SignalSet", 9.0)),
]


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ("", "data theirs gpu-1 gang unreleased unrelated train-0 lone later"),
        ("--tenant team", "data gang unreleased unrelated train-0 later"),
        ("--tenant team --last 5", "gang unreleased unrelated train-0 later"),
        (f"--tenant team --until {format_time(4)}", "data gang"),
        (f"--tenant team --since {format_time(8)}", "later"),
        ("--tenant absent", ""),
        ("job/train -n team", "gang unreleased train-0"),
        ("job/train -n team --tenant team", "gang unreleased train-0"),
        ("job/train -n team --tenant other", ""),
        ("podgroup/gang", "gang"),
        ("node/gpu-1 -n team", "gpu-1"),
        ("-n other", "theirs lone"),
    ],
)
def test_it_finds_all_that_is_asked_for_in_one_reading(monkeypatch, arguments, names):
    readings = []

    async def read(address, last, wanted):
        readings.append(address)
        return list(filter(wanted, [STREAM[0], *STREAM]))[-last:]  # a record may be copied twice

    monkeypatch.setattr(audit, "_find_bus", lambda *_: ("nats://127.0.0.1", ""))
    monkeypatch.setattr(audit, "_read", read)
    monkeypatch.setattr(audit, "_present_groups", lambda *_: {("team", "unreleased")})
    found = run_in_process("audit", *arguments.split(), "-o", "json").json
    assert ([record["name"] for record in found], len(readings)) == (names.split(), 1)
