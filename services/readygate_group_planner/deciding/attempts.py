"""Tries one workload against its tenant's quota and the room. The result is a value, and nothing is granted here."""

from dataclasses import dataclass, field

from readygate.api.reasons import Obstacle, Reason
from readygate.decisions.pod_patches import MOST_AVOIDED
from readygate.quota import Account, Allowance, ShortageKind, Turn
from readygate.quota.queue import Standing, by_rank, by_share
from readygate.quota.shares import share_in
from readygate.scheduling.cluster import demand
from readygate.scheduling.domain import Domain
from readygate.scheduling.filters import admits
from readygate.scheduling.filters.resources import how_many_fit
from readygate.timers import Timers
from readygate_group_planner.deciding.jobs import Jobs, StillRunning
from readygate_group_planner.deciding.outlook import Outlook
from readygate_group_planner.deciding.reservations import Reservations
from readygate_group_planner.deciding.results import (
    HOPELESS,
    Confinement,
    Deferred,
    Fits,
    Never,
    NoQuota,
    NoRoom,
    Result,
    Undecided,
)
from readygate_group_planner.deciding.search import RoomSearch
from readygate_group_planner.knowledge.workload import Query, Workload
from readygate_group_planner.knowledge.world import World
from readygate_group_planner.sharing.attempts import PoolAttempts


@dataclass(slots=True)
class Walk:
    """One pass down the queue."""

    now: float
    knows_room: bool  # False while the facts about nodes, volumes or groups are too old
    deferred: dict[Account, Obstacle] = field(default_factory=dict)  # tenants in whose queue a deferred group was met


class Attempts:
    def __init__(self, world: World, reserve_after: float) -> None:
        self.jobs = Jobs(world.room)
        self.reservations = Reservations(world.room)
        self.search = RoomSearch(world.room, self.reservations, self.jobs)
        self.retries = Timers()  # by workload: when time alone may change its result
        self.outlook = Outlook(world.room, self.reservations, self.jobs)
        self.in_pools = PoolAttempts(
            world, self.reservations, self.search, self.outlook, self.jobs, self.retries, reserve_after
        )
        self._world = world
        self._reserve_after = reserve_after

    @property
    def has_pools(self) -> bool:
        return bool(self._world.pools)

    def standing_of(self, workload: Workload, allowance: Allowance) -> Standing:
        """Among the next workloads of the other tenants."""
        pools = workload.pools(self._world.pools) if self._world.pools else ()
        if isinstance(pools, Obstacle) or not pools:
            return by_rank(workload.rank)
        hopeful = (each for each in pools if len(pools) == 1 or each.has_open_node(workload.request.members[0]))
        return by_share(workload.rank, share_in(next(hopeful, pools[0]).pool, workload.account, allowance.kept))

    def forget(self, key: str) -> None:
        """For a workload that leaves the queue."""
        self.jobs.abandon(key)
        self.retries.clear(key)
        self.in_pools.turns.forget(key)
        self.in_pools.claims.forget(key)

    def make(self, turn: Turn[Workload], walk: Walk) -> Result:
        result = self._try(turn, walk)
        if self._world.pools and turn.work.is_group and isinstance(result, Fits):
            return self._refusal_in_other_pools(turn.work, result) or result
        return result

    def _refusal_in_other_pools(self, workload: Workload, fits: Fits) -> Result | None:
        """Some members may be sent to a pool that the group is not planned in, as a head is to a pool of CPUs."""
        by_node = self._world.ledger.pools.by_node
        for pool in dict.fromkeys(filter(None, map(by_node.get, fits.nodes.values()))):
            if pool.name == fits.confinement.pool:
                continue
            there = (pod for pod in fits.members if by_node.get(fits.nodes[pod.uid]) is pool)
            # A placement does not hold while a ceiling that any of its members counts toward is broken.
            amounts = {name: 0 for name, _ in pool.demand_of(fits.members)}
            amounts.update(pool.demand_of(there, workload.is_protected))
            if shortage := Allowance(workload.account).shortage(tuple(amounts.items())):
                return NoQuota(shortage, keeps_quota=False)
        return None

    def _try(self, turn: Turn[Workload], walk: Walk) -> Result:
        workload = turn.work
        pools = workload.pools(self._world.pools) if self._world.pools else ()
        needs_room = workload.needs_room or bool(pools)
        if self._world.backlog.has(workload.account, workload.key) or (needs_room and not walk.knows_room):
            return Undecided()
        if isinstance(pools, Obstacle):
            return Never(pools)
        # Replacements pass what is kept for others, since their waiting would free nothing.
        allowance = Allowance(workload.account) if workload.request.replaces else turn.allowance
        try:
            if workload.is_vacancy:
                if not workload.request.members:
                    return NoRoom(keeps_quota=True)
                pool = pools[0] if pools else None
                reservation = self.outlook.reserve(workload, workload.query(None, pool), None, walk.now)
                return NoRoom(reservation, keeps_quota=True, pool=pool)
            deferral = (workload.deferral or walk.deferred.get(workload.account)) if workload.is_group else None
            if pools:
                return self.in_pools.make(turn, pools, allowance, deferral, walk.now)
            if shortage := allowance.shortage(workload.demand):
                if shortage.kind is ShortageKind.TOO_LOW:
                    return Never(Obstacle(Reason.QUOTA_EXCEEDED, str(shortage)))
                return NoQuota(shortage, keeps_quota=self._has_somewhere_to_run(workload, walk.now))
            if not workload.is_group:
                return self._try_lone(workload)
            if deferral:
                return Deferred(deferral)
            members = workload.request.members
            count = allowance.most_of(members) if len(members) > workload.request.need else None
            return self._try_group(workload, workload.query(count), walk.now)
        except StillRunning:
            return Undecided()

    def _has_somewhere_to_run(self, workload: Workload, now: float) -> bool:
        return not workload.is_group or workload.expects_nodes or self._could_ever_fit(workload, workload.query(), now)

    def _could_ever_fit(self, workload: Workload, query: Query, now: float) -> bool:
        could, ask_again_at = self.outlook.could_ever_fit(workload, query, now)
        self.retries.set(workload.key, ask_again_at)
        return could

    def _try_group(self, workload: Workload, query: Query, now: float) -> Result:
        request = query.request
        if packing := self.search.find(query):
            return Fits.of(request, packing)
        reserves_at = now if request.replaces else workload.queued_since + self._reserve_after
        if now < reserves_at:
            self.retries.set(workload.key, reserves_at)
            return NoRoom(keeps_quota=False)
        if not self._could_ever_fit(workload, query, now):
            return NoRoom(keeps_quota=True) if workload.expects_nodes else Never(HOPELESS, lacks_room=True)
        earlier = self._world.groups[workload.key].status.earmark
        liked = Domain([earlier.get(key, "") for key in request.keys], request.keys) if earlier else None
        reservation = self.outlook.reserve(workload, query, liked, now)
        # With room on its way it must keep its quota too, or the two might never be there at once.
        return NoRoom(reservation, keeps_quota=reservation is not None)

    def _try_lone(self, workload: Workload) -> Result:
        """The scheduler finds its room, unless it could take nodes that are reserved for work ahead of it."""
        members, room = workload.request.members, self._world.room
        if not self.reservations.held or len(members) > 1 or members[0].daemon:
            return Fits(members)
        query, shape = workload.query(), members[0].shape
        ahead = self.reservations.ahead_of(query).values()
        reserved = {name for each in ahead for name in each.shares}
        self.jobs.steps += len(reserved)

        def could_take_it(name: str) -> bool:
            return bool(how_many_fit(demand(shape), room.lasting.free(name))) and admits(shape, room.nodes[name])

        usable = set(filter(could_take_it, reserved & room.nodes.keys()))
        if not usable:
            return Fits(members)
        if packing := self.search.find(query):
            avoid = tuple(sorted(usable.difference(packing.nodes.values())))
            confinement = Confinement(is_pinned=True) if len(avoid) > MOST_AVOIDED else Confinement(avoid=avoid)
            return Fits(members, nodes=packing.nodes, confinement=confinement)
        # A busy pool always has reservations. They must not hide work that needs none of it from an autoscaler.
        # But a pod avoids those nodes for life, so there must be another that it could have.
        if all(each.slot for each in ahead) and len(usable) <= MOST_AVOIDED:
            self.jobs.steps += len(room.nodes)
            if any(map(could_take_it, room.nodes.keys() - reserved - room.unfit)):
                return Fits(members, confinement=Confinement(avoid=tuple(sorted(usable))))
        return NoRoom()
