"""Placements that the releaser does not act on, for causes that the planner cannot see. They give their room back."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from readygate.api.tenant import TenantSpec
from readygate.backoff import backoff
from readygate.decisions.groups import Ask, Cause
from readygate.events.facts import PodFact
from readygate_group_planner.ledger import Account

PATIENCE = 60.0
FIRST_BACKOFF, LONGEST_BACKOFF = 15.0, 300.0


@dataclass
class Stalls:
    """One group's, since a member last went. They are not stored: a successor merely tries again sooner."""

    count: int = 0
    retry_at: float = 0.0
    members: dict[str, float] = field(default_factory=dict)  # by UID: when its placement last stalled

    def note(self, pending: Iterable[PodFact], present: Iterable[str], now: float) -> None:
        self.count += 1
        self.retry_at = now + backoff(self.count, FIRST_BACKOFF, LONGEST_BACKOFF)
        self.members = {uid: self.members[uid] for uid in present if uid in self.members}
        self.members.update((pod.uid, now) for pod in pending)

    def hold_back(self, ask: Ask, now: float) -> bool:
        return now < self.retry_at and any(pod.uid in self.members for pod in ask.members)

    def patience(self, size: int, limits: TenantSpec) -> float:
        """How long `size` members that go at once may take, if the tenant is not in debt."""
        # Under a stream of single pods only a committed placement makes the releaser drain those in flight.
        draining = limits.in_flight_timeout if self.count and limits.max_in_flight else 0.0
        return PATIENCE + min(size, limits.burst) / limits.releases_per_second + draining


def stall_cause(account: Account | None) -> Cause:
    causes = "a patch that the API server refuses (see gate-releaser's log), or gate-releaser being down"
    if account:
        causes = (
            f"maxInFlight or quota kept for older pods (see status.limitedBy of Tenant {account.name}), or {causes}"
        )
    return Cause(
        "Queued",
        f"it was placed but not released in time, so it gives up its room and will try again. Likely causes: {causes}",
    )
