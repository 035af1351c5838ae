"""At most how many more members of one kind its hard spread constraints let in."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import permutations

from readygate.scheduling.filters.topology_spread import Skew
from readygate.scheduling.types import Node

_ROUNDS = 32  # each round only lowers a bound that is valid already, so stopping early is safe


def most_within_skews(skews: Sequence[Skew], rooms: Mapping[str, int], nodes: Mapping[str, Node]) -> int:
    """The skews must count the kind's own members, and no other member that is still to come."""
    keys = [skew.spread.topology_key for skew in skews]
    cells: Counter[tuple[str, ...]] = Counter()  # the room for each combination of values
    for name, room in rooms.items():
        values = tuple([nodes[name].labels.get(key, "") for key in keys])
        if all((key, value) in skew.counts for skew, key, value in zip(skews, keys, values, strict=True)):
            cells[values] += room
    limits = [_Limits(skew, _sum_by(cells, index)) for index, skew in enumerate(skews)]
    # Constraints hold each other down: a zone that takes few members leaves a host empty, which caps all hosts.
    pairs = [(limits[a], limits[b], _shares(cells, a, b)) for a, b in permutations(range(len(skews)), 2)]
    for _ in range(_ROUNDS):
        before = [each.total() for each in limits]
        for outer, inner, shares in pairs:
            outer.hold_down(inner, shares)
        if before == [each.total() for each in limits]:
            break
    return min(each.total() for each in limits)


class _Limits:
    """At most how many more members each domain of one constraint gets."""

    def __init__(self, skew: Skew, room: Counter[str]) -> None:
        self.skew = skew
        self.now = {value: count for (_, value), count in skew.counts.items()}
        self.more = {value: room[value] for value in self.now}
        self._cap(self._lowest())

    def total(self) -> int:
        return sum(self.more.values())

    def hold_down(self, inner: "_Limits", shares: Mapping[str, Mapping[str, int]]) -> None:
        """`shares` has, for each of these domains, its room in each of the other constraint's."""
        for value, share in shares.items():
            self.more[value] = min(self.more[value], sum(min(room, inner.more[each]) for each, room in share.items()))
        self._cap(self._lowest())
        lowest = inner._lowest()
        spans = Counter(each for share in shares.values() for each in share)
        for value, share in shares.items():
            # The inner domains that lie wholly in this one must be raised together, with what this one gets.
            counts = sorted(inner.now[each] for each in share if spans[each] == 1)
            available = self.more[value]
            for size, count in enumerate(counts, start=1):
                available += count
                lowest = min(lowest, available // size)
        inner._cap(lowest)

    def _lowest(self) -> int:
        """The highest that the minimum over all domains can get."""
        return min(self.now[value] + self.more[value] for value in self.now) if self.skew.has_enough_domains else 0

    def _cap(self, lowest: int) -> None:
        highest = lowest + self.skew.spread.max_skew
        self.more = {value: max(0, min(more, highest - self.now[value])) for value, more in self.more.items()}


def _sum_by(cells: Mapping[tuple[str, ...], int], index: int) -> Counter[str]:
    sums: Counter[str] = Counter()
    for values, room in cells.items():
        sums[values[index]] += room
    return sums


def _shares(cells: Mapping[tuple[str, ...], int], outer: int, inner: int) -> Mapping[str, Mapping[str, int]]:
    shares: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for values, room in cells.items():
        shares[values[outer]][values[inner]] += room
    return shares
