"""The parts of nodes and pods that decide where a pod can run.

These values travel on the bus inside facts, so fields are only ever added, each with a default.
Amounts are integers in kube-scheduler's units: millicores for `cpu`, whole units (bytes, devices) for the rest.
"""

from dataclasses import dataclass, field

Pairs = tuple[tuple[str, str], ...]
Amounts = tuple[tuple[str, int], ...]


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    effect: str
    value: str = ""
    time_added: str | None = None  # kept so that a rewrite of the atomic taint list changes no other taint


@dataclass(frozen=True, slots=True)
class PodShape:
    """What a pod asks of a node. Hashable: pods with equal shapes share one, and every result derived from it."""

    requests: Amounts = ()  # sorted by name, without zeros
    node_selector: Pairs = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    name: str
    labels: dict[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    allocatable: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    namespace: str
    name: str
    uid: str
    labels: dict[str, str] = field(default_factory=dict)
    shape: PodShape = PodShape()
    node_name: str = ""
    deleted_at: float | None = None  # deletionTimestamp: when its deletion grace ends
    claims: tuple[str, ...] = ()  # PersistentVolumeClaims in its namespace
