"""The planning cycle. It does no I/O: it takes the time as an argument, and leaves what it wants in its outbox."""

import math
from dataclasses import dataclass, field

from readygate.events.topics import PODS
from readygate.events.watermark import Times, are_fresh
from readygate.quota import Account, ShortageKind, Turn
from readygate_group_planner.deciding import lifecycle
from readygate_group_planner.deciding.attempts import Attempts, Walk
from readygate_group_planner.deciding.fences import Fences
from readygate_group_planner.deciding.groups import Groups
from readygate_group_planner.deciding.jobs import Job
from readygate_group_planner.deciding.lone_pods import LonePods
from readygate_group_planner.deciding.outbox import Outbox
from readygate_group_planner.deciding.results import Fits, NoQuota, NoRoom, Preempts, Result
from readygate_group_planner.deciding.statuses import Statuses
from readygate_group_planner.deciding.steering import kept_off
from readygate_group_planner.deciding.waiting import WaitingWork
from readygate_group_planner.knowledge.keys import is_group_key
from readygate_group_planner.knowledge.workload import Workload
from readygate_group_planner.knowledge.world import World
from readygate_group_planner.reporting.lanes import LaneReports
from readygate_group_planner.sharing.keeper import PoolKeeper
from readygate_group_planner.stopping.orders import GroupStops

STEPS_PER_CYCLE = 50_000  # then facts, writes and the Lease get their turn
STEPS_PER_GRANTED_POD = 25
# The first of very many grants go soon. Later cycles are longer, since each tries the blocked lanes again.
STEPS_PER_FIRST_GRANTED_POD = 200
BUSY_FOR = 0.5


@dataclass(frozen=True, slots=True)
class Patience:
    reserve_after: float
    provisioning_backoff: float
    moves_per_minute: int = 4


@dataclass(frozen=True, slots=True)
class Completeness:
    """How far the planner's inputs are complete."""

    facts: Times  # by topic
    verdicts: Times = field(default_factory=dict)  # by input
    stop_reports: float = 0.0  # the evictor has taken in the orders that rest on facts up to this time

    @property
    def stop_orders(self) -> Times:
        """In whole seconds, so that an idle evictor is woken at most once in each."""
        return {"facts": math.floor(min(self.facts.values()))}


class Planner:
    def __init__(self, world: World, patience: Patience, fences: Fences) -> None:
        self.world = world
        self.fences = fences
        self.outbox = outbox = Outbox()
        self.attempts = Attempts(world, patience.reserve_after)
        self.waiting = WaitingWork(self.attempts, outbox)
        self.stops = GroupStops(world, self.attempts, self.waiting, outbox, patience.moves_per_minute)
        self.groups = Groups(world, self.waiting, fences, outbox, self.stops)
        self.lone_pods = LonePods(world, self.waiting, fences, outbox)
        self.statuses = Statuses(world, self.groups, self.waiting, self.attempts, patience.provisioning_backoff)
        self.lanes = LaneReports(world, self.waiting, self.lone_pods, self.statuses.causes, outbox)
        self.pools = PoolKeeper(world, self.attempts, self.waiting, self.lanes, outbox)
        self.knows_room = False
        self._put_off: dict[str, None] = {}  # groups to review once the room is known again
        self._steps_per_grant = STEPS_PER_FIRST_GRANTED_POD

    def step(self, now: float, known: Completeness) -> None:
        """One cycle. Call it only while pods, namespaces, tenants and policies are fresh."""
        self.take_in(now, known)  # 1. Take in what has changed.
        self.pools.drop_leftovers()
        while self.knows_room and self.stops.find_place(now):  # Groups that must leave bad nodes choose first.
            self._settle(now)
        walk, stops_at = Walk(now, self.knows_room), self.attempts.jobs.steps + STEPS_PER_CYCLE
        for turn in self.waiting.turns(self._may_walk):  # 2. Take the next workload in order.
            had_slot = self.waiting.reservations.has_slot(turn.work.key)
            result = self.attempts.make(turn, walk)  # 3. Try it.
            self._store(turn, result, walk)  # 4. Store the result.
            if self.attempts.jobs.steps >= stops_at:
                self._steps_per_grant = max(self._steps_per_grant // 2, STEPS_PER_GRANTED_POD)
                break
            if had_slot and not self.waiting.reservations.has_slot(turn.work.key):
                break  # those that have had their turn have the better right to what it gives up
        else:
            self._steps_per_grant = STEPS_PER_FIRST_GRANTED_POD
        self.waiting.end_walk()
        self.pools.note_reservations()
        self.lone_pods.give_up_unused_room()
        self.lone_pods.publish()  # 5. Publish. A group's placement follows once its status is stored.

    def take_in(self, now: float, known: Completeness) -> None:
        """Afterwards no grant is on offer that the facts contradict, apart from verdicts, which the releaser checks."""
        world = self.world
        self.fences.pods_complete_at = known.facts[PODS.name]
        self.stops.reports_complete_at = known.stop_reports
        self._note_whether_room_is_known(now, are_fresh(known.facts.values(), now))
        world.settle(now, known.verdicts)
        self.pools.take_in(self.knows_room, known.stop_reports, now)
        due = (*self.groups.timers.pop_due(now), *self.lone_pods.timers.pop_due(now), *self._due_for_review())
        world.dirty |= dict.fromkeys((*due, *self.stops.pop_due(now), *world.backlog.take()))
        for key in self.attempts.retries.pop_due(now):
            self.waiting.wake(key)
        self.outbox.to_report.update(self.statuses.timers.pop_due(now))
        self._settle(now)

    @property
    def has_work(self) -> bool:
        world = self.world
        if world.dirty or world.backlog or world.room.changes or world.ledger.next_change() == 0.0:
            return True
        return any(map(self._may_walk, self.waiting.queue.awake)) or bool(self._due_for_review())

    @property
    def awaits_facts(self) -> bool:
        """Whether a newer watermark alone may let something happen."""
        return bool(self.waiting.queue.awake or self.lone_pods.withdrawn or self.groups.has_withdrawals)

    def next_due(self) -> float:
        timers = (self.groups.timers, self.lone_pods.timers, self.attempts.retries, self.statuses.timers, self.stops)
        return min(self.world.ledger.next_change(), *(each.next_due() for each in (*timers, self.pools)))

    def is_busy(self, now: float) -> bool:
        """Whether gangs are going one after another, with more to come."""
        return bool(self.groups.placements) and now - self.groups.closed_at < BUSY_FOR

    def job_ended(self, job: Job[object]) -> None:
        job.has_ended = True
        self.waiting.wake(job.query.key)
        if is_group_key(job.query.key):
            self.outbox.to_report.add(job.query.key)

    def _may_walk(self, account: Account) -> bool:
        if self.world.backlog.is_sorting(account):
            return False
        if self.world.pools:  # a predecessor's grants take room there, whatever their tenant
            return self.fences.has_taken_over
        return not account.tenancy.has_ceilings or self.fences.is_final(self.fences.takeover(account.name))

    def _store(self, turn: Turn[Workload], result: Result, walk: Walk) -> None:
        workload, now = turn.work, walk.now
        group = self.world.groups[workload.key] if workload.is_group else None
        if isinstance(result, Fits):
            self.attempts.jobs.steps += self._steps_per_grant * len(result.members)
            if group and group.fact:
                if self.attempts.reservations.held and not result.confinement.pool:  # a pool confines its own
                    result = kept_off(self.attempts.reservations.closed_to(workload.query()), result, self.world.room)
                self.groups.place(group, group.fact, workload, result, now)
            else:
                self.lone_pods.grant(workload, result, now)
            self.pools.note_granted(workload, result, now)
            if not (workload.account.tenancy.has_ceilings or workload.account.tenancy.limits.pools):
                self.world.ledger.changed.discard(workload.account)  # none of its work waits for its use
            self.waiting.offer_backfill(turn, result, now)
            return
        self.waiting.note(turn, result, walk)
        self.waiting.offer_backfill(turn, result, now)
        if isinstance(result, Preempts) and result.victims:
            self.pools.preemptions.begin(workload, result, now)
        if isinstance(result, NoRoom) and result.reservation and group and group.fact:
            group.status = lifecycle.reserved(group.status, group.fact, result.reservation.domain, now)
        if isinstance(result, NoQuota) and result.keeps_quota and result.shortage.kind is ShortageKind.USED_UP:
            ask_again_at = self.lone_pods.make_way_for(workload, result.shortage, now)
            if math.isfinite(ask_again_at):
                self.attempts.retries.set(workload.key, ask_again_at)

    def _note_whether_room_is_known(self, now: float, is_known: bool) -> None:
        if is_known and not self.knows_room:
            self.groups.working_since = now
            self.world.dirty |= self._put_off
            self._put_off = {}
            self.waiting.queue.wake(self.waiting.queue.accounts)
        self.knows_room = is_known

    def _due_for_review(self) -> list[str]:
        lone = [key for key, grant in self.lone_pods.withdrawn.items() if self.fences.is_final(grant.fence)]
        return lone + self.groups.due_for_review() if self.knows_room else lone

    def _settle(self, now: float) -> None:
        self._pass_on_changes(now)
        while self.world.dirty:
            self._review(now)
            self._pass_on_changes(now)

    def _review(self, now: float) -> None:
        world = self.world
        keys, world.dirty = world.dirty, {}
        groups = [world.groups[key] for key in keys if key in world.groups]
        if not self.knows_room:
            self._put_off |= dict.fromkeys(group.key for group in groups)
            groups = []
        for group in groups:  # all room is taken before any placement is judged
            self.groups.take_stock(group, now)
        self._pass_on_changes(now)
        for group in groups:
            world.dirty.pop(group.key, None)
            self.groups.review(group, now)
        for key in keys:
            if not is_group_key(key):
                self.lone_pods.review(key, now)

    def _pass_on_changes(self, now: float) -> None:
        """Wakes the waiting work that a change may help, and marks the grants that it may harm."""
        ledger = self.world.ledger
        ledger.settle(now)
        self.pools.retime(now)
        changes, overdrawn = (
            self.world.room.take_changes(),
            {account for account in ledger.grown if account.is_overdrawn},
        )
        self.waiting.queue.wake(
            account
            for account in ledger.changed
            if ledger.pools or account.tenancy.has_ceilings or account in ledger.redefined  # or its use decides nothing
        )
        ledger.forget_changes()
        if changes:
            self.waiting.wake_by(changes, self.world.pools)
            self.stops.note_changes(changes)
        if changes.cluster.nodes:
            self.lone_pods.note_nodes_changed(changes.narrowed)
        if changes or overdrawn:
            self.groups.note_changes(changes, overdrawn)
        for account in overdrawn:
            self.lone_pods.note_overdrawn(account)
