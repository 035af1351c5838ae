"""Tries a workload in its pools: for room that is free, then for room that it may take back, then for a reservation."""

import math
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from readygate.api.pool import Grounds
from readygate.api.reasons import Obstacle, Reason
from readygate.quota import Allowance, Shortage, ShortageKind, Turn
from readygate.quota.amounts import PROTECTED, ceiling_of
from readygate.quota.shares import stays_within_guarantee
from readygate.scheduling.domain import Domain
from readygate.timers import Timers
from readygate_group_planner.deciding.jobs import Jobs
from readygate_group_planner.deciding.outlook import Outlook
from readygate_group_planner.deciding.reservations import Reservation, Reservations, Slot
from readygate_group_planner.deciding.results import (
    HOPELESS,
    Confinement,
    Deferred,
    Fits,
    Never,
    NoQuota,
    NoRoom,
    Result,
)
from readygate_group_planner.deciding.search import RoomSearch
from readygate_group_planner.knowledge.ages import urgency_of
from readygate_group_planner.knowledge.keys import namespace_of
from readygate_group_planner.knowledge.pool_room import PoolRoom
from readygate_group_planner.knowledge.terms import OVERDUE_AFTER
from readygate_group_planner.knowledge.workload import Query, Workload
from readygate_group_planner.knowledge.world import World
from readygate_group_planner.sharing.claims import Claims
from readygate_group_planner.sharing.confinement import confine
from readygate_group_planner.sharing.search import NEVER, Binding, Opening, PoolSearch
from readygate_group_planner.sharing.slots import Slots, is_stalled, patience_of
from readygate_group_planner.sharing.turns import ReservationTurns, quota_is_free_at

LOOKS_PAST_A_STALL_EVERY = 600.0


class _Try(NamedTuple):
    """A workload in one of its pools."""

    pool: PoolRoom
    query: Query
    binding: Binding
    shortage: Shortage | None


class PoolAttempts:
    def __init__(
        self,
        world: World,
        reservations: Reservations,
        search: RoomSearch,
        outlook: Outlook,
        jobs: Jobs,
        retries: Timers,
        reserve_after: float,
    ) -> None:
        timetable = world.pools.timetable
        self.slots = Slots(world.room, timetable, reservations, outlook, jobs)
        self.claims = Claims(world, reservations, jobs, retries)
        self.turns = ReservationTurns(reservations, retries)
        self._search = PoolSearch(world.room, timetable, reservations, search, jobs)
        self._world = world
        self._reservations = reservations
        self._outlook = outlook
        self._retries = retries
        self._reserve_after = reserve_after
        self._stalled_at: WeakKeyDictionary[Query, float] = WeakKeyDictionary()

    def make(
        self,
        turn: Turn[Workload],
        pools: tuple[PoolRoom, ...],
        allowance: Allowance,
        deferral: Obstacle | None,
        now: float,
    ) -> Result:
        """Raises StillRunning."""
        workload = turn.work
        self.turns.forget(workload.key)
        tries, open_until, request = [], NEVER, workload.request
        for pool in pools:
            query = workload.query(None, pool)
            tries.append(
                tried := _Try(pool, query, self._binding(workload, query, pool), _shortage(workload, pool, allowance))
            )
            if tried.shortage:
                continue
            if deferral:
                return Deferred(deferral, pool)
            if len(request.members) > request.need:
                query = workload.query(allowance.most_of(request.members, pool.pool), pool)
            opening = self._search.find(query, pool, tried.binding, workload.term.ends_by(now), now)
            if opening.packing:
                return self._fits(workload, query, tried, opening)
            open_until = max(open_until, opening.until)
        if not turn.is_head:
            return NoRoom(open_until=open_until)
        result = self._waiting(workload, tries, allowance, open_until, now)
        if (reprieve := self.claims.reprieve_for(workload.key)) and isinstance(result, NoRoom | NoQuota):
            return replace(result, reprieve=reprieve)
        return result

    def _binding(self, workload: Workload, query: Query, pool: PoolRoom, to_reserve: bool = False) -> Binding:
        """In a pool a reservation binds everyone, apart from replacements, groups that move and more urgent work."""
        reservations, binding = self._reservations, {}
        may_reclaim = self.claims.may_reclaim(workload, query, pool)
        for key, reservation in reservations.held.items():
            slot = reservation.slot
            if slot and slot.pool is not pool:
                continue
            if slot is None or reservation.is_firm or workload.ranks_as_replacement:
                binds = reservations.binds_by_rank(key, query)
            elif slot.account is workload.account:
                binds = key != workload.key and urgency_of(reservation.rank) <= urgency_of(workload.rank)
                if binds and may_reclaim and not to_reserve and self._waits_to_borrow(slot):
                    binds = False  # or it could keep its own tenant from its guarantee for ever
            else:
                binds = not may_reclaim or stays_within_guarantee(pool.pool, slot.account, slot.amounts)
            if binds:
                binding[key] = reservation
        return binding

    def _waits_to_borrow(self, slot: Slot) -> bool:
        """Whether it is too large to reclaim, and waits for work of another tenant that may never end."""
        blockers = (self._world.ledger.account_of(namespace_of(key)) for key in slot.blocked_by)
        is_blocked = any(account is not slot.account for account in blockers)
        return is_blocked and not stays_within_guarantee(slot.pool.pool, slot.account, slot.amounts)

    def _fits(self, workload: Workload, query: Query, tried: _Try, opening: Opening) -> Fits:
        assert opening.packing
        fits = Fits.of(query.request, opening.packing)
        confinement = self._confinement(tried, set(fits.nodes.values()), fits.domain)
        is_backfill = math.isfinite(opening.until)
        use_by = workload.term.latest_release(opening.until) if is_backfill else math.inf
        return Fits(fits.members, fits.domain, fits.nodes, confinement, is_backfill, use_by)

    def _confinement(self, tried: _Try, nodes: set[str], domain: Domain) -> Confinement:
        reserved = (name for each in tried.binding.values() for name in each.shares)
        return confine(self._world.room, tried.pool, nodes, domain, reserved)

    def _waiting(
        self, workload: Workload, tries: list[_Try], allowance: Allowance, open_until: float, now: float
    ) -> Result:
        hopeful = [each for each in tries if not (each.shortage and each.shortage.kind is ShortageKind.TOO_LOW)]
        possible = [each for each in hopeful if self._could_ever_fit(workload, each.query, now)]
        if len(possible) > 1 and (held := self._reservations.held.get(workload.key)):
            possible.sort(key=lambda each: not (held.slot and held.slot.pool is each.pool))
        for pool, _, binding, shortage in possible:
            may_claim = self.claims.are_possible(workload, pool)
            if may_claim and (preempts := self.claims.attempt(workload, pool, binding, allowance, shortage, now)):
                return preempts
        for each in hopeful if not workload.is_group else ():
            is_released = each.pool.pool.spec.when_full == "Release" and not each.shortage
            if is_released and (each in possible or not any(each.pool.pool.usable.values())):
                return Fits(workload.request.members, confinement=self._confinement(each, set(), Domain()))
        if within := [each for each in possible if not each.shortage]:
            result = NoRoom(None, False, within[0].pool, open_until)
            for each in within:
                if reservation := self._await_room(workload, each, now, unless_stalled=result.reservation is not None):
                    result = NoRoom(reservation, True, each.pool, open_until)
                    if not is_stalled(reservation.slot):
                        break
            return result
        for each in hopeful:
            may_get_nodes = workload.expects_nodes or each.pool.pool.spec.when_full == "Release"
            if each.shortage and (each in possible or may_get_nodes):
                if each.shortage.kind is ShortageKind.SHRUNK:  # nobody knows when the nodes are back
                    return NoQuota(each.shortage, keeps_quota=not _exceeds_guarantee(workload, each), pool=each.pool)
                reservation = self._await_quota(workload, each, allowance, now) if each in possible else None
                return NoQuota(each.shortage, keeps_quota=True, pool=each.pool, reservation=reservation)
        if not hopeful:
            return Never(Obstacle(Reason.QUOTA_EXCEEDED, str(tries[0].shortage)))
        if workload.expects_nodes:
            return NoRoom(keeps_quota=True, pool=hopeful[0].pool)
        return Never(HOPELESS, lacks_room=True, pool=hopeful[0].pool)

    def _could_ever_fit(self, workload: Workload, query: Query, now: float) -> bool:
        could, ask_again_at = self._outlook.could_ever_fit(workload, query, now)
        self._retries.set_earlier(workload.key, ask_again_at)
        return could

    def _await_room(self, workload: Workload, tried: _Try, now: float, unless_stalled: bool) -> Reservation | None:
        if workload.request.replaces:
            return self._outlook.reserve(workload, tried.query, None, now)
        if not self._has_waited(workload, tried.pool, now):
            return None
        grounds = self.turns.grounds_for(workload, tried.query, tried.pool, tried.binding)
        is_spare = self.turns.has_spare_turn(workload, tried.binding, grounds)
        if not (grounds or is_spare):
            return None
        if not (is_spare or unless_stalled):
            return self._reserve(workload, tried, grounds or "InTurn", now)
        if now < self._stalled_at.get(tried.query, -math.inf) + LOOKS_PAST_A_STALL_EVERY:
            return None
        reservation = self._reserve(workload, tried, grounds or "InTurn", now)
        if reservation and not is_stalled(reservation.slot):
            return reservation
        self._stalled_at[tried.query] = now
        return None

    def _await_quota(self, workload: Workload, tried: _Try, allowance: Allowance, now: float) -> Reservation | None:
        """Only for the sake of a start time, and so only on nodes where the work runs whose quota it waits for."""
        if workload.request.replaces or not self._has_waited(workload, tried.pool, now):
            return None
        if not self.turns.may_await_quota(workload, tried.pool):
            return None
        free_at, nodes = quota_is_free_at(self._world, workload, tried.pool, allowance, now)
        if math.isinf(free_at):
            return None
        reservation = self._reserve(workload, tried, "AwaitingQuota", now, free_at, nodes)
        return reservation if reservation and reservation.slot and not reservation.slot.blocked_by else None

    def _has_waited(self, workload: Workload, pool: PoolRoom, now: float) -> bool:
        own = pool.pool.spec.reserve_after
        reserves_at = workload.queued_since + (self._reserve_after if own is None else own)
        if now < reserves_at and workload.key not in self._reservations.held:
            self._retries.set_earlier(workload.key, reserves_at)
            return False
        return True

    def _reserve(
        self,
        workload: Workload,
        tried: _Try,
        grounds: Grounds,
        now: float,
        not_before: float = 0.0,
        among: set[str] | None = None,
    ) -> Reservation | None:
        (pool, query, binding, _), reservations = tried, self._reservations
        if pool.pool.spec.reclaim:  # two of one tenant must not take each other's reservation by turns
            binding = self._binding(workload, query, pool, to_reserve=True)
        outlasted_before, patient_until = patience_of(workload.queued_since, now)
        amounts, place = query.pool_amounts, reservations.next_place
        slot = Slot(pool, workload.account, amounts, workload.term, grounds, place, not_before, outlasted_before)
        reservation = self.slots.reserve(workload, query, slot, binding, now, among)
        if reservation is None or reservation.slot is None:
            self.turns.note_nothing_to_reserve(workload.key)
            return None
        if reservation.slot.blocked_by:
            self._retries.set_earlier(workload.key, patient_until)
        if now < (overdue_at := reservation.slot.opens_at + OVERDUE_AFTER):
            self._retries.set_earlier(workload.key, overdue_at)
        if reservation is reservations.held.get(workload.key):
            return reservation
        return replace(reservation, displaces=reservations.beside(workload.key, reservation).difference(binding))


def _shortage(workload: Workload, pool: PoolRoom, allowance: Allowance) -> Shortage | None:
    shortage, account = allowance.shortage(workload.demand_in(pool)), workload.account
    if not workload.is_protected or (shortage and shortage.kind is ShortageKind.TOO_LOW):
        return shortage
    # It comes before other ceilings, since stopping the tenant's lesser work would not help.
    for resource, amount in workload.query(None, pool).pool_amounts.items():
        counter = pool.pool.counter(resource, PROTECTED)
        guarantee = pool.pool.guarantees.get(account.name, {}).get(resource, 0)
        has_shrunk = guarantee != ceiling_of(counter, account.tenancy.limits)
        if has_shrunk and account.used.amounts.get(counter, 0) + amount > guarantee:
            return Shortage(account.name, (counter,), ShortageKind.SHRUNK)
    return shortage


def _exceeds_guarantee(workload: Workload, tried: _Try) -> bool:
    """Even with nothing else active."""
    guarantee = tried.pool.pool.guarantees.get(workload.account.name, {})
    return any(amount > guarantee.get(resource, 0) for resource, amount in tried.query.pool_amounts.items())
