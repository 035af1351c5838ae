"""Looks for room, and remembers where there was none, so that waiting groups cost little."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from readygate.decisions.groups import Ask
from readygate.decisions.tenants import Demand, demand_of
from readygate.scheduling.cluster import demand
from readygate.scheduling.filters import may_use
from readygate.scheduling.filters.resources import how_many_fit
from readygate.scheduling.indexes import Domain, domain_of
from readygate.scheduling.packing import Packing, pack
from readygate.scheduling.selectors import Selector
from readygate.scheduling.types import AffinityTerm, Amounts, Node, PodShape
from readygate_group_planner.ledger import Account, Rank
from readygate_group_planner.room import Changes, Room

MOST_SHARED_MISSES = 4096


@dataclass(eq=False)
class Query:
    """An ask in the queue, with all that is worked out from it once."""

    key: str
    ask: Ask
    rank: Rank
    account: Account | None
    missed_at: int | None = None  # the room's version at which nothing fitted
    _head: "Query | None" = None

    def head(self, count: int) -> "Query":
        """The same for the first members only."""
        if count >= len(self.ask.members):
            return self
        if self._head is None or len(self._head.ask.members) != count:
            self._head = Query(self.key, replace(self.ask, members=self.ask.members[:count]), self.rank, self.account)
        return self._head

    def forget_miss(self) -> None:
        self.missed_at = self._head = None

    @cached_property
    def quota_demand(self) -> Demand:
        return demand_of(self.ask.members, self.account.limits) if self.account else ()

    @cached_property
    def shapes(self) -> Counter[PodShape]:
        return Counter(member.shape for member in self.ask.members)

    @cached_property
    def selectors(self) -> set[Selector]:
        """Of the pods whose place decides where members may go."""
        terms = [term.selector for shape in self.shapes for term in shape.affinity + shape.anti_affinity]
        return {*terms, *(spread.selector for shape in self.shapes for spread in shape.spread)}

    @cached_property
    def claims(self) -> set[str]:
        return {f"{member.namespace}/{claim}" for member in self.ask.members for claim in member.claims}

    @cached_property
    def signature(self) -> Hashable | None:
        """Groups with the same one fit in the same places. None if more than the members' shapes decides that."""
        if self.selectors or self.claims:
            return None
        return self.ask.keys, self.ask.domain, self.ask.need, self.ask.mends, frozenset(self.shapes.items())

    @cached_property
    def least(self) -> Amounts:
        """What any `need` of the members take together."""
        demands = [dict(demand(member.shape)) for member in self.ask.members]
        resources = {resource for each in demands for resource in each}
        sums = {name: sum(sorted(each.get(name, 0) for each in demands)[: self.ask.need]) for name in resources}
        return tuple((resource, amount) for resource, amount in sums.items() if amount)

    def is_repelled_by(self, terms: Iterable[AffinityTerm]) -> bool:
        return any(term.selector.matches(member.labels) for term in terms for member in self.ask.members)

    def is_moved_by(self, changes: Changes) -> bool:
        """Affinity and spread reach beyond a node, so these changes may open any domain, or close it."""
        if self.selectors and changes.nodes_changed:
            return True
        moved = any(selector.matches(labels) for selector in self.selectors for labels in changes.pod_labels)
        return moved or self.is_repelled_by(changes.repulsions)


@dataclass(frozen=True, slots=True)
class Earmark:
    rank: Rank
    domain: dict[str, str]
    nodes: frozenset[str]  # those of the domain that the group may use


class Search:
    def __init__(self, room: Room) -> None:
        self.earmarks: dict[str, Earmark] = {}  # by group
        self.plans = 0
        self._room = room
        self._earmarked: dict[str, dict[str, Rank]] = {}  # by node, then by group
        # By signature: the version, and who missed. Earmarks that were in its way are in the way of all behind it.
        self._misses: dict[Hashable, tuple[int, Rank | None]] = {}

    def find(self, query: Query) -> Packing | None:
        domains = self._worth_trying(query)
        if domains is None or domains:
            self.plans += 1
            packing = self.pack(query, self.excluded_for(query), domains)
            if packing.placed:
                return packing
            self._share_miss(query)
        query.missed_at = self._room.version
        return None

    def pack(self, query: Query, excluded: Callable[[Node], bool], domains: Iterable[Domain] | None = None) -> Packing:
        ask = query.ask
        domains = domains if ask.domain is None else [ask.domain]
        return pack(
            self._room.cluster, ask.members, ask.need, ask.keys, excluded=excluded, domains=domains, candidates=0
        )

    def is_ordinary(self, query: Query) -> bool:
        """Where it does not fit, no group with its signature does."""
        repulsions = (term for term, _ in self._room.cluster.anti_affinities())
        return query.signature is not None and not query.is_repelled_by(repulsions)

    def is_unfit(self, node: Node) -> bool:
        return node.name in self._room.unfit

    def excluded_for(self, query: Query) -> Callable[[Node], bool]:
        """A group that holds room and is short of members passes earmarks: its waiting would free nothing."""
        if query.ask.mends or not self._earmarked:
            return self.is_unfit
        return lambda node: self.is_unfit(node) or self.earmarked_against(query, node.name) is not None

    def earmarked_against(self, query: Query, node: str) -> str | None:
        holders = self._earmarked.get(node, {})
        return next((key for key, rank in holders.items() if rank < query.rank and key != query.key), None)

    def set_earmark(self, key: str, earmark: Earmark | None) -> None:
        old = self.earmarks.get(key)
        if old == earmark:
            return
        if old:
            del self.earmarks[key]
            for name in old.nodes:
                del self._earmarked[name][key]
                if not self._earmarked[name]:
                    del self._earmarked[name]
            self._room.note_freed(old.nodes)
        if earmark:
            self.earmarks[key] = earmark
            for name in earmark.nodes:
                self._earmarked.setdefault(name, {})[key] = earmark.rank
            self._room.version += 1

    def forget_miss(self, query: Query) -> None:
        query.forget_miss()
        self._misses.pop(query.signature, None)

    def _worth_trying(self, query: Query) -> set[Domain] | None:
        """The domains in which enough room may have appeared since the last miss. None: all of them."""
        room, ask, missed_at = self._room, query.ask, query.missed_at
        if missed_at is not None and missed_at >= room.freed_version:
            return set()
        if (shared := self._misses.get(query.signature)) and (shared[1] is None or shared[1] <= query.rank):
            missed_at = max(shared[0], missed_at or 0)
        if missed_at is None:
            return None
        domains: set[Domain] = set()
        for node in room.freed_since(missed_at):
            domain = domain_of(node, ask.keys)
            if domain is None or domain in domains or ask.domain not in (None, domain):
                continue
            if how_many_fit(query.least, room.total_free(ask.keys, domain)) and self._takes_a_member(query, node):
                domains.add(domain)
        return domains

    def _takes_a_member(self, query: Query, node: Node) -> bool:
        free = self._room.cluster.free(node.name)
        return any(how_many_fit(demand(shape), free) and not may_use(shape, node) for shape in query.shapes)

    def _share_miss(self, query: Query) -> None:
        if self.is_ordinary(query):
            if len(self._misses) >= MOST_SHARED_MISSES:
                self._misses.clear()
            self._misses[query.signature] = self._room.version, query.rank if self._earmarked else None
