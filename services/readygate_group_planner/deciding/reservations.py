"""Nodes that are kept for a workload which has waited long, so that smaller work behind it cannot starve it."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from readygate.api.pool import Grounds
from readygate.quota import Account, Rank
from readygate.scheduling.domain import Domain
from readygate_group_planner.knowledge.pool_room import PoolRoom
from readygate_group_planner.knowledge.room import Room
from readygate_group_planner.knowledge.terms import START_TAKES, Term
from readygate_group_planner.knowledge.workload import Query, Workload

_PLACED = "placed:"
KEPT = "kept:"  # before a group's key, for a firm reservation


class Slot(NamedTuple):
    """What a reservation in a pool has besides its nodes: a place in their timetable."""

    pool: PoolRoom
    account: Account
    amounts: Mapping[str, int]  # of the pool's resources
    term: Term
    grounds: Grounds
    place: int  # on a node that several have reserved, the lowest goes first
    not_before: float = 0.0  # when it has quota
    outlasted_before: float = 0.0  # open-ended work that began earlier may well never end
    opens_at: float = 0.0  # work that has ended by then does not delay it
    closes_at: float = math.inf  # when it will have ended
    blocked_by: tuple[str, ...] = ()  # workloads in its way that have no bound
    is_doubtful: bool = False  # something else may hold it up past `opens_at`
    distance: tuple[int, float, float] = (0, 0.0, 0.0)  # see `nearest.Distance`
    farthest: tuple[int, float, float] = (0, 0.0, 0.0)  # of its nodes

    @property
    def estimated_start(self) -> float | None:
        return None if self.blocked_by or self.is_doubtful or not self.opens_at else self.opens_at + START_TAKES


@dataclass(frozen=True, slots=True)
class Reservation:
    rank: Rank
    domain: Domain
    nodes: dict[str, str]  # by member UID: where they would go once the work that runs there has ended
    shares: dict[str, Counter[str]]  # what they would take of each node
    is_firm: bool = False  # running work is stopped on the strength of it, so all other work respects it
    slot: Slot | None = None
    displaces: frozenset[str] = field(default=frozenset(), compare=False)  # less urgent ones, which lose their nodes

    def is_ahead_of(self, other: "Reservation") -> bool:
        return bool(self.slot and other.slot and not other.is_firm and self.slot.place < other.slot.place)


class Reservations:
    def __init__(self, room: Room) -> None:
        self.held: dict[str, Reservation] = {}  # by workload
        self.changed: set[tuple[str, str]] = set()  # for the planner to empty: the workload and pool of each slot
        self.next_place = 0
        self._room = room
        self._on_node: dict[str, dict[str, Reservation]] = {}

    def set(self, key: str, reservation: Reservation | None) -> None:
        if (old := self.held.get(key)) is reservation or old == reservation:
            return
        if reservation and reservation.displaces:
            for other in sorted(reservation.displaces):
                self.set(other, None)
            reservation = replace(reservation, displaces=frozenset())
        for name in old.shares if old else ():
            del self._on_node[name][key]
            if not self._on_node[name]:
                del self._on_node[name]
        self.changed.update((key, each.slot.pool.name) for each in (old, reservation) if each and each.slot)
        if reservation is None:
            del self.held[key]
        else:
            self.held[key] = reservation
            self.next_place = max(self.next_place, reservation.slot.place + 1 if reservation.slot else 0)
            self._room.touched.update(reservation.shares)
            for name in reservation.shares:
                self._on_node.setdefault(name, {})[key] = reservation
        if not (old and reservation and _only_comes_sooner(old, reservation)):
            # Even with nothing freed, the reservations behind this one must be looked at again.
            slots = [each.slot for each in (old, reservation) if each]
            pools = [slot.pool.name for slot in slots if slot]
            self._room.note_freed(old.shares if old else (), is_local=all(slots), reserved_in=pools)

    def has_slot(self, key: str) -> bool:
        return key in self.held and self.held[key].slot is not None

    def binds_by_rank(self, key: str, query: Query) -> bool:
        """Replacements respect only firm ones: their waiting would free nothing."""
        reservation = self.held[key]
        if key.removeprefix(KEPT) == query.key:
            return False
        return reservation.is_firm or (reservation.rank < query.rank and not query.request.replaces)

    def on(self, name: str) -> Mapping[str, Reservation]:
        return self._on_node.get(name, {})

    def beside(self, key: str, reservation: Reservation) -> frozenset[str]:
        """The other workloads that have a slot on one of its nodes."""
        others = (each for name in reservation.shares for each in self.on(name).items())
        return frozenset(other for other, each in others if each.slot and not each.is_firm and other != key)

    def keep_until_bound(self, workload: Workload, domain: Domain, nodes: dict[str, str]) -> None:
        """For a group that is placed on nodes which were kept for it. A lone pod could still take them first."""
        held = self.held.get(workload.key)
        if (held and held.slot is None) or workload.request.replaces:
            shares = {name: Counter[str]() for name in nodes.values()}
            self.set(_PLACED + workload.key, Reservation(workload.rank, domain, nodes, shares))

    def keep_for_stand_ins(self, key: str, rank: Rank, domain: Domain, nodes: dict[str, str]) -> None:
        """The same, for as long as members of the group are yet to appear."""
        self.set(_PLACED + key, Reservation(rank, domain, nodes, {name: Counter[str]() for name in nodes.values()}))

    def note_bound(self, key: str) -> None:
        self.set(_PLACED + key, None)

    def ahead_of(self, query: Query) -> dict[str, Reservation]:
        """Those that the query must respect, if it is in no pool."""
        return {key: each for key, each in self.held.items() if self.binds_by_rank(key, query)}

    def closed_to(self, query: Query) -> frozenset[str]:
        """The reserved nodes that it may not use. It may use one if all of it would fit beside what is reserved."""
        closed = []
        for reservation in self.ahead_of(query).values():
            for name, share in reservation.shares.items():
                free = self._room.cluster.free(name) if name in self._room.nodes else {}
                if reservation.is_firm or any(
                    amount > free.get(resource, 0) - share[resource] for resource, amount in query.most.items()
                ):
                    closed.append(name)
        return frozenset(closed)


def _only_comes_sooner(old: Reservation, new: Reservation) -> bool:
    if not (old.slot and new.slot) or old.is_firm != new.is_firm:
        return False
    is_same_kind = math.isinf(old.slot.closes_at) == math.isinf(new.slot.closes_at)
    return is_same_kind and new.slot.opens_at <= old.slot.opens_at and new.shares == old.shares
