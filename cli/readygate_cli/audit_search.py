"""Picks the records that `readygate audit` was asked for, in one pass over the stream."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from readygate.events.audit import AuditRecord

RECORDED = ("pod", "node", "podgroup", "signal")  # any other kind is an owner's


@dataclass(kw_only=True)
class AuditSearch:
    """Only other records tell whose a group or a Signal is, and they may come later. So those are judged at the end."""

    kind: str
    name: str
    namespace: str | None
    tenant: str | None
    earliest: float
    latest: float
    groups: set[tuple[str, str]] = field(default_factory=set)  # the owner's, with their namespaces
    _spaces: set[str] = field(default_factory=set)  # the tenant's
    _undecided: list[AuditRecord] = field(default_factory=list)

    @property
    def is_for_an_owner(self) -> bool:
        return bool(self.kind) and self.kind not in RECORDED

    def take(self, record: AuditRecord) -> bool:
        """Whether it is known to be wanted. Give it every record, however old."""
        if record.group and self._is_about_it(record):
            self.groups.add((record.namespace, record.group))
        if record.change.tenant == self.tenant:
            self._spaces.add(record.namespace)
        in_namespace = self.kind == "node" or self.namespace in (None, record.namespace)
        if not (in_namespace and self.earliest <= record.change.time <= self.latest):
            return False
        if self._is_wanted(record):
            return True
        may_be_about_it = self._is_about_it(record) or (self.is_for_an_owner and record.kind == "PodGroup")
        may_be_the_tenants = self._is_the_tenants(record) or (record.namespace and not record.change.tenant)
        if may_be_about_it and may_be_the_tenants:
            self._undecided.append(record)
        return False

    def with_the_undecided(self, taken: Iterable[AuditRecord]) -> list[AuditRecord]:
        """Once the stream is read: all that are wanted, each once, and the oldest first."""
        found = {record.id: record for record in (*taken, *filter(self._is_wanted, self._undecided))}
        return sorted(found.values(), key=lambda record: record.change.time)

    def _is_wanted(self, record: AuditRecord) -> bool:
        return self._is_about_it(record) and self._is_the_tenants(record)

    def _is_about_it(self, record: AuditRecord) -> bool:
        if not self.is_for_an_owner:
            return not self.kind or (record.kind.lower(), record.name) == (self.kind, self.name)
        is_its_group = record.kind == "PodGroup" and (record.namespace, record.name) in self.groups
        return is_its_group or f"{self.kind}/{self.name}" in record.owners

    def _is_the_tenants(self, record: AuditRecord) -> bool:
        """A Signal's record, and some older ones, name no tenant."""
        named = record.change.tenant
        return self.tenant in (None, named) or (not named and record.namespace in self._spaces)
