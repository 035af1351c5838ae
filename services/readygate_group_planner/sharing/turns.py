"""Which of the workloads that have waited long may reserve.

Reserved nodes stand idle until all are free, and they bind tenants that come later with a better right. So a pool has
only a few reservations at a time.
"""

import math
from operator import attrgetter

from readygate.api.pool import Grounds
from readygate.quota import Allowance, Usage, demand_of
from readygate.timers import Timers
from readygate_group_planner.deciding.reservations import Reservations
from readygate_group_planner.knowledge.pool_room import PoolRoom
from readygate_group_planner.knowledge.workload import Query, Workload
from readygate_group_planner.knowledge.world import World
from readygate_group_planner.sharing.search import Binding
from readygate_group_planner.sharing.slots import is_stalled

MOST_IN_TURN = 3  # for the first in the pool's order
MOST_PASSED_OVER = 4  # for the oldest that need several nodes, and that smaller work has passed
PART_FOR_PASSED_OVER = 1 / 6  # of the pool: several of those together take no more
MOST_IN_A_POOL = 64  # more urgent work reserves in spite of the limits above


class ReservationTurns:
    def __init__(self, reservations: Reservations, retries: Timers) -> None:
        self._reservations = reservations
        self._retries = retries
        self._passed_over: dict[str, tuple[PoolRoom, Workload]] = {}  # those that have no reservation yet
        self._lacking_room: dict[str, tuple[PoolRoom, Workload]] = {}  # all that have waited long for it
        self._not_passed_yet: dict[str, dict[PoolRoom, float]] = {}  # those that need several nodes, with their sizes

    def forget(self, key: str) -> None:
        self._not_passed_yet.pop(key, None)
        self.note_nothing_to_reserve(key)

    def note_nothing_to_reserve(self, key: str) -> None:
        self._passed_over.pop(key, None)
        self._lacking_room.pop(key, None)

    def grounds_for(self, workload: Workload, query: Query, pool: PoolRoom, binding: Binding) -> Grounds | None:
        """Call it in the pool's order."""
        self._lacking_room[workload.key] = pool, workload
        held = self._reservations.held.get(workload.key)
        if held and held.slot and held.slot.pool is pool and not held.is_firm:
            return held.slot.grounds
        slots = [each.slot for each in binding.values() if each.slot]
        if (
            sum(each.slot is not None and each.slot.pool is pool for each in self._reservations.held.values())
            >= MOST_IN_A_POOL
        ):
            return None
        amounts = query.pool_amounts
        size = pool.size_of(amounts)
        needs_several_nodes = size > len(amounts)
        if needs_several_nodes and not pool.has_granted_less(amounts, workload.queued_since):
            self._not_passed_yet.setdefault(workload.key, {})[pool] = size
        elif needs_several_nodes:
            self._passed_over[workload.key] = pool, workload
            sizes = [pool.size_of(each.amounts) for each in slots if each.grounds == "PassedOver"]
            room_left = PART_FOR_PASSED_OVER * pool.size_of(pool.pool.usable) - sum(sizes)
            if not sizes or (len(sizes) < MOST_PASSED_OVER and size <= room_left):
                rivals = (other for its_pool, other in self._passed_over.values() if its_pool is pool)
                if min(rivals, key=attrgetter("age")) is workload:
                    del self._passed_over[workload.key]
                    return "PassedOver"
        if sum(each.grounds == "InTurn" for each in slots) < MOST_IN_TURN:
            self._passed_over.pop(workload.key, None)
            return "InTurn"
        return None

    def note_granted(self, pool: PoolRoom, size: float, now: float) -> None:
        """A grant frees nothing, so it would not give those that it passed the turn in which they may now reserve."""
        for key, sizes in self._not_passed_yet.items():
            if sizes.get(pool, 0.0) > size:
                self._retries.set_earlier(key, now)

    def has_spare_turn(self, workload: Workload, binding: Binding, grounds: Grounds | None) -> bool:
        """While all that are in turn wait behind services, one more may reserve, for as long as it does not too.

        Otherwise they would keep all other work from reserving for ever. `grounds` is the answer of `grounds_for`.
        """
        held = self._reservations.held.get(workload.key)
        own = held.slot if held and grounds == "InTurn" else None
        if grounds and not own:
            return False
        slots = (each.slot for each in binding.values() if each.slot and each.slot.grounds == "InTurn")
        ahead = [each for each in slots if own is None or each.place < own.place]
        return MOST_IN_TURN <= len(ahead) < MOST_IN_A_POOL and all(map(is_stalled, ahead))

    def may_await_quota(self, workload: Workload, pool: PoolRoom) -> bool:
        """A tenant's next workload may, unless that would keep the tenant's nodes from others who wait for room."""
        for key, reservation in self._reservations.held.items():
            if (slot := reservation.slot) and slot.account is workload.account and slot.grounds == "AwaitingQuota":
                return key == workload.key
        return not any(
            each is pool and other.account is not workload.account for each, other in self._lacking_room.values()
        )


def quota_is_free_at(
    world: World, workload: Workload, pool: PoolRoom, allowance: Allowance, now: float
) -> tuple[float, set[str]]:
    """When enough of its tenant's work in the pool is sure to have ended, and the nodes on which that work runs."""
    account, timetable = workload.account, world.pools.timetable
    own = [
        (timetable.end_of(pod, now), pod)
        for namespace, pods in pool.running.items()
        if world.ledger.account_of(namespace) is account
        for pod in pods.values()
    ]
    used, limits, nodes = Usage(dict(account.used.amounts)), account.tenancy.limits, set[str]()
    for end, pod in sorted(own, key=lambda each: each[0]):
        used.remove(demand_of([pod], limits) + pool.pool.demand_of([pod]))
        nodes.add(pod.node_name)
        if not used.exceeded_by(workload.demand_in(pool), limits, allowance.kept):
            return end, nodes.union(pod.node_name for its_end, pod in own if its_end <= end)
    return math.inf, nodes
