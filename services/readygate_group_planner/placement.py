"""A placement, from its commit until its members have gone or its room may be reused."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from readygate.api.group import GroupStatus, PlacementRecord
from readygate.decisions.groups import Ask, awaits_group
from readygate.events.digest import digest
from readygate.events.facts import GroupFact, PodFact
from readygate.events.verdicts import PlacedMember, Placement
from readygate.events.watermark import CLOCK_SKEW, MAX_AGE
from readygate.kube.client import WRITE_TIMEOUT
from readygate.scheduling.cluster import demand
from readygate.scheduling.filters import may_use
from readygate.scheduling.indexes import domain_of
from readygate.scheduling.packing import Packing, pack
from readygate_group_planner.room import Room

# After we took a placement off the bus, the releaser may still send its first patch, and that may be slow to land.
WITHDRAWAL_TAKES = MAX_AGE + CLOCK_SKEW + WRITE_TIMEOUT
_UID_END = 12  # 48 random bits: enough to tell a group's members apart, and a third of the size


@dataclass(eq=False)
class OpenPlacement:
    record: PlacementRecord
    group: GroupFact  # as it was then: the placement outlives a deleted group
    generation: int
    domain: dict[str, str]
    nodes: dict[str, str]  # by member UID, in the order of release
    exposed: bool = False  # the releaser may have seen it
    begun: bool = False
    moved_at: float | None = None  # when it was first judged, or a member last left it
    left: int = 0  # how many were pending then
    stalled: bool = False  # withdrawn because nothing came of it
    withdrawn_at: float | None = None
    needs_check: bool = False  # the room around it has changed
    annotations: dict[str, str] = field(default_factory=dict)

    def pending(self, members: Mapping[str, PodFact]) -> list[PodFact]:
        return [pod for uid in self.nodes if (pod := members.get(uid)) and awaits_group(pod)]

    def note_progress(self, members: Iterable[PodFact]) -> None:
        if self.record.whole and not self.begun:
            self.begun = any(pod.seat and pod.seat.placement == self.record.id for pod in members)

    def is_void(self, pods_complete_at: float) -> bool:
        """Nothing can come of it any more, and the facts show all that did."""
        if self.withdrawn_at is None:
            return False
        return not self.exposed or pods_complete_at >= self.withdrawn_at + WITHDRAWAL_TAKES

    def event(self, members: Mapping[str, PodFact]) -> Placement:
        """Released members stay listed, so that a release causes no new event."""
        listed = (PlacedMember(members[uid].name, uid, node) for uid, node in self.nodes.items() if uid in members)
        return Placement(
            namespace=self.group.namespace,
            name=self.group.name,
            group_uid=self.group.uid,
            generation=self.generation,
            id=self.record.id,
            domain=self.domain,
            members=tuple(listed),
            whole=self.record.whole,
            begun=self.begun,
            pinned=self.record.pinned,
            annotations=self.annotations,
        )

    def answers(self, ask: Ask, pending: list[PodFact]) -> bool:
        """Whether its members are still the right ones to release."""
        if self.record.whole and (len(pending) < len(self.nodes) or len(pending) < ask.need):
            return False
        if (not self.record.whole and ask.whole) or set(ask.keys) != self.domain.keys():
            return False
        in_domain = ask.domain in (None, tuple(self.domain[key] for key in ask.keys))
        return in_domain and {pod.uid for pod in pending} <= {pod.uid for pod in ask.members}

    def still_fits(self, pending: list[PodFact], room: Room) -> bool:
        """With its members' room reserved."""
        keys, domain = tuple(self.domain), tuple(self.domain.values())
        for pod in pending:
            node = room.nodes.get(self.nodes[pod.uid])
            if node is None or node.name in room.unfit or domain_of(node, keys) != domain or may_use(pod.shape, node):
                return False
            if any(room.cluster.free(node.name).get(resource, 0) < 0 for resource, _ in demand(pod.shape)):
                return False
        shapes = {pod.shape for pod in pending}
        is_relational = any(each.affinity or each.anti_affinity or each.spread or each.host_ports for each in shapes)
        if not (is_relational or room.cluster.anti_affinities() or any(pod.claims for pod in pending)):
            return True
        others = room.cluster.domains(keys)[domain].keys() - self.nodes.values()
        packing = pack(room.cluster, pending, len(pending), keys, excluded=others, domains=[domain], candidates=0)
        return packing.placed or packing.gave_up


def open_new(group: GroupFact, generation: int, ask: Ask, packing: Packing, room: Room, now: float) -> OpenPlacement:
    domain = dict(zip(ask.keys, packing.domain or (), strict=True))
    by_node: dict[str, list[str]] = {}
    for uid, node in packing.nodes.items():
        by_node.setdefault(node, []).append(uid[-_UID_END:])
    record = PlacementRecord(
        id=digest(group.uid, now, packing.nodes),
        whole=ask.whole,
        pinned=_needs_pins([pod for pod in ask.members if pod.uid in packing.nodes], domain, room),
        nodes={node: tuple(ends) for node, ends in by_node.items()},
    )
    return OpenPlacement(record, group, generation, domain, packing.nodes)


def open_inherited(
    group: GroupFact, status: GroupStatus, record: PlacementRecord, members: Iterable[PodFact]
) -> OpenPlacement:
    """A member that is gone keeps its entry, so that the placement is seen to be no longer whole."""
    uids = {pod.uid[-_UID_END:]: pod.uid for pod in members}
    nodes = {uids.get(end, end): node for node, ends in record.nodes.items() for end in ends}
    domain = status.domain or {}
    return OpenPlacement(record, group, status.generation, domain, nodes, exposed=True, needs_check=True)


def _needs_pins(members: list[PodFact], domain: dict[str, str], room: Room) -> bool:
    """Pods of one shape can swap nodes without harm. A small pod on a large one's node would strand it."""
    if len({(pod.shape, frozenset(filter(None, _volume_reach(pod, room)))) for pod in members}) > 1:
        return True
    nodes, requests = room.cluster.domains(domain)[tuple(domain.values())], members[0].shape.requests
    return any(node in nodes and pod.shape.requests != requests for pod, node in room.reserved.values())


def _volume_reach(pod: PodFact, room: Room) -> Iterable[object]:
    return (room.cluster.claim(pod.namespace, claim) for claim in pod.claims)
