"""The cause that a workload's result stands for."""

import heapq

from readygate.api.causes import MOST_NAMED, Remedy, WaitCause
from readygate.api.reasons import Obstacle, Reason
from readygate.quota import Allowance, Shortage, ShortageKind
from readygate_group_planner.deciding.diagnosis import Diagnosis
from readygate_group_planner.deciding.outlook import Outlook
from readygate_group_planner.deciding.results import HOPELESS, Deferred, Never, NoQuota, NoRoom, Preempts, Result
from readygate_group_planner.deciding.waiting import WaitingWork
from readygate_group_planner.knowledge.keys import name_of
from readygate_group_planner.knowledge.pool_room import PoolRoom
from readygate_group_planner.knowledge.workload import Workload
from readygate_group_planner.knowledge.world import World
from readygate_group_planner.reporting.best_cases import BestCase, BestCases
from readygate_group_planner.reporting.lone_room import lack_of_room, what_no_node_offers
from readygate_group_planner.sharing.prospects import Prospect

_SEARCHING = Obstacle(Reason.QUEUED, "room is being looked for, which takes a while for some groups")
_AWAITS_NODES = "it needs nodes that are held, cordoned or not Ready"
_MAY_AWAIT_NODES = "it is not known whether the nodes that are held or not Ready would take it"
_REMEDIES = {Reason.POOL_NOT_LISTED: Remedy.LIST_POOL, Reason.DEVICE_CLAIM_MISSING: Remedy.MAKE_CLAIM}
_LONGEST_MESSAGE = 1024


class Causes:
    def __init__(self, world: World, waiting: WaitingWork, outlook: Outlook) -> None:
        self._world = world
        self._waiting = waiting
        self._best_cases = BestCases(world.room, outlook)

    def pool_of(self, workload: Workload, result: Result) -> PoolRoom | None:
        """The one in which it waits. If it has been tried in none, the one that it prefers."""
        if isinstance(result, NoQuota | NoRoom | Never | Deferred) and result.pool:
            return result.pool
        pools = workload.pools(self._world.pools) if self._world.pools else ()
        return pools[0] if pools and not isinstance(pools, Obstacle) else None

    def of(self, workload: Workload, result: Result, prospect: Prospect, diagnosis: Diagnosis | None) -> WaitCause:
        """`diagnosis` is that of a group which lacks room."""
        pool = self.pool_of(workload, result)
        cause = self._in_result(workload, result, pool, prospect, diagnosis)
        remedy = cause.remedy
        if prospect.estimated_start and remedy in (Remedy.FREE_ROOM, Remedy.RAISE_LIMIT):
            remedy = Remedy.WAIT
        reprieve = result.reprieve if isinstance(result, NoRoom | NoQuota) else ""
        return cause.but(
            message="; ".join(filter(None, (cause.message, reprieve)))[:_LONGEST_MESSAGE],
            pool=pool and pool.name,
            unbounded=tuple(map(name_of, prospect.unbounded[:MOST_NAMED])) or None,
            estimated_start=prospect.estimated_start,
            remedy=str(remedy),
        )

    def _in_result(
        self, workload: Workload, result: Result, pool: PoolRoom | None, prospect: Prospect, found: Diagnosis | None
    ) -> WaitCause:
        match result:
            case NoQuota():
                return self._lack_of_quota(workload, result.shortage, pool)
            case Never() if result.lacks_room and workload.is_group:
                return self._lack_of_a_domain(workload, result, pool, found)
            case Never() if result.lacks_room and pool and self._best_cases.of(workload, pool).awaits_nodes:
                return _cause(Obstacle(Reason.NO_NODE_FITS, f"in pool {pool.name}, {_AWAITS_NODES}"), Remedy.MEND_NODES)
            case Never() if result.lacks_room and pool:
                at_best = what_no_node_offers(self._world.room, workload, pool)
                obstacle = Obstacle(Reason.NO_NODE_FITS, f"no node of pool {pool.name} would take it: {at_best}")
                return _cause(obstacle, Remedy.CHANGE_REQUEST).but(at_best=at_best)
            case Never() if result.cause.reason is Reason.QUOTA_EXCEEDED:
                cause = _cause(Obstacle(Reason.NEVER_FITS, result.cause.message), Remedy.ASK_FOR_LESS)
                demand = workload.demand_in(pool)
                shortage = Allowance(workload.account).shortage(demand)
                return cause.but(limit=shortage.limit, asked=dict(demand).get(shortage.limit)) if shortage else cause
            case Never() | Deferred():
                return _cause(result.cause, _REMEDIES.get(result.cause.reason, Remedy.WAIT))
            case Preempts() if prospect.holder:
                return _cause(prospect.holder, Remedy.WAIT, prospect.holders)
            case NoRoom() if not workload.is_group:
                obstacle, holders = lack_of_room(self._world.room, self._waiting.reservations, workload, result)
                return _cause(obstacle, _remedy_for_reserved(result) if holders else Remedy.FREE_ROOM, holders)
            case NoRoom() if found and found.holder and found.cause:
                return _cause(found.cause, Remedy.WAIT, (found.holder,))
            case NoRoom() if found and found.cause:
                return self._lack_of_a_domain(workload, result, pool, found)
            case NoRoom() if prospect.holder:
                return _cause(prospect.holder, _remedy_for_reserved(result), prospect.holders)
        return _cause(_SEARCHING, Remedy.WAIT)

    def _lack_of_quota(self, workload: Workload, shortage: Shortage, pool: PoolRoom | None) -> WaitCause:
        holders = self._keeping(shortage.limit, workload) if shortage.kind is ShortageKind.KEPT else ()
        cause = _cause(Obstacle(Reason.QUOTA_EXCEEDED, str(shortage)), Remedy.RAISE_LIMIT, holders)
        return cause.but(limit=shortage.limit, asked=dict(workload.demand_in(pool)).get(shortage.limit))

    def _keeping(self, limit: str, workload: Workload) -> tuple[str, ...]:
        """The work ahead of it that keeps some of the limit."""
        waiting, own, ahead = self._waiting, self._waiting.order_of(workload), []
        for lane in waiting.queue.lanes(workload.account):
            result = waiting.result_of(lane.head.key)
            if isinstance(result, Deferred) or (isinstance(result, NoQuota | NoRoom) and result.keeps_quota):
                order = waiting.order_of(lane.head)
                if order < own and limit in dict(lane.head.demand_in(result.pool)):
                    ahead.append((order, lane.head.key))
        return tuple(key for _, key in heapq.nsmallest(MOST_NAMED, ahead))

    def _lack_of_a_domain(
        self, workload: Workload, result: Never | NoRoom, pool: PoolRoom | None, diagnosis: Diagnosis | None
    ) -> WaitCause:
        found = diagnosis.cause if diagnosis else None
        is_known_to_fit = isinstance(result, NoRoom) and bool(result.pool or result.reservation)
        # The pods that it must be near may be yet to come.
        may_be_early = isinstance(result, NoRoom) and any(shape.affinity for shape in workload.query().shapes)
        is_asked = not (workload.expects_nodes or is_known_to_fit or may_be_early)
        at_best, awaits_nodes = self._best_cases.of(workload, pool) if is_asked else BestCase()
        if awaits_nodes:
            message = f"{found.message}; {_AWAITS_NODES}" if found else _AWAITS_NODES
            return _cause(Obstacle(found.reason if found else Reason.NO_DOMAIN_FITS, message), Remedy.MEND_NODES)
        if found and not at_best and isinstance(result, NoRoom):
            return _cause(found, Remedy.FREE_ROOM)
        obstacle = Obstacle(found.reason, f"{found.message}; {HOPELESS.message}") if found else HOPELESS
        if not at_best and self._world.room.unfit:  # too costly to try with those nodes
            return _cause(Obstacle(obstacle.reason, f"{obstacle.message}; {_MAY_AWAIT_NODES}"), Remedy.MEND_NODES)
        return _cause(obstacle, Remedy.CHANGE_REQUEST).but(at_best=at_best or "no domain would take all its members")


def _remedy_for_reserved(result: NoRoom) -> Remedy:
    return Remedy.SET_TIME_LIMIT if result.open_until > 0 else Remedy.WAIT


def _cause(obstacle: Obstacle, remedy: Remedy, holders: tuple[str, ...] = ()) -> WaitCause:
    names = tuple(dict.fromkeys(map(name_of, holders)))[:MOST_NAMED]
    return WaitCause(reason=obstacle.reason.value, message=obstacle.message, holders=names or None, remedy=remedy.value)
