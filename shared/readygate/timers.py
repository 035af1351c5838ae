"""At most one pending time for each key."""

import heapq
import math
from collections.abc import Iterator


class Timers:
    def __init__(self) -> None:
        self._due: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []

    def __contains__(self, key: str) -> bool:
        return key in self._due

    def __iter__(self) -> Iterator[str]:
        return iter(self._due)

    def due_at(self, key: str) -> float:
        return self._due.get(key, math.inf)

    def set(self, key: str, when: float) -> None:
        """Replaces the key's time. Infinity clears it."""
        if math.isinf(when):
            self._due.pop(key, None)
        elif self._due.get(key) != when:
            self._due[key] = when
            heapq.heappush(self._heap, (when, key))
        if len(self._heap) > 2 * len(self._due) + 64:  # replaced times stay in the heap, so clear them out now and then
            self._heap = sorted((due, key) for key, due in self._due.items())

    def set_earlier(self, key: str, when: float) -> None:
        if when < self._due.get(key, math.inf):
            self.set(key, when)

    def clear(self, key: str) -> None:
        if key in self._due:  # most keys have no time, and this runs for every fact
            self.set(key, math.inf)

    def next_due(self) -> float:
        while self._heap and self._due.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def pop_due(self, now: float) -> list[str]:
        return list(self._pop_due(now)) if self._heap and self._heap[0][0] <= now else []

    def _pop_due(self, now: float) -> Iterator[str]:
        while self.next_due() <= now:
            key = heapq.heappop(self._heap)[1]
            del self._due[key]
            yield key
