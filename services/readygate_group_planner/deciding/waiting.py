"""The one queue of workloads: what each was last told, what it keeps from others, and what wakes it."""

import math
from collections.abc import Callable, Iterator, Set
from typing import Any
from weakref import WeakKeyDictionary

from readygate.api.reasons import Obstacle
from readygate.quota import Account, Lane, Queue, Turn
from readygate.quota.allowance import IN_FLIGHT
from readygate_group_planner.deciding.attempts import Attempts, Walk
from readygate_group_planner.deciding.outbox import Outbox
from readygate_group_planner.deciding.results import (
    Deferred,
    Fits,
    Never,
    NoQuota,
    NoRoom,
    Result,
    Undecided,
    lacks_room,
)
from readygate_group_planner.knowledge.ages import urgency_of
from readygate_group_planner.knowledge.pool_room import PoolRoom
from readygate_group_planner.knowledge.pools import PoolRooms
from readygate_group_planner.knowledge.room import RoomChanges
from readygate_group_planner.knowledge.terms import OPEN_ENDED
from readygate_group_planner.knowledge.workload import Workload
from readygate_group_planner.sharing.backfill import ShortestFirst


class WaitingWork:
    def __init__(self, attempts: Attempts, outbox: Outbox) -> None:
        self.queue = Queue[Workload]()
        self.reservations = attempts.reservations
        self._attempts = attempts
        self._outbox = outbox
        self._results: WeakKeyDictionary[Lane[Workload], Result] = WeakKeyDictionary()
        self._bounded: WeakKeyDictionary[Lane[Workload], ShortestFirst] = WeakKeyDictionary()
        self._room_waiters: dict[Account, dict[str, Workload]] = {}  # the heads whose result rests on the room
        self._to_single_out: list[Workload] = []
        self._touched: dict[Account, None] = {}

    def set(self, key: str, workload: Workload | None) -> Workload | None:
        """Returns the workload that waits now: the one that was there, if nothing about it has changed."""
        old = self.queue.waiting.get(key)
        if old and workload and old.is_like(workload):
            return old
        if old:
            self._leave(old)
        has_slot = self.reservations.has_slot(key)
        if old and not (workload and (old.rank == workload.rank or has_slot)):
            self.reservations.set(key, None)  # or it could hold up work that is now ahead of it
        if workload:
            self._put(workload.singled_out() if has_slot else workload)
        return self.queue.waiting.get(key)

    def single_out(self, key: str) -> None:
        if (workload := self.queue.waiting.get(key)) and not workload.is_singled_out:
            self._leave(workload)
            self._put(workload.singled_out())

    def result_of(self, key: str) -> Result | None:
        """What the head of its lane was told. None until that has been tried."""
        workload = self.queue.waiting.get(key)
        return self._results.get(self.queue.lane_of(workload)) if workload else None

    def lacks_room_besides(self, account: Account) -> bool:
        """Whether work of another tenant waits for room."""
        others = (waiters for each, waiters in self._room_waiters.items() if each is not account)
        return any(isinstance(self.result_of(key), NoRoom) for waiters in others for key in waiters)

    def wake(self, key: str) -> None:
        if workload := self.queue.waiting.get(key):
            self.queue.awake.add(workload.account)

    def wake_by(self, changes: RoomChanges, pools: PoolRooms) -> None:
        if changes.freed or changes.lasting:
            self._wake_unless_all_in(pools.not_helped_by(changes), pools)
        for account, waiters in self._room_waiters.items():
            for workload in waiters.values():
                for query in workload.queries:
                    if query.interests.is_moved_by(changes.cluster):
                        self._attempts.search.forget_miss(query)
                        self.queue.awake.add(account)

    def _wake_unless_all_in(self, not_helped: Set[PoolRoom], pools: PoolRooms) -> None:
        def is_helped(workload: Workload) -> bool:
            own = workload.pools(pools) if not_helped else ()
            return isinstance(own, Obstacle) or not own or any(pool not in not_helped for pool in own)

        self.queue.wake(each for each, heads in self._room_waiters.items() if any(map(is_helped, heads.values())))

    def turns(self, may_walk: Callable[[Account], bool]) -> Iterator[Turn[Workload]]:
        accounts = [account for account in self.queue.awake if may_walk(account)]
        self._touched |= dict.fromkeys(accounts)
        return self.queue.turns(accounts, self._attempts.standing_of, self.order_of)

    def offer_backfill(self, turn: Turn[Workload], result: Result, now: float) -> None:
        """If the head of its lane stays, the first of the lane that would end in time gets a turn."""
        gap = self._results.get(turn.lane) if isinstance(result, Fits) and not turn.is_head else result
        if isinstance(gap, NoRoom) and gap.open_until > now and turn.lane in self._bounded:
            shorter = self._bounded[turn.lane].first_ending_by(gap.open_until, now)
            turn.passed_by = shorter if shorter is not turn.work else None

    def note(self, turn: Turn[Workload], result: Result, walk: Walk) -> None:
        """For a workload that goes on waiting."""
        workload, before = turn.work, self._results.get(turn.lane)
        if not turn.is_head:
            return
        if isinstance(result, Undecided):
            self._room_waiters.setdefault(workload.account, {})[workload.key] = workload
            self._keep_quota(turn, before or NoRoom(keeps_quota=True))
            return
        self._results[turn.lane] = result
        self._keep_quota(turn, result)
        self._keep_room(turn, result)
        if isinstance(result, Deferred):
            walk.deferred.setdefault(workload.account, result.cause)
        if workload.is_group and _as_reported(before) != _as_reported(result):
            self._outbox.to_report.update(turn.lane.waiting)
        rests_on_room = isinstance(result, NoQuota) and (workload.is_group or result.pool is not None)
        if lacks_room(result) or rests_on_room or (isinstance(result, Never) and self._attempts.has_pools):
            self._room_waiters.setdefault(workload.account, {})[workload.key] = workload
        else:
            self._stop_following_room(workload)
        has_slot = self.reservations.has_slot(workload.key) and not workload.is_singled_out
        is_odd = (
            lacks_room(result)
            and len(turn.lane.waiting) > 1
            and not self._attempts.search.is_ordinary(workload.query())
        )
        if has_slot or is_odd:
            self._remove(workload)  # so that the next of its lane gets a turn
            self._to_single_out.append(workload)

    def end_walk(self) -> None:
        while self._to_single_out:
            workload = self._to_single_out.pop()
            self._stop_following_room(workload)
            self._put(workload.singled_out())
        touched, self._touched = self._touched, {}
        for account in touched:
            limit, state = self._limit_of(account), self._outbox.queues.current.get(account.name)
            if limit != (state.limited_by if state else ""):
                self._outbox.change_queue(account.name, limited_by=limit)

    def order_of(self, workload: Workload) -> tuple[Any, ...]:
        """Within its tenant. Work that has been promised a start keeps its quota from older work too."""
        held = self.reservations.held.get(workload.key)
        if held is None or held.slot is None:
            return workload.rank[0], True, *urgency_of(workload.rank), math.inf, workload.rank
        return workload.rank[0], not held.is_firm, *urgency_of(workload.rank), held.slot.place, workload.rank

    def _put(self, workload: Workload) -> None:
        self.queue.put(workload)
        if workload.term != OPEN_ENDED and not workload.is_singled_out:
            lane = self.queue.lane_of(workload)
            (self._bounded.get(lane) or self._bounded.setdefault(lane, ShortestFirst())).add(workload)

    def _remove(self, workload: Workload) -> None:
        if workload.term != OPEN_ENDED and not workload.is_singled_out:
            self._bounded[self.queue.lane_of(workload)].remove(workload)
        self.queue.remove(workload.key)

    def _leave(self, workload: Workload) -> None:
        self._remove(workload)
        self._touched[workload.account] = None
        self._stop_following_room(workload)
        self._attempts.forget(workload.key)

    def _stop_following_room(self, workload: Workload) -> None:
        waiters = self._room_waiters.get(workload.account, {})
        if waiters.pop(workload.key, None) and not waiters:
            del self._room_waiters[workload.account]

    def _keep_quota(self, turn: Turn[Workload], result: Result) -> None:
        if isinstance(result, NoQuota) and result.keeps_quota:
            turn.allowance.keep(turn.work.demand_in(result.pool), result.shortage)
        elif isinstance(result, Deferred) or (isinstance(result, NoRoom) and result.keeps_quota):
            turn.allowance.keep(turn.work.demand_in(result.pool))

    def _keep_room(self, turn: Turn[Workload], result: Result) -> None:
        """Only the head of a lane reserves. The others are alike, and what it leaves behind serves the next."""
        reservations = self.reservations
        for key in [key for key in reservations.held if key in turn.lane.waiting and key != turn.work.key]:
            if not isinstance(result, NoRoom) or result.reservation:
                reservations.set(key, None)
                self._outbox.to_report.add(key)
        reservation = result.reservation if isinstance(result, NoRoom | NoQuota) else None
        if reservation != reservations.held.get(turn.work.key):
            reservations.set(turn.work.key, reservation)
            self._outbox.to_report.add(turn.work.key)

    def _limit_of(self, account: Account) -> str:
        """The ceiling that holds the first workload which waits for one."""
        lanes = self.queue.lanes(account)
        if lanes and account.tenancy.limits.max_in_flight == 0:
            return IN_FLIGHT
        results = ((lane, self._results.get(lane)) for lane in lanes)
        held = ((lane.head.rank, result.shortage.limit) for lane, result in results if isinstance(result, NoQuota))
        return min(held, default=((), ""))[1]


def _as_reported(result: Result | None) -> object:
    if isinstance(result, NoQuota):
        return result.shortage, result.reprieve
    if isinstance(result, NoRoom):
        return type(result), result.pool, result.open_until > 0, result.reprieve
    return result if isinstance(result, Never | Deferred) else type(result)
