"""Where a workload would fit once the work that runs now has ended, and which of those nodes are worth reserving."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice
from weakref import WeakKeyDictionary

from readygate.api import names
from readygate.scheduling.budget import Budget
from readygate.scheduling.cluster import Cluster, demand
from readygate.scheduling.domain import Domain
from readygate.scheduling.packing import Packing
from readygate.scheduling.types import Pod, PodShape
from readygate_group_planner.deciding.jobs import Jobs
from readygate_group_planner.deciding.nearest import Distance, nearest, total_distance
from readygate_group_planner.deciding.reservations import Reservation, Reservations
from readygate_group_planner.deciding.search import MOST_SHAPES_SCREENED, pack_query
from readygate_group_planner.knowledge.room import Room
from readygate_group_planner.knowledge.workload import Query, Workload

MOST_RESERVATIONS = 64
LOOK_AGAIN_AFTER = 10.0
MOST_SHARED_FINDINGS = 4096
_RESERVING = "reservation"

_UNUSABLE: Distance = (2, 0.0, 1.0)


@dataclass(slots=True)
class _Finding:
    packing: Packing | None
    version: int  # of `Room.lasting`
    at: float


@dataclass(slots=True)
class _Choice:
    version: int  # of the room
    basis: object  # all else that it rested on
    at: float
    found_none: bool


def pods_that_stay(
    cluster: Cluster, running: Iterable[Pod], shapes: Iterable[PodShape]
) -> list[tuple[Pod, str | None]]:
    """The pods that a workload does not wait to see go: its own group's, and those that it needs to be near."""
    stays: dict[str, tuple[Pod, str | None]] = {pod.uid: (pod, cluster.node_of(pod.uid)) for pod in running}
    for shape in islice(shapes, MOST_SHAPES_SCREENED):
        for pod, node in cluster.pods_matching(shape.affinity[0].selector) if shape.affinity else ():
            stays[pod.uid] = pod, node.name
    return list(stays.values())


class Outlook:
    def __init__(self, room: Room, reservations: Reservations, jobs: Jobs) -> None:
        self._room = room
        self._reservations = reservations
        self._jobs = jobs
        self._findings: WeakKeyDictionary[Query, _Finding] = WeakKeyDictionary()
        self._shared: dict[Hashable, _Finding] = {}  # by signature
        self._choices: WeakKeyDictionary[Query, _Choice] = WeakKeyDictionary()

    def could_ever_fit(self, workload: Workload, query: Query, now: float) -> tuple[bool, float]:
        """Whether it would fit with all work ended, and when to ask again. Raises StillRunning.

        The answer may be a few seconds old, so that a busy cluster does not have it worked out all the time.
        """
        room, finding = self._room, self._findings.get(query)
        is_ordinary = finding is None and not workload.running and query.rests_on_amounts(room.lasting)
        if is_ordinary and (shared := self._shared.get(query.signature)) and shared.version == room.lasting_version:
            finding = self._findings[query] = shared
        if finding is None or (finding.version != room.lasting_version and now >= finding.at + LOOK_AGAIN_AFTER):
            version, packing = room.lasting_version, finding and finding.packing
            if not (packing and packing.domain is not None and self.holds(workload, packing.nodes, packing.domain)):
                stays, unfit = self.stays(workload), query.excluded(room)

                def fit(cluster: Cluster, budget: Budget) -> Packing:
                    with cluster.assuming(stays):
                        return pack_query(query, unfit, None, cluster, budget)

                packing, seen = self._jobs.answer(query, "outlook", room.lasting, fit)
                version = version if seen == room.version else -1
            finding = self._findings[query] = _Finding(packing, version, now)
            if is_ordinary:
                self._shared = {} if len(self._shared) >= MOST_SHARED_FINDINGS else self._shared
                self._shared[query.signature] = finding
        is_current = finding.version == room.lasting_version
        return bool(
            finding.packing and finding.packing.placed
        ), math.inf if is_current else finding.at + LOOK_AGAIN_AFTER

    def nodes_needed(self, query: Query) -> int:
        """About how many, going by the last answer of `could_ever_fit`."""
        if (finding := self._findings.get(query)) is None or finding.packing is None:
            return 1
        return len(set(islice(finding.packing.nodes.values(), query.request.need))) or 1

    def reserve(self, workload: Workload, query: Query, earlier: Domain | None, now: float) -> Reservation | None:
        """The nodes that are nearest to being free for it. It keeps those that it has, unless others are nearer.

        `earlier` is the domain that a predecessor chose. Raises StillRunning.
        """
        room, reservations = self._room, self._reservations
        held = reservations.held.get(workload.key)
        ahead = [each for key, each in reservations.held.items() if each.rank < query.rank and key != workload.key]
        if len(ahead) >= MOST_RESERVATIONS:
            return None
        taken = {name for each in ahead for name in each.shares}
        last, basis = self._choices.get(query), (room.lasting_version, taken)
        if held and not (last and last.basis == basis) and not self._is_sound(held, workload, taken):
            held = None
        if last and not self._jobs.has(query, _RESERVING):
            if held and not self._may_do_better(workload, query, held, last, now):
                last.basis = basis
                return held
            if last.found_none and last.basis == basis:
                return None
        chosen = self._choose(workload, query, query.excluded(room) | taken, held.domain if held else earlier)
        self._choices[query] = _Choice(room.version, basis, now, found_none=chosen is None)
        if held and (chosen is None or self._distance_of(held) <= self._distance_of(chosen)):
            return held
        return chosen

    def _is_sound(self, reservation: Reservation, workload: Workload, taken: set[str]) -> bool:
        return taken.isdisjoint(reservation.shares) and self.holds(workload, reservation.nodes, reservation.domain)

    def _may_do_better(self, workload: Workload, query: Query, held: Reservation, last: _Choice, now: float) -> bool:
        """Whether a node has come nearer than one of those held. Other domains get a look only now and then."""
        room = self._room
        if last.version >= room.freed_version:
            return False
        if now >= last.at + 6 * LOOK_AGAIN_AFTER:
            return True
        nearby = (node.name for node in room.freed_since(last.version) if held.domain.contains(node))
        freed, last.version = [name for name in nearby if name not in held.shares], room.version
        if not freed:
            return False
        with room.lasting.assuming(self.stays(workload)):
            farthest = max(self._distance(query, name) for name in held.shares)
            return any(self._distance(query, name) < farthest for name in freed)

    def _choose(self, workload: Workload, query: Query, excluded: set[str], liked: Domain | None) -> Reservation | None:
        room, stays, request = self._room, self.stays(workload), query.request

        @cache
        def distances() -> dict[str, Distance]:
            domains = room.lasting.domains(request.keys)
            names = room.nodes if request.domain is None or request.has_exempt else domains.get(request.domain, {})
            self._jobs.steps += 4 * len(names)
            return {name: self._distance(query, name) for name in names if name not in excluded}

        def choose(cluster: Cluster, budget: Budget) -> Reservation | None:
            with cluster.assuming(stays):
                return nearest(query, distances(), self.nodes_needed(query), liked, cluster, budget)

        chosen, version = self._jobs.answer(query, _RESERVING, room.lasting, choose)
        if chosen and version != room.version:
            is_sound = excluded.isdisjoint(chosen.shares) and self.holds(workload, chosen.nodes, chosen.domain)
            return chosen if is_sound else self._choose(workload, query, excluded, liked)
        return chosen

    def holds(self, workload: Workload, nodes: Mapping[str, str], domain: Domain) -> bool:
        members = [member for member in workload.request.members if member.uid in nodes]
        if len(members) < workload.request.need or workload.request.domain not in (None, domain):
            return False
        with self._room.lasting.assuming(self.stays(workload)):
            return domain.keys == workload.request.keys and self._room.takes(members, nodes, domain, self._room.lasting)

    def stays(self, workload: Workload) -> list[tuple[Pod, str | None]]:
        return pods_that_stay(self._room.cluster, workload.running, workload.query().shapes)

    def _distance_of(self, reservation: Reservation) -> Distance:
        return total_distance([self._distance_from(name, share) for name, share in reservation.shares.items()])

    def _distance(self, query: Query, name: str) -> Distance:
        room = self._room
        for shape, count in islice(query.shapes.items(), MOST_SHAPES_SCREENED):
            each = demand(shape)
            if fitting := min(room.most_ever_on(name, shape, each), count, query.request.need):
                return self._distance_from(name, {resource: amount * fitting for resource, amount in each})
        return _UNUSABLE

    def _distance_from(self, name: str, share: Mapping[str, int]) -> Distance:
        room, free = self._room, self._room.cluster.free(name)
        lacking = {each: 1 - free.get(each, 0) / amount for each, amount in share.items() if free.get(each, 0) < amount}
        if not lacking:
            return 0, 0.0, 0.0
        # We may be unable to keep their like off the node.
        has_lone_pods = any(
            names.GROUP_LABEL not in pod.labels
            and not room.lasting.node_of(pod.uid)
            and any(resource in lacking for resource, _ in pod.shape.requests)
            for pod in room.cluster.pods_on(name)
        )
        return int(has_lone_pods), 0.0, min(max(lacking.values()), 1.0)
