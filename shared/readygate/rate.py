"""A steady rate with room for a burst."""

from dataclasses import dataclass


@dataclass(slots=True)
class TokenBucket:
    """Empty at `filled_at`. Spend by subtracting from `tokens`; it may go into debt."""

    filled_at: float
    tokens: float = 0.0

    def refill(self, now: float, per_second: float, burst: float) -> None:
        self.tokens = min(burst, self.tokens + max(now - self.filled_at, 0.0) * per_second)
        self.filled_at = now

    def borrow(self, now: float, per_second: float, burst: float, tokens: float = 1) -> float:
        """Spends tokens. Returns the seconds until the bucket is out of debt."""
        self.refill(now, per_second, burst)
        self.tokens -= tokens
        return max(-self.tokens / per_second, 0.0)


class Surge:
    """Whether something happens faster than a rate, once a burst is used up. It ends a second after that does."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second = per_second
        self._burst = burst
        self._bucket = TokenBucket(0.0)

    def note(self, now: float) -> None:
        self._bucket.refill(now, self._per_second, self._burst)
        self._bucket.tokens = max(self._bucket.tokens - 1, -self._per_second)

    def is_on(self, now: float) -> bool:
        self._bucket.refill(now, self._per_second, self._burst)
        return self._bucket.tokens < 0
