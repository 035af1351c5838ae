"""How near a group comes to fitting, and what is in its way. Costly, so it is done at leisure. It decides nothing."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from readygate.api.group import CandidateDomain, GroupShortfall
from readygate.api.reasons import Obstacle, Reason
from readygate.decisions.groups import RoomRequest, describe_no_domain, shortfall_status
from readygate.scheduling.budget import Budget
from readygate.scheduling.cluster import Cluster
from readygate.scheduling.domain import Domain
from readygate.scheduling.packing import Packing
from readygate_group_planner.deciding.attempts import Attempts
from readygate_group_planner.deciding.jobs import StillRunning
from readygate_group_planner.knowledge.room import Room
from readygate_group_planner.knowledge.workload import Query

SHARED_FOR = 1.0
SLOW_TO_BIND = 10.0
_TOO_COSTLY = Obstacle(Reason.NO_DOMAIN_FITS, "its members differ too much: the search gave up, so a fit may exist")


@dataclass(frozen=True, slots=True)
class Diagnosis:
    query: Query
    version: int  # the room's
    cause: Obstacle | None  # None: it fits after all
    candidates: tuple[CandidateDomain, ...] = ()
    shortfall: GroupShortfall | None = None
    holder: str = ""  # the workload whose reservation keeps it out


class Diagnoses:
    def __init__(self, room: Room, attempts: Attempts) -> None:
        self.latest: dict[str, Diagnosis] = {}  # by group
        self._room = room
        self._attempts = attempts
        self._shared: dict[Hashable, Diagnosis] = {}
        self._shared_since = 0.0

    def refresh(self, query: Query, now: float) -> Diagnosis | None:
        diagnosis = self._current(query, now)
        return diagnosis and self._naming_a_holder(diagnosis, now)

    def _current(self, query: Query, now: float) -> Diagnosis | None:
        """Groups that ask for the same share an answer for a moment, however busy the cluster is."""
        latest = self.latest.get(query.key)
        if latest and latest.query is query and latest.version == self._room.version:
            return latest
        if now - self._shared_since > SHARED_FOR:
            self._shared, self._shared_since = {}, now
        asked = (query.signature, query.request.whole) if self._attempts.search.is_ordinary(query) else None
        try:
            diagnosis = replace(self._shared[asked], query=query) if asked in self._shared else self._diagnose(query)
        except StillRunning:
            return latest
        if asked and diagnosis.shortfall:  # otherwise it fits, and its own place in the queue decides
            self._shared[asked] = diagnosis
        self.latest[query.key] = diagnosis
        return diagnosis

    def _diagnose(self, query: Query) -> Diagnosis:
        room, request, unfit = self._room, query.request, query.excluded(self._room)
        packing, version = self._attempts.jobs.answer(
            query, "diagnosis", room.cluster, lambda cluster, budget: _pack(request, unfit, cluster, budget)
        )
        if packing is None:
            return Diagnosis(query, version, _TOO_COSTLY)
        if packing.placed:
            fits = Diagnosis(query, version, None)
            return fits if query.pool and not query.request.replaces else self._behind_a_reservation(fits, packing)
        candidates = tuple(
            CandidateDomain(domain=each.domain.labels, fits=each.fits, message=each.message[:512])
            for each in packing.candidates
        )
        cause = _no_room(request, packing)
        return Diagnosis(
            query, version, cause, candidates, shortfall_status(packing.shortfall) if packing.shortfall else None
        )

    def _behind_a_reservation(self, fits: Diagnosis, packing: Packing) -> Diagnosis:
        query, reservations = fits.query, self._attempts.reservations
        closed = reservations.closed_to(query).intersection(packing.nodes.values())
        for key, reservation in reservations.ahead_of(query).items():
            if not closed.isdisjoint(reservation.shares):
                holder = key.rpartition(":")[2]
                message = (
                    f"it would fit, but {reservation.domain} is earmarked for {holder}, which is ahead in the queue"
                )
                return replace(fits, cause=Obstacle(Reason.QUEUED, message), holder=key)
        return fits

    def _naming_a_holder(self, diagnosis: Diagnosis, now: float) -> Diagnosis:
        """Nothing else shows work that has room in one of the nearest domains and does not bind."""
        room, domains = self._room, [Domain.of(each.domain) for each in diagnosis.candidates]
        for pod, name in room.assigned.values() if diagnosis.cause else ():
            holder = f"{pod.namespace}/{pod.group or pod.name}"
            is_slow = pod.unschedulable or (pod.released_at is not None and now > pod.released_at + SLOW_TO_BIND)
            for domain in domains if is_slow and holder != diagnosis.query.key and name in room.nodes else ():
                if diagnosis.cause and domain.contains(room.nodes[name]):
                    message = (
                        f"room in {domain} is kept for {holder}, which is not bound yet; {diagnosis.cause.message}"
                    )
                    return replace(diagnosis, cause=replace(diagnosis.cause, message=message))
        return diagnosis


def _pack(request: RoomRequest, unfit: set[str], cluster: Cluster, budget: Budget) -> Packing:
    """The shortfall is that of the quorum, without the extras."""
    packing = request.pack(cluster, unfit, budget=budget)
    if packing.placed or not request.whole or len(request.members) == request.need:
        return packing
    quorum = replace(request, members=request.members[: request.need])
    return replace(packing, shortfall=quorum.pack(cluster, unfit, budget=budget).shortfall)


def _no_room(request: RoomRequest, packing: Packing) -> Obstacle:
    best = packing.candidates[0] if packing.candidates else None
    if request.tied_to:
        detail = f": {best.message[:512]}" if best and best.message else ""
        message = f"it needs room for {len(request.members)} of its members in {request.tied_to}{detail}"
        return Obstacle(Reason.STICKY_DOMAIN_FULL, message)
    if best is None:
        return Obstacle(Reason.NO_DOMAIN_FITS, describe_no_domain(request))
    nearest = f"the nearest, {best.domain}," if best.domain else "it"
    subject = "no domain takes" if best.domain else "the cluster does not take"
    message = f"{subject} {request.need} members; {nearest} takes {best.fits} ({best.message[:512]})"
    if packing.gave_up:
        message += "; the search gave up, so a fit may exist"
    return Obstacle(Reason.NO_DOMAIN_FITS, message)
