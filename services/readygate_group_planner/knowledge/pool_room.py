"""One pool's room: what it offers, which of its nodes have some free, and what runs in it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set

from readygate.events.facts import PodFact
from readygate.quota import Pool
from readygate.scheduling.types import Amounts
from readygate_group_planner.knowledge.room import Room

MOST_LEVELS = 3
MOST_SIZES_REMEMBERED = 64


class PoolRoom:
    def __init__(self, pool: Pool, room: Room) -> None:
        self.pool = pool
        self.name = pool.name
        self.capacity: Counter[str] = Counter()
        self.largest: dict[str, int] = {}  # the most that one node has
        self.outside: set[str] = set()  # other nodes that have its resources, and so must be closed to its work
        self.levels: tuple[str, ...] = ()  # the labels that divide it, such as its racks, the finest first
        self.running: dict[str, dict[str, PodFact]] = {}  # its pods that have a node, by namespace and UID
        self.version = 0  # goes up with every change
        self.freed_version = 0  # the room's, when some last appeared here
        self._room = room
        self._free: dict[str, float] = {}  # of each usable node that has any: see `size_of`
        self._by_free: dict[float, set[str]] = {}
        self._free_by_level: list[Counter[str | None]] = []
        self._pods_on: dict[str, list[PodFact]] = {}
        self._granted: dict[Amounts, float] = {}  # when work of each size last went

    @property
    def open_nodes(self) -> Mapping[str, float]:
        return self._free

    def size_of(self, amounts: Mapping[str, int]) -> float:
        """In whole nodes, for comparing."""
        return sum([max(amounts.get(name, 0), 0) / most for name, most in self.largest.items()])

    def could_use_any(self, nodes: Set[str]) -> bool:
        return not nodes <= self.outside

    def has_open_node(self, pod: PodFact) -> bool:
        return max(self._by_free, default=0.0) >= self.size_of(dict(self.pool.amounts_of(pod))) - 1e-9

    def tightest_first(self, at_least: float) -> Iterator[str]:
        """Its open nodes: the fullest first, and of those, the ones in the fullest rack."""
        for free in sorted(free for free in self._by_free if free >= at_least - 1e-9):
            names = self._by_free[free]
            first = min(names, key=self._surroundings)
            yield first
            yield from sorted(names - {first}, key=self._surroundings)  # seldom needed

    def note_granted(self, amounts: Mapping[str, int], now: float) -> None:
        key = tuple(amounts.items())
        self._granted.pop(key, None)
        self._granted[key] = now
        if len(self._granted) > MOST_SIZES_REMEMBERED:
            del self._granted[next(iter(self._granted))]

    def has_granted_less(self, amounts: Mapping[str, int], since: float) -> bool:
        size = self.size_of(amounts)
        return any(at > since and self.size_of(dict(each)) < size for each, at in self._granted.items())

    def survey(self) -> None:
        """After nodes have come, gone or changed."""
        room, pool = self._room, self.pool
        offers = {name: pool.measure(room.cluster.allocatable(name)) for name in room.nodes}
        self.outside = {name for name, offer in offers.items() if name not in pool.nodes and any(offer.values())}
        self.capacity, usable = Counter(), Counter[str]()
        for name in pool.nodes:
            self.capacity.update(offers[name])
            if self._is_usable(name):
                usable.update(offers[name])
        pool.usable = {resource: usable[resource] for resource in pool.spec.resources}
        self.largest = {each: max(offers[name][each] for name in pool.nodes) for each in +self.capacity}
        self.levels = self._dividing_labels()
        self._free, self._by_free, self._free_by_level = {}, {}, [Counter() for _ in self.levels]
        for name in sorted(pool.nodes | self._pods_on.keys()):
            self.recount(name)
        self.freed_version = room.version

    def recount(self, name: str) -> None:
        """After pods have come to a node or left it."""
        pool, cluster = self.pool, self._room.cluster
        self.version += 1
        for pod in self._pods_on.pop(name, ()):
            # One that was planned for this node and bound to another may have been counted there already.
            if self.running.get(pod.namespace, {}).get(pod.uid) is pod:
                del self.running[pod.namespace][pod.uid]
                if not self.running[pod.namespace]:
                    del self.running[pod.namespace]
        if name not in pool.nodes:
            return
        if pods := [
            pod for pod in self._room.pods_on(name) if pod.node_name and not pod.daemon and pool.amounts_of(pod)
        ]:
            self._pods_on[name] = pods
        for pod in pods:
            self.running.setdefault(pod.namespace, {})[pod.uid] = pod
        self._set_free(name, self.size_of(pool.measure(cluster.free(name))) if self._is_usable(name) else 0.0)

    def _set_free(self, name: str, free: float) -> None:
        if (before := self._free.pop(name, 0.0)) > 0:
            self._by_free[before].remove(name)
            if not self._by_free[before]:
                del self._by_free[before]
        if free > 0:
            self._free[name] = free
            self._by_free.setdefault(free, set()).add(name)
        labels = self._room.nodes[name].labels
        for level, totals in zip(self.levels, self._free_by_level, strict=True):
            totals[labels.get(level)] += round((free - before) * 1_000_000)

    def _surroundings(self, name: str) -> tuple[object, ...]:
        labels = self._room.nodes[name].labels
        return *[
            totals[labels.get(level)] for level, totals in zip(self.levels, self._free_by_level, strict=True)
        ], name

    def _is_usable(self, name: str) -> bool:
        return name not in self._room.unfit and not self._room.nodes[name].unschedulable

    def _dividing_labels(self) -> tuple[str, ...]:
        """No setting names the racks. But a label that all nodes have, with values that several share, is like them."""
        values: dict[str, list[str]] = {}
        for name in self.pool.nodes:
            for key, value in self._room.nodes[name].labels.items():
                values.setdefault(key, []).append(value)
        size = len(self.pool.nodes)
        counts = {key: len(set(each)) for key, each in values.items() if len(each) == size}
        return tuple(sorted((key for key in counts if 1 < counts[key] < size), key=lambda key: (-counts[key], key)))[
            :MOST_LEVELS
        ]
