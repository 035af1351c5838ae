"""The pace at which a watch passes events on."""

import pytest

from readygate.rate import TokenBucket


@pytest.mark.parametrize(
    ("gap", "waits"),
    [(1.0, [0, 0, 0, 0, 0]), (0.0, [0, 0, 0.25, 0.25, 0.25]), (0.125, [0, 0, 0, 0.125, 0.125])],
)
def test_only_turns_in_quick_succession_wait_and_never_for_more_than_one_period(gap, waits):
    bucket, now, found = TokenBucket(0.0), 10.0, []
    for _ in waits:
        found.append(bucket.borrow(now, per_second=4, burst=2))
        now += found[-1] + gap
    assert found == waits
