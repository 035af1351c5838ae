"""The pace at which a watch passes events on."""

import pytest

from readygate.rate import TokenBucket
from readygate.runtime.status import rest_after_counting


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


@pytest.mark.parametrize(("took", "rest"), [(0, 1), (0.004, 1), (0.02, 4), (0.05, 5), (0.5, 25)])
def test_counting_for_a_status_is_a_small_part_of_our_time(took, rest):
    assert rest_after_counting(took) == pytest.approx(rest)
