"""The writes that the releaser decides on, and how they can end."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from readygate.api import records
from readygate.api.records import Deadline, Evidence, Seat
from readygate.decisions.pod_patches import Patch, decision_patch, release_patch
from readygate.events.facts import PodFact
from readygate.events.verdicts import PlacedMember, Placement
from readygate.services import GATE_RELEASER


class Outcome(Enum):
    WRITTEN = auto()
    SUPERSEDED = auto()  # the pod, the evidence or our lease has changed, and nothing was written
    REFUSED = auto()
    UNKNOWN = auto()  # it may have been written, or may still be


@dataclass(slots=True, eq=False)
class Release:
    pod: PodFact
    tenant: str
    gates: tuple[str, ...]
    evidence: tuple[Evidence, ...] = ()
    inputs: frozenset[str] = frozenset()
    valid_until: float = math.inf
    placement: Placement | None = None
    member: PlacedMember | None = None
    unit: str = ""
    taken_at: float = 0.0
    followers: list["Release"] = field(default_factory=list)  # the rest of its gang, which goes once this one has
    must_finish: bool = False  # its gang has begun, so no evidence or limit stops it
    is_due: bool = False  # it must finish, and is neither being written nor backing off
    in_doubt: bool = False
    failures: int = 0

    def patch(self, pod: PodFact, now: float) -> Patch:
        placement, member = self.placement, self.member
        if not (placement and member):
            return release_patch(
                pod, self.gates, records.change("Released", now, GATE_RELEASER, "", self.evidence, self.tenant)
            )
        evidence = (*self.evidence, Evidence(kind="PodGroup", name=placement.name, version=placement.id))
        seat = Seat(
            group_uid=placement.group_uid,
            generation=placement.generation,
            placement=placement.id,
            domain=placement.domain,
            node=member.node,
        )
        change = records.change("Released", now, GATE_RELEASER, "", evidence, self.tenant)
        return release_patch(pod, self.gates, change, seat, placement.pinned, placement.annotations)


@dataclass(slots=True, eq=False)
class Expiry:
    pod: PodFact
    tenant: str
    gate: str
    action: str  # DeadlineExtended, Expired or Cancelled
    reason: str
    evidence: tuple[Evidence, ...]
    deadlines: dict[str, Deadline]

    def patch(self, pod: PodFact, now: float) -> Patch:
        change = records.change(self.action, now, GATE_RELEASER, self.reason, self.evidence, self.tenant)
        expired = self.action != "DeadlineExtended"
        return decision_patch(pod, change, self.deadlines, expired or None, cancel=self.action == "Cancelled")


Write = Release | Expiry
