"""What each Tenant's ceilings leave for its groups. The releaser has the last word."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from readygate.api.tenant import TenantSpec
from readygate.decisions.groups import Cause
from readygate.decisions.tenants import Demand, Usage, demand_of, has_room_in_flight, never_fits, tenancy_of
from readygate.events.facts import NamespaceFact, PodFact, TenantFact
from readygate.timers import Timers

Rank = tuple[int, float, str]  # a place in the queue: the lowest goes first


@dataclass(frozen=True, slots=True)
class OverQuota:
    cause: Cause
    keeps_place: bool  # it is first in line, and only active pods are in its way: it goes when enough of them end


@dataclass(eq=False)
class Account:
    name: str
    limits: TenantSpec
    active: Usage = field(default_factory=Usage)
    promised: dict[str, Demand] = field(default_factory=dict)  # by group: placed, and not yet released
    places: dict[str, tuple[Rank, Demand]] = field(default_factory=dict)  # by group: see `OverQuota.keeps_place`

    def refusal(self, key: str, rank: Rank, demand: Demand, promised: bool = False) -> OverQuota | None:
        """`promised`: the group has its placement, and does not give way to other placements."""
        if broken := never_fits(demand, self.limits):
            return self._over(broken, "is too low for the group even with nothing else active", False)
        if not has_room_in_flight(0, 1, self.limits):
            return self._over(["maxInFlight"], "is 0, which lets nothing go", False)
        ahead = [amounts for place, amounts in self.places.values() if place < rank]
        if broken := self.active.exceeded_by(demand, self.limits):
            return self._over(broken, "is used up by its active pods", keeps_place=not ahead)
        kept = Usage()
        for amounts in ahead:
            kept.add(amounts)
        for other, amounts in () if promised else self.promised.items():
            if other != key:
                kept.add(amounts)
        if broken := self.active.exceeded_by(demand, self.limits, kept):
            return self._over(broken, "is kept for groups ahead of this one", False)
        return None

    def most_allowed(self, key: str, rank: Rank, members: Sequence[PodFact]) -> int:
        def is_refused(count: int) -> bool:
            return self.refusal(key, rank, demand_of(members[:count], self.limits)) is not None

        return bisect_left(range(1, len(members) + 1), True, key=is_refused)

    def _over(self, ceilings: list[str], why: str, keeps_place: bool) -> OverQuota:
        return OverQuota(Cause("QuotaExceeded", f"{ceilings[0]} of tenant {self.name} {why}"), keeps_place)


class Ledger:
    """A namespace without a Tenant has no ceilings, and so no account."""

    def __init__(self) -> None:
        self.changed: set[Account] = set()
        self._accounts: dict[str, Account] = {}  # by namespace
        self._charged: dict[str, tuple[Account, Demand]] = {}  # by pod key
        self._graces = Timers()

    def account(self, namespace: str) -> Account | None:
        return self._accounts.get(namespace)

    def reopen(self, namespaces: Mapping[str, NamespaceFact], tenants: Sequence[TenantFact]) -> bool:
        """True if the accounts had to be made anew: then everything must be charged again."""
        tenancies = {name: tenancy_of(each, tenants) for name, each in namespaces.items() if each.served}
        wanted = {name: (each.name, each.limits) for name, each in tenancies.items() if each.resource}
        if wanted == {name: (account.name, account.limits) for name, account in self._accounts.items()}:
            return False
        accounts = {tenant: Account(tenant, limits) for tenant, limits in wanted.values()}
        self._accounts = {name: accounts[tenant] for name, (tenant, _) in wanted.items()}
        self._charged.clear()
        return True

    def charge(self, key: str, pod: PodFact | None, now: float) -> None:
        account = pod and self.account(pod.namespace)
        is_active = pod and pod.is_live(now) and (pod.released_at or not pod.gates)
        old, new = self._charged.pop(key, None), None
        if pod and account and is_active:
            new = self._charged[key] = account, demand_of([pod], account.limits)
        self._graces.set(key, (pod and new and pod.deleted_at) or inf)
        if old != new:
            for entry, times in ((old, -1), (new, 1)):
                if entry:
                    entry[0].active.add(entry[1], times)
                    self.changed.add(entry[0])

    def end_graces(self, now: float) -> None:
        """A pod that stays Terminating on a lost node must not use up the quota."""
        for key in self._graces.pop_due(now):
            self.charge(key, None, now)

    def promise(self, key: str, namespace: str, members: Sequence[PodFact]) -> None:
        if account := self.account(namespace):
            old = account.promised.pop(key, ())
            if members:
                account.promised[key] = demand_of(members, account.limits)
            if old and old != account.promised.get(key):
                self.changed.add(account)

    def keep_place(self, key: str, namespace: str, place: tuple[Rank, Demand] | None) -> None:
        if (account := self.account(namespace)) and account.places.get(key) != place:
            account.places.pop(key, None)
            if place:
                account.places[key] = place
            self.changed.add(account)
