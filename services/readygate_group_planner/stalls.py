"""Placements that the releaser does not act on, for causes that the planner cannot see. They give their room back."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from readygate.api.tenant import TenantSpec
from readygate.backoff import backoff
from readygate.decisions.groups import Ask, Cause
from readygate.events.facts import PodFact
from readygate_group_planner.ledger import Account
from readygate_group_planner.placement import OpenPlacement

PATIENCE = 60.0
PATIENCE_WHILE_OTHERS_WAIT = 15.0  # a group has one placement at a time, so a stuck extra holds up replacements
FIRST_BACKOFF, LONGEST_BACKOFF = 15.0, 300.0


@dataclass
class Stalls:
    """One group's. They are not stored: a successor merely tries again sooner."""

    count: int = 0  # since a member last went
    retry_at: float = 0.0
    members: dict[str, float] = field(default_factory=dict)  # by UID: when its placement last stalled

    def note(self, pending: Iterable[PodFact], present: Iterable[str], now: float) -> None:
        self.count += 1
        self.retry_at = now + backoff(self.count, FIRST_BACKOFF, LONGEST_BACKOFF)
        self.members = {uid: self.members[uid] for uid in present if uid in self.members}
        self.members.update((pod.uid, now) for pod in pending)

    def put_last(self, ask: Ask, now: float) -> Ask:
        """Until the next try, members that stalled are left out, if the others can go without them."""
        if not self.members:
            return ask
        fresh = tuple(pod for pod in ask.members if pod.uid not in self.members)
        if now < self.retry_at and len(fresh) >= ask.need:
            return replace(ask, members=fresh)
        return replace(ask, members=tuple(sorted(ask.members, key=lambda pod: self.members.get(pod.uid, 0.0))))

    def hold_back(self, ask: Ask, now: float) -> bool:
        return now < self.retry_at and any(pod.uid in self.members for pod in ask.members)

    def patience(self, placement: OpenPlacement, ready: Iterable[PodFact], limits: TenantSpec) -> float:
        """How long it may take until a member goes, if the tenant is not in debt."""
        size = len(placement.nodes) if placement.record.whole else 1
        refill = min(size, limits.burst) / limits.releases_per_second
        others = (pod for pod in ready if pod.uid not in placement.nodes and pod.uid not in self.members)
        if not placement.record.whole and any(others):
            return PATIENCE_WHILE_OTHERS_WAIT + refill
        # Under a stream of single pods only a committed placement makes the releaser drain those in flight.
        draining = limits.in_flight_timeout if self.count and limits.max_in_flight else 0.0
        return PATIENCE + refill + draining


def stall_cause(account: Account | None) -> Cause:
    causes = "a patch that the API server refuses (see gate-releaser's log), or gate-releaser being down"
    if account:
        causes = (
            f"maxInFlight or quota kept for older pods (see status.limitedBy of Tenant {account.name}), or {causes}"
        )
    return Cause(
        "Queued",
        f"its members were not released in time, so they give up their room and try again. Likely causes: {causes}",
    )
