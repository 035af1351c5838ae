"""Gated pods that must be looked at again, a few at a time, so that one Signal for very many delays no other tenant."""

from collections.abc import Iterator
from itertools import islice

from readygate_gate_releaser.tenant_queue import TenantQueue

PODS_PER_TURN = 500


class Backlog:
    def __init__(self) -> None:
        self._pods: dict[TenantQueue, dict[str, None]] = {}
        self._first_round: dict[TenantQueue, int] = {}  # how many of the pods that began the backlog are left

    def __bool__(self) -> bool:
        return bool(self._pods)

    def __iter__(self) -> Iterator[TenantQueue]:
        return iter(self._pods)

    def add(self, queue: TenantQueue, key: str) -> None:
        self._pods.setdefault(queue, {})[key] = None

    def has(self, queue: TenantQueue, key: str) -> bool:
        return key in self._pods.get(queue, ())

    def is_sorting(self, queue: TenantQueue) -> bool:
        """Its queue is not in order yet. Only for one round, or verdicts that keep changing would stop it for good."""
        return queue in self._pods and self._first_round.get(queue, 1) > 0

    def take(self) -> list[str]:
        """From the shortest backlogs first."""
        taken: list[str] = []
        for queue, keys in sorted(self._pods.items(), key=lambda item: len(item[1])):
            batch = list(islice(keys, PODS_PER_TURN - len(taken)))
            self._first_round[queue] = self._first_round.get(queue, len(keys)) - len(batch)
            for key in batch:
                del keys[key]
            if not keys:
                del self._pods[queue], self._first_round[queue]
            taken += batch
        return taken
