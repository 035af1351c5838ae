"""How long to wait before trying again."""

import random


def backoff(failures: int, first: float = 0.25, longest: float = 5.0) -> float:
    """Seconds to wait after `failures` failures in a row. The jitter keeps many waiters from returning together."""
    return min(longest, first * 2.0 ** min(failures - 1, 30)) * random.uniform(0.8, 1.0)
