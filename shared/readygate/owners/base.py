"""What every kind of owner answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from readygate.owners.facts import Owner, OwnerFact, Role

Raw = Mapping[str, Any]
FindOwner = Callable[[str], OwnerFact | None]  # by `owner_key`


class OwnedPod(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def labels(self) -> Mapping[str, str]: ...
    @property
    def owner(self) -> Owner | None:
        """Its direct controller."""


class Lineage(NamedTuple):
    """What a pod alone tells of its top owner, and of its place there."""

    kind: "OwnerKind"
    name: str
    uid: str = ""  # only if every pod of this kind of owner tells it
    unit: str = ""  # which of the owner's groups: an attempt, or a replica
    part: str = ""  # see `Part.name`
    ordinal: int | None = None  # its index within its part
    rank: int | None = None  # it gives the order, and may have gaps
    revision: str = ""  # of the template that it was made from


@dataclass(frozen=True, slots=True)
class Part:
    """Members that are alike: a role, or one copy of it."""

    name: str
    role: Role
    labels: dict[str, str] = field(default_factory=dict)  # that the controller adds to the template's
    exclusive_label: str = ""  # the one by which the role's `exclusive_key` is enforced
    rank_base: int | None = 0  # a pod's rank less its index; None if its pods have none
    source: str = ""  # the key of another owner whose fact it rests on
    pod_name: str = ""  # with {} for the index; empty if that cannot be known beforehand


class OwnerKind(ABC):
    api_version: str
    older_api_versions: tuple[str, ...] = ()  # also read, where a cluster lacks the first
    kind: str
    plural: str
    short_names: tuple[str, ...] = ()
    controllers: tuple[str, ...]  # the direct controllers that its pods can have, as group/Kind
    has_kin = True  # its pods can differ in their group, as after an edit of its template
    has_roles = False  # it makes pods of several roles, and only it tells which of those are required
    suspend_path: tuple[str, ...] = ()  # setting this field takes its pods away; without one they are evicted

    @property
    def api_group(self) -> str:
        return self.api_version.partition("/")[0]

    def is_suspended(self, raw: Raw) -> bool:
        value: Any = raw
        for step in self.suspend_path:
            value = value.get(step) if isinstance(value, Mapping) else None
        return value is True

    def is_history(self, raw: Raw) -> bool:
        """Whether no decision will need it again, so that no fact is kept of it."""
        return False

    @abstractmethod
    def lineage(self, pod: OwnedPod, controller: Owner) -> Lineage | None:
        """None if the pod is not one of this kind's. The webhook calls it, so it can look at nothing but the pod."""

    @abstractmethod
    def read(self, raw: Raw) -> dict[str, Any]:
        """The fields of its `OwnerFact` that differ by kind. A manifest may lack defaults, and a status."""

    def parts(self, fact: OwnerFact, pod: OwnedPod | None, present: Collection[str], find: FindOwner) -> list[Part]:
        """What runs together with the parts that are `present`. `pod` is one of those."""
        return [Part(role.name, role) for role in fact.roles]

    def __repr__(self) -> str:
        return self.kind
