"""Chooses the nodes that a workload reserves in a pool, and works out when it can have them.

A reservation only ever moves to nodes that are free sooner, and never in front of one that was made after it. So the
start that it has promised holds.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from readygate.scheduling.budget import Budget
from readygate.scheduling.cluster import Cluster, demand
from readygate.scheduling.domain import Domain
from readygate_group_planner.deciding.jobs import Jobs
from readygate_group_planner.deciding.nearest import Distance, nearest, total_distance
from readygate_group_planner.deciding.outlook import Outlook
from readygate_group_planner.deciding.reservations import Reservation, Reservations, Slot
from readygate_group_planner.deciding.search import MOST_SHAPES_SCREENED
from readygate_group_planner.knowledge.keys import key_of
from readygate_group_planner.knowledge.room import Room
from readygate_group_planner.knowledge.timetable import Timetable, Wait
from readygate_group_planner.knowledge.workload import Query, Workload
from readygate_group_planner.sharing.search import Binding

MOST_BLOCKERS = 8
FIRST_PATIENCE = 1800.0
_ENDLESS = 1_000_000  # farther than any number of nodes whose work may end
_PURPOSE = "slot"


@dataclass(slots=True)
class _Look:
    version: int  # of the room
    lasting_version: int
    outlasted_before: float


class _Turn(NamedTuple):
    at: float
    behind: list[str]  # the workloads ahead whose end has no bound


def patience_of(since: float, now: float) -> tuple[float, float]:
    """Before when open-ended work must have begun to be given up on, and until when that holds.

    A reservation must not wait for ever behind a service while other nodes turn over. Each round of waiting is twice
    as long as the last, so one of them outlasts any work that does end.
    """
    rounds = int(math.log2(max(now - since, 0.0) / FIRST_PATIENCE + 1))
    began = since + FIRST_PATIENCE * (2 ** (rounds - 1) - 1) if rounds else 0.0
    return began, since + FIRST_PATIENCE * (2 ** (rounds + 1) - 1) + 1


def is_stalled(slot: Slot | None) -> bool:
    """Whether it waits for open-ended work that has outlasted its patience, such as a service."""
    return slot is not None and slot.farthest[0] >= _ENDLESS


class Slots:
    def __init__(
        self, room: Room, timetable: Timetable, reservations: Reservations, outlook: Outlook, jobs: Jobs
    ) -> None:
        self._room = room
        self._timetable = timetable
        self._reservations = reservations
        self._outlook = outlook
        self._jobs = jobs
        self._looks: WeakKeyDictionary[Query, _Look] = WeakKeyDictionary()

    def reserve(
        self,
        workload: Workload,
        query: Query,
        slot: Slot,
        binding: Binding,
        now: float,
        among: Collection[str] | None = None,
    ) -> Reservation | None:
        """The nodes on which it can start soonest. `slot` has its terms, without times. Raises StillRunning."""
        room, look, at_the_back = self._room, self._looks.get(query), slot
        names = all_names = slot.pool.pool.nodes if among is None else among
        before, held = self._reservations.held.get(workload.key), None
        if before and before.slot and before.slot.pool is slot.pool and not before.is_firm:
            slot = slot._replace(place=before.slot.place)
            is_checked = look is not None and look.lasting_version == room.lasting_version
            if is_checked and _is_current(before.slot, slot, now):
                held = before
            elif is_checked or self._outlook.holds(workload, before.nodes, before.domain):
                held = self._timed(workload.key, replace(before, slot=slot), now)
        if held and held.slot and held.slot.blocked_by and look and look.outlasted_before != slot.outlasted_before:
            slot = at_the_back  # it has promised nothing, and there every node is to be had
        elif held and look and not self._jobs.has(query, _PURPOSE):
            names = self._hopeful_nodes(query, held, slot, binding, look.version, now).intersection(names)
        chosen = self._choose(workload, query, slot, binding, names, held, now) if names else None
        if held and not (chosen and _distance_of(chosen) < _distance_of(held)):
            chosen = held
        elif chosen is None and slot.place < at_the_back.place:  # all that would do is reserved by later work
            chosen = self._choose(workload, query, at_the_back, binding, all_names, None, now)
        self._looks[query] = _Look(room.version, room.lasting_version, slot.outlasted_before)
        return chosen and self._checked(query, chosen, now)

    def retime(self, touched: set[str], now: float) -> None:
        """Brings the reservations on these nodes up to date, and so those that come after them."""
        reservations = self._reservations
        timed = ((key, each, each.slot) for key, each in reservations.held.items() if each.slot and not each.is_firm)
        for key, reservation, _ in sorted(timed, key=lambda each: each[2].place):
            if reservation.nodes and not touched.isdisjoint(reservation.shares):
                current = self._timed(key, reservation, now)
                if current != reservation:
                    reservations.set(key, current)
                    touched.update(reservation.shares)

    def _hopeful_nodes(
        self, query: Query, held: Reservation, slot: Slot, binding: Binding, since: int, now: float
    ) -> set[str]:
        """Its own, and those around a node that has come nearer than the farthest of its own. None if none has."""
        room, keys = self._room, () if query.request.has_exempt else query.request.keys
        freed = [
            node
            for node in room.freed_since(since)
            if node.name in slot.pool.pool.nodes and node.name not in held.shares
        ]
        if not freed:
            return set()
        assert held.slot
        distances, farthest = (
            self._distances(query, slot, binding, [node.name for node in freed], held, now),
            held.slot.farthest,
        )
        nearer = [node for node in freed if distances.get(node.name, farthest) < farthest]
        names = {node.name for node in nearer}
        for domain in {Domain.of_node(node, keys) for node in nearer} if keys else ():
            names.update(room.cluster.domains(keys).get(domain, ()))
        return names.union(held.shares) if names else names

    def _choose(
        self,
        workload: Workload,
        query: Query,
        slot: Slot,
        binding: Binding,
        names: Collection[str],
        held: Reservation | None,
        now: float,
    ) -> Reservation | None:
        room, stays, before = self._room, self._outlook.stays(workload), self._reservations.held.get(workload.key)
        if len(query.shapes) > 1:  # some members may need nothing of the pool
            names = {*names, *(room.nodes.keys() - slot.pool.pool.nodes - slot.pool.outside)}
        distances = self._distances(query, slot, binding, names, before, now)
        to_beat = _distance_of(held) if held else None
        size = len(held.shares) if held else self._outlook.nodes_needed(query)

        def choose(cluster: Cluster, budget: Budget) -> Reservation | None:
            with cluster.assuming(stays):
                return nearest(query, distances, size, before.domain if before else None, cluster, budget, to_beat)

        chosen, version = self._jobs.answer(query, _PURPOSE, room.lasting, choose)
        if chosen and version != room.version:
            is_sound = distances.keys() >= chosen.shares.keys() and self._outlook.holds(
                workload, chosen.nodes, chosen.domain
            )
            if not is_sound:
                return self._choose(workload, query, slot, binding, names, held, now)
        return chosen and self._timed(workload.key, replace(chosen, slot=slot), now, binding)

    def _distances(
        self, query: Query, slot: Slot, binding: Binding, names: Iterable[str], own: Reservation | None, now: float
    ) -> dict[str, Distance]:
        """Without the nodes that it cannot have."""
        room, distances = self._room, {}
        kinds = [
            (shape, demand(shape), min(count, query.request.need))
            for shape, count in islice(query.shapes.items(), MOST_SHAPES_SCREENED)
        ]
        for name in names:
            self._jobs.steps += 6
            if name in room.unfit or name not in room.nodes:
                continue
            is_own = own is not None and name in own.shares
            if (turn := self._turn_on(query.key, name, slot, binding, is_own)) is None:
                continue
            for shape, each, most in kinds:
                if count := min(room.most_ever_on(name, shape, each), most):
                    wait = self._timetable.wait_for(name, {resource: amount * count for resource, amount in each}, now)
                    distances[name] = _distance(wait, turn, slot)
                    break
        return distances

    def _turn_on(self, key: str, name: str, slot: Slot, binding: Binding | None, is_own: bool) -> _Turn | None:
        """After the reservations that are ahead of it on the node. None if the node is not to be had.

        Only work that is passed over waits behind one whose end has no bound, or a stream of those would starve it.
        """
        at, behind = slot.not_before, []
        for other, reservation in self._reservations.on(name).items():
            if other == key or (binding is not None and other not in binding):
                continue
            ahead = reservation.slot
            if ahead is None or reservation.is_firm or ahead.place > slot.place:
                if not is_own:
                    return None
            elif math.isfinite(ahead.closes_at):
                at = max(at, ahead.closes_at)
            elif slot.grounds == "PassedOver":
                at = max(at, ahead.opens_at)
                behind.append(other)
            else:
                return None
        return _Turn(at, behind)

    def _timed(
        self, key: str, reservation: Reservation, now: float, binding: Binding | None = None
    ) -> Reservation | None:
        """None if one of its nodes is no longer to be had."""
        room, slot = self._room, reservation.slot
        assert slot
        distances, blockers, opens_at = [], dict[str, None](), 0.0
        for name, share in reservation.shares.items():
            turn = self._turn_on(key, name, slot, binding, is_own=True)
            if turn is None or name not in room.nodes or name in room.unfit or name in slot.pool.outside:
                return None
            wait = self._timetable.wait_for(name, share, now)
            if math.isinf(wait.until):
                return None
            distances.append(_distance(wait, turn, slot))
            opens_at = max(opens_at, turn.at, wait.until)
            blockers |= dict.fromkeys((*turn.behind, *map(key_of, wait.blockers[:MOST_BLOCKERS])))
        times = slot._replace(
            opens_at=opens_at,
            closes_at=math.inf if blockers else slot.term.ends_by(max(opens_at, now)),
            blocked_by=tuple(islice(blockers, MOST_BLOCKERS)),
            distance=total_distance(distances),
            farthest=max(distances),
        )
        return replace(reservation, slot=times)

    def _checked(self, query: Query, reservation: Reservation, now: float) -> Reservation:
        """The times come from amounts alone. Ports, affinity and the like must allow the start too."""
        room, slot = self._room, reservation.slot
        assert slot
        if slot.blocked_by or query.rests_on_amounts(room.cluster):
            return reservation
        ends = (each for name in reservation.shares for each in self._timetable.ends_on(name, now))
        members = [member for member in query.request.members if member.uid in reservation.nodes]
        with room.cluster.without([pod.uid for end, pod in ends if end <= slot.opens_at]):
            is_sure = room.takes(members, reservation.nodes, reservation.domain, room.cluster)
        return replace(reservation, slot=slot._replace(is_doubtful=not is_sure))


def _is_current(held: Slot, terms: Slot, now: float) -> bool:
    """`retime` follows the pods on its nodes. It does not see new terms, or that one of them has become overdue."""
    if (held.term, held.not_before, held.is_doubtful) != (terms.term, terms.not_before, False):
        return False
    return held.outlasted_before == terms.outlasted_before if held.blocked_by else now < held.opens_at


def _distance(wait: Wait, turn: _Turn, slot: Slot) -> Distance:
    if not wait.blockers:
        return len(turn.behind), max(wait.until, turn.at), wait.lacking
    has_outlasted = any((pod.started_at or pod.created) < slot.outlasted_before for pod in wait.blockers)
    return (_ENDLESS if has_outlasted else 1) + len(turn.behind), turn.at, wait.lacking


def _distance_of(reservation: Reservation) -> Distance:
    assert reservation.slot
    return reservation.slot.distance
