"""One tenant's queue: who goes next, or which limit stops them."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from readygate.decisions.tenants import (
    ACTIVE,
    BATCH,
    Demand,
    Tenancy,
    Usage,
    has_room_in_flight,
    never_fits,
    queue_order,
)
from readygate.rate import TokenBucket
from readygate_gate_releaser.writes import Release

Order = tuple[bool, int, float, int, str]
_serial = itertools.count()


@dataclass(slots=True, eq=False)
class Unit:
    """What is released in one go: a pod, or a gang."""

    key: str
    releases: list[Release]
    demand: Demand
    inputs: frozenset[str]
    has_failed: bool = False
    only_keeps_place: bool = False  # a gang that the planner will place once the limits allow it

    @property
    def order(self) -> Order:
        """Pods whose writes fail go last, so that they cannot use up the tenant's turns."""
        return self.has_failed, *queue_order([release.pod for release in self.releases])


@dataclass
class _Lane:
    """Units that the same limits let through or stop. Only the head needs a look, however many wait."""

    heap: list[tuple[Order, int, Unit]] = field(default_factory=list)  # removed units stay until they surface
    size: int = 0
    pods: int = 0


class TenantQueue:
    def __init__(self, tenancy: Tenancy) -> None:
        self.tenancy = tenancy
        self.usage = Usage()
        self.in_flight = 0
        self.unschedulable = 0
        self.bucket = TokenBucket(0.0)
        self.served_since: float | None = None
        self.finishing: dict[str, Release] = {}  # members of gangs that have begun
        self.limited_by = ""
        self.ready_at = math.inf  # when the rate will let the head go
        self.not_before = 0.0
        self.failures_in_a_row = 0
        self.last_error = ""
        self.last_error_at = -math.inf
        self.last_release: float | None = None
        self.virtual_time = 0.0
        self._units: dict[str, Unit] = {}
        self._lanes: dict[tuple[Demand, frozenset[str]], _Lane] = {}

    @property
    def has_work(self) -> bool:
        return bool(self._units or self.finishing)

    def queued_pods(self) -> tuple[int, int]:
        """Those that can go in time, and those that never can."""
        never = sum(lane.pods for (demand, _), lane in self._lanes.items() if never_fits(demand, self.tenancy.limits))
        return sum(lane.pods for lane in self._lanes.values()) - never, never

    def add(self, unit: Unit) -> None:
        self._units[unit.key] = unit
        lane = self._lanes.setdefault((unit.demand, unit.inputs), _Lane())
        heapq.heappush(lane.heap, (unit.order, next(_serial), unit))
        lane.size += 1
        lane.pods += len(unit.releases)

    def remove(self, key: str) -> None:
        if unit := self._units.pop(key, None):
            lane = self._lanes[unit.demand, unit.inputs]
            lane.size -= 1
            lane.pods -= len(unit.releases)
            if not lane.size:
                del self._lanes[unit.demand, unit.inputs]
            elif len(lane.heap) > 2 * lane.size + 16:
                lane.heap = sorted(entry for entry in lane.heap if self._units.get(entry[2].key) is entry[2])
        if not self._units:
            self.limited_by = ""

    def take(self, now: float, is_proven: Callable[[frozenset[str]], bool]) -> Unit | None:
        """The next unit, paid for in tokens. The caller adds it to `usage` and `in_flight`."""
        limits, kept = self.tenancy.limits, Usage()
        self.limited_by, self.ready_at = "", math.inf
        for unit in self._heads():
            if never_fits(unit.demand, limits) or not is_proven(unit.inputs):
                continue
            exceeded = self.usage.exceeded_by(unit.demand, limits, kept)
            if not exceeded and not unit.only_keeps_place:
                return unit if self._pay_for(unit, now) else None
            # Those behind may pass only with what this one doesn't need, or small pods could starve it for ever.
            # One that waits for its own batch keeps nothing from other batches.
            own_batch = [name for name in exceeded if name.startswith(BATCH)]
            kept.add(tuple(each for each in unit.demand if not own_batch or each[0] in own_batch))
            self.limited_by = self.limited_by or next(iter(own_batch or exceeded), "")
            if ACTIVE in exceeded and not own_batch:
                break  # every pod counts toward maxActive, so nobody behind can pass
        return None

    def _heads(self) -> Iterator[Unit]:
        heads = []
        for lane in self._lanes.values():
            while self._units.get(lane.heap[0][2].key) is not lane.heap[0][2]:
                heapq.heappop(lane.heap)
            heads.append(lane.heap[0])
        heapq.heapify(heads)
        while heads:
            yield heapq.heappop(heads)[2]

    def _pay_for(self, unit: Unit, now: float) -> bool:
        limits, size = self.tenancy.limits, len(unit.releases)
        # A gang goes whole even if it is larger than a limit: alone in flight, and with the bucket going into debt.
        if not has_room_in_flight(self.in_flight, size, limits):
            self.limited_by = "maxInFlight"
            return False
        self.bucket.refill(now, limits.releases_per_second, limits.burst)
        if (lacking := min(size, limits.burst) - self.bucket.tokens) > 1e-6:
            self.limited_by, self.ready_at = "releasesPerSecond", now + lacking / limits.releases_per_second
            return False
        self.bucket.tokens -= size
        self.remove(unit.key)
        return True
