"""Verdicts and placements: decisions on their way to a writer."""

from dataclasses import dataclass, field

from readygate.api.records import Evidence
from readygate.scheduling.types import Taint


@dataclass(frozen=True, slots=True, kw_only=True)
class TaintChange:
    """What one rule does in a verdict, for the Event and the metrics."""

    rule: str
    action: str  # the Event's reason
    message: str
    caused_at: float = 0.0  # when the condition changed, if one did


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeVerdict:
    """The write that a node needs. A node that is as the rules want it has no verdict."""

    name: str
    uid: str
    resource_version: str
    basis: str
    heartbeats: dict[str, float] = field(default_factory=dict)  # the stale ones; a newer one voids the verdict
    taints: tuple[Taint, ...] = ()  # all that the node had when it was judged
    add: tuple[Taint, ...] = ()
    lift: tuple[Taint, ...] = ()
    annotations: dict[str, str | None] = field(default_factory=dict)
    changes: tuple[TaintChange, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class UnmetRequirement:
    index: int  # in the policy's requirements
    reason: str
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PodVerdict:
    """One policy's answer for all the pods that wait for the same thing."""

    policy_uid: str
    policy_generation: int
    unmet: tuple[UnmetRequirement, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    valid_until: float | None = None
    inputs: tuple[str, ...] = ()  # the watermarks that must be fresh for it to count
    progressed_at: float = 0.0  # when one of its requirements last came to hold


@dataclass(frozen=True, slots=True)
class PlacedMember:
    name: str
    uid: str
    node: str = ""  # empty: any node of the domain


@dataclass(frozen=True, slots=True, kw_only=True)
class Placement:
    """Members of one group, and where they go. A group has at most one at a time."""

    namespace: str
    name: str
    group_uid: str
    generation: int = 0
    id: str
    domain: dict[str, str] = field(default_factory=dict)
    members: tuple[PlacedMember, ...] = ()
    # All or none: once one member carries this id in its seat, the others follow whatever the evidence does.
    # False for those that join a group later; each of them is released like a single pod.
    whole: bool = True
    begun: bool = False  # the planner has seen a member go, perhaps one that is gone again
    # False: the group would fit but for its tenant's limits. Nothing is released or reserved, but the releaser keeps
    # its place in the tenant's queue, so that single pods cannot starve it.
    committed: bool = True
    pinned: bool = False  # the nodes are required, not preferred
    annotations: dict[str, str] = field(default_factory=dict)  # for each member
