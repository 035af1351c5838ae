"""Keeps each pool's reservations and preemptions current between walks, and takes over those of a predecessor."""

import math
from collections import Counter

from readygate.api.pool import PoolStatus, ReservationRecord
from readygate.scheduling.domain import Domain
from readygate.timers import Timers
from readygate_group_planner.deciding.attempts import Attempts
from readygate_group_planner.deciding.outbox import Granted, Outbox
from readygate_group_planner.deciding.reservations import Reservation, Slot
from readygate_group_planner.deciding.results import Fits
from readygate_group_planner.deciding.waiting import WaitingWork
from readygate_group_planner.knowledge.keys import is_group_key, key_named
from readygate_group_planner.knowledge.pool_room import PoolRoom
from readygate_group_planner.knowledge.terms import OPEN_ENDED
from readygate_group_planner.knowledge.workload import Workload
from readygate_group_planner.knowledge.world import World
from readygate_group_planner.reporting.lanes import LaneReports
from readygate_group_planner.sharing.preemptions import Preemptions
from readygate_group_planner.sharing.status import status_of

UNCLAIMED_FOR = 60.0  # a predecessor's reservation, whose workload is not in the queue


class PoolKeeper:
    def __init__(
        self, world: World, attempts: Attempts, waiting: WaitingWork, lanes: LaneReports, outbox: Outbox
    ) -> None:
        self.preemptions = Preemptions(world, waiting, attempts.in_pools.claims, outbox)
        self._world = world
        self._attempts = attempts.in_pools
        self._waiting = waiting
        self._reservations = waiting.reservations
        self._lanes = lanes
        self._outbox = outbox
        self._known: dict[str, PoolRoom] = {}
        self._unclaimed = Timers()

    def next_due(self) -> float:
        return min(self.preemptions.due_at, self._unclaimed.next_due())

    def status_of(self, pool: PoolRoom, now: float) -> PoolStatus:
        queues = self._lanes.in_pools.get(pool.name, {})
        return status_of(pool, self._world, self._waiting, self.preemptions, queues, now)

    def take_in(self, knows_room: bool, stop_reports_complete_at: float, now: float) -> None:
        world = self._world
        news, world.pool_news = world.pool_news, {}
        for name in news:
            self._note_pool(name, now)
        for key in self._unclaimed.pop_due(now):
            if key not in self._waiting.queue.waiting:
                self._reservations.set(key, None)
        if self.preemptions.open:
            self.preemptions.follow(knows_room, stop_reports_complete_at, now)

    def drop_leftovers(self) -> None:
        """A pool's status lags, so it may have had reservations of work that has gone. Call it on complete facts."""
        world = self._world
        for key in sorted(self._unclaimed):
            pods = world.groups[key].members.values() if key in world.groups else world.lone_pods(key)
            if not any(pod.gates for pod in pods):
                self._unclaimed.clear(key)
                self._reservations.set(key, None)

    def retime(self, now: float) -> None:
        pools = self._world.pools
        pools.settle()
        touched, pools.touched = pools.touched, set()
        if touched and self._reservations.held:
            self._attempts.slots.retime(touched, now)

    def note_granted(self, workload: Workload, fits: Fits, now: float) -> None:
        world = self._world
        self._outbox.pools_to_report |= world.ages.note_granted(fits.members)
        if pool := world.pools.by_name.get(fits.confinement.pool):
            pool.note_granted(amounts := workload.query(None, pool).pool_amounts, now)
            self._attempts.claims.note_granted(pool, now)
            self._attempts.turns.note_granted(pool, pool.size_of(amounts), now)
            waited = max(now - workload.queued_since, 0.0)
            self._outbox.pool_happenings.append(Granted(pool.name, waited, fits.is_backfill))
        world.pools.settle()

    def note_reservations(self) -> None:
        changed, self._reservations.changed = self._reservations.changed, set()
        self._outbox.pools_to_report.update(pool for _, pool in changed)
        self._outbox.to_report.update(key for key, _ in changed if is_group_key(key))
        if changed and self.preemptions.open:
            self.preemptions.due_at = 0.0

    def _note_pool(self, name: str, now: float) -> None:
        pool, old = self._world.pools.by_name.get(name), self._known.pop(name, None)
        own = [key for key, each in self._reservations.held.items() if each.slot and each.slot.pool is old]
        if pool is None:
            for key in own:
                self._reservations.set(key, None)
            return
        self._known[name] = pool
        if pool is old:
            self._outbox.to_report.update(filter(is_group_key, own))  # their start times may be stored by now
            return
        self._outbox.pools_to_report.add(name)
        status = pool.pool.fact.status or PoolStatus()
        for key in own:
            self._reservations.set(key, None)
        for record in status.reservations:
            self._restore(pool, record, now)
        for preemption in status.preemptions if old is None else ():
            self.preemptions.restore(pool, preemption, now)
        for age in status.kept_ages if old is None else ():
            self._world.ages.restore(name, age)

    def _restore(self, pool: PoolRoom, record: ReservationRecord, now: float) -> None:
        """It binds at once. Which member goes where is worked out again when its workload has a turn."""
        if (account := self._world.ledger.accounts.get(record.tenant)) is None:
            return
        key, shares = key_named(record.workload), {name: Counter(share) for name, share in record.nodes.items()}
        amounts = pool.pool.measure(sum(shares.values(), Counter()))
        slot = Slot(
            pool,
            account,
            {resource: amount for resource, amount in amounts.items() if amount},
            OPEN_ENDED,
            record.grounds,
            self._reservations.next_place,
            opens_at=record.opens_at,
            closes_at=record.closes_at or math.inf,
            blocked_by=tuple(map(key_named, record.blocked_by)),
            is_doubtful=record.estimated_start is None,
        )
        rank, is_firm = (1, -record.priority, math.inf, 1, "", key), record.grounds == "Preempting"
        self._reservations.set(key, Reservation(rank, Domain(), {}, shares, is_firm=is_firm, slot=slot))
        self._unclaimed.set(key, now + UNCLAIMED_FOR)
        self._waiting.single_out(key)
