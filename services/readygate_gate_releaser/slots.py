"""Shares the writes in flight among tenants, so that one whose writes are slow cannot take them all."""

import math
from collections.abc import Container
from dataclasses import dataclass, field

from readygate_gate_releaser.writes import Write

SLOW = 1.0  # seconds
REMEMBERED_FOR = 60.0


@dataclass(slots=True)
class _Record:
    sent_at: dict[Write, float] = field(default_factory=dict)  # in flight, the oldest first
    last_took: float = 0.0
    last_ended_at: float = -math.inf

    def is_slow(self, now: float) -> bool:
        if self.sent_at and now - next(iter(self.sent_at.values())) >= SLOW:
            return True
        return self._is_known(now) and self.last_took >= SLOW

    def is_quick(self, now: float) -> bool:
        return self._is_known(now) and not self.is_slow(now)

    def _is_known(self, now: float) -> bool:
        return now - self.last_ended_at < REMEMBERED_FOR


class Slots:
    """Tenants that are not known to be quick get half of the slots together. No tenant gets the last eighth."""

    def __init__(self, total: int) -> None:
        self.total = total
        self._most_for_one = total - total // 8
        self._tenant_of: dict[Write, str] = {}
        self._records: dict[str, _Record] = {}

    @property
    def in_use(self) -> int:
        return len(self._tenant_of)

    @property
    def is_busy(self) -> bool:
        return self.in_use > self.total // 2

    def has_one_for(self, tenant: str, now: float) -> bool:
        record = self._records.get(tenant) or _Record()
        if self.in_use >= self.total:
            return False
        if record.is_quick(now):
            return len(record.sent_at) < self._most_for_one
        if not record.sent_at and not record.is_slow(now):
            return True
        doubtful = sum(not self._records[name].is_quick(now) for name in self._tenant_of.values())
        return doubtful < max(self.total // 2, 1)

    def take(self, write: Write, now: float) -> None:
        self._tenant_of[write] = write.tenant
        self._records.setdefault(write.tenant, _Record()).sent_at[write] = now

    def give_back(self, write: Write, now: float, was_sent: bool) -> None:
        record = self._records[self._tenant_of.pop(write)]
        took = now - record.sent_at.pop(write)
        if was_sent or took >= SLOW:
            record.last_took, record.last_ended_at = took, now

    def keep_only(self, tenants: Container[str]) -> None:
        self._records = {name: each for name, each in self._records.items() if name in tenants or each.sent_at}
