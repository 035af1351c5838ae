"""What a group's owners will run, whether or not those pods exist."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from readygate.api import names
from readygate.api.group import KnownOwner, split_list
from readygate.events.digest import digest
from readygate.events.facts import PodFact
from readygate.owners import Lineage, MemberTemplate, OwnerFact, OwnerKind, Part, kind_named, lineage_of, owner_key
from readygate.owners.base import FindOwner

FindKin = Callable[[str], Iterable[PodFact]]  # the unfinished pods of one family, in whichever group


def family_of(namespace: str, lineage: Lineage) -> str:
    """The pods of one owner that would be in one group, if they were all made now."""
    return f"{owner_key(lineage.kind.kind, namespace, lineage.name)}/{lineage.unit}"


@dataclass(eq=False)
class ExpectedPart:
    owner: OwnerFact
    unit: str
    part: Part
    pods: list[PodFact] = field(default_factory=list)  # those that wait, and those that stay
    succeeded: int = 0
    elsewhere: int = 0  # its pods that `group-by` has put into other groups
    outgoing: set[str] = field(default_factory=set)  # the UIDs of those of an earlier template
    is_rolling: bool = False  # its owner is replacing pods of an earlier template
    has_begun: bool = False  # a pod of its role exists

    @cached_property
    def id(self) -> str:
        return digest(self.owner.kind, self.owner.name, self.unit, self.part.name)[:8]

    @property
    def to_run(self) -> int:
        return self.share_of(self.part.role.still_to_run(self.succeeded))

    def share_of(self, count: int) -> int:
        """Of so many pods in all, how many are this group's. A surge can make more than that count."""
        return 0 if self.owner.ended else max(count - self.elsewhere, min(count, len(self.pods)))

    @property
    def least(self) -> int:
        least = self.part.role.least
        return self.to_run if least is None else min(least, self.to_run)

    @property
    def missing(self) -> int:
        return max(self.to_run - len(self.pods), 0)

    @property
    def awaited(self) -> int:
        """The missing pods that its owner will make only once other members have gone."""
        role = self.part.role
        waits = self.is_rolling or (role.late and not self.has_begun) or (role.led and bool(self.pods))
        return self.missing if waits else 0

    @property
    def is_required(self) -> bool:
        role = self.part.role
        return role.leads if role.template is None or role.template.required is None else role.template.required

    def __str__(self) -> str:
        return f"{self.part.name or 'pods'} of {self.owner.kind} {self.owner.name}"


@dataclass(slots=True)
class Expectation:
    parts: list[ExpectedPart] = field(default_factory=list)
    owners: list[OwnerFact] = field(default_factory=list)
    unseen: str = ""  # why one of the owners, though of a known kind, tells nothing
    may_hide_roles: bool = False  # that owner is not found, and may require members that we cannot tell
    has_strangers: bool = False  # some members have no owner of a known kind
    has_run: bool = False  # the group has been released for one of these owners
    kin: list[PodFact] = field(default_factory=list)  # bound pods that count as members, and are not in the group
    outdated: set[str] = field(default_factory=set)  # UIDs: they wait, and are to be replaced by pods of another shape
    surge: set[str] = field(default_factory=set)  # UIDs: they wait for a vacancy, and are in no slice until then
    past: set[str] = field(default_factory=set)  # the UIDs of successes from an earlier stage, which count no more
    reads: set[str] = field(default_factory=set)  # the keys of the owners and the families that this rests on

    @property
    def is_complete(self) -> bool:
        """Whether the parts are all of the group."""
        return bool(self.owners) and not self.unseen and not self.has_strangers

    @property
    def full_size(self) -> int:
        return sum(each.share_of(each.part.role.size) for each in self.parts)

    @property
    def is_rolling(self) -> bool:
        return any(each.is_rolling for each in self.parts)


@dataclass(slots=True)
class _Family:
    kind: OwnerKind
    owner: OwnerFact
    unit: str
    pods: dict[str, list[PodFact]]  # by part


def expectation_of(
    live: Sequence[PodFact],
    succeeded: Sequence[PodFact],
    released_for: Sequence[KnownOwner],
    find: FindOwner,
    find_kin: FindKin,
) -> Expectation:
    """For the members of one group. An owner that it was released for counts even while none of its pods exists."""
    expected = Expectation()
    if not live:
        return expected
    families = _families(live, expected, find)
    uids = {family.owner.uid for family in families}
    expected.has_run = any(each.uid in uids for each in released_for)
    for each in released_for if expected.has_run else ():
        expected.reads.add(key := owner_key(each.kind, live[0].namespace, each.name))
        if each.uid not in uids and (kind := kind_named(each.kind)) and (fact := find(key)) and fact.uid == each.uid:
            families.append(_Family(kind, fact, "", {}))
    successes: dict[tuple[OwnerKind, str, str], list[tuple[str, PodFact]]] = defaultdict(list)
    for pod in succeeded:
        if lineage := lineage_of(pod):
            successes[lineage.kind, lineage.name, lineage.unit].append((lineage.part, pod))
    for family in sorted(families, key=lambda each: (each.owner.key, each.unit)):
        parts = _parts_in_the_group(family, live[0], expected, find)
        for name, pod in successes[family.kind, family.owner.name, family.unit]:
            if name in parts:
                parts[name].succeeded += 1
            else:
                expected.past.add(pod.uid)
        if family.kind.has_kin and family.pods:
            _add_kin(family, parts, expected, find_kin)
        begun = {each.part.role.name for each in parts.values() if each.pods or each.succeeded}
        for part in parts.values():
            part.has_begun = part.part.role.name in begun
            if part.owner.rolls:
                _note_rollout(part, expected)
        expected.owners.append(family.owner)
        expected.parts += parts.values()
    return expected


def _families(live: Sequence[PodFact], expected: Expectation, find: FindOwner) -> list[_Family]:
    by_owner: dict[tuple[OwnerKind, str, str, str], dict[str, list[PodFact]]] = defaultdict(lambda: defaultdict(list))
    for pod in live:
        if lineage := lineage_of(pod):
            by_owner[lineage.kind, lineage.name, lineage.uid, lineage.unit][lineage.part].append(pod)
        else:
            expected.has_strangers = True
    families = []
    for (kind, name, uid, unit), pods in by_owner.items():
        expected.reads.add(key := owner_key(kind.kind, live[0].namespace, name))
        if (fact := find(key)) is None or uid not in ("", fact.uid):
            expected.unseen = f"{kind.kind} {name} is not found, or Readygate may not read it"
            expected.may_hide_roles |= kind.has_roles
        elif fact.error:
            expected.unseen = f"{kind.kind} {name} cannot be read: {fact.error}"
        else:
            families.append(_Family(kind, fact, unit, pods))
    return families


def _group_by(pod: PodFact) -> dict[str, str]:
    keys = split_list((pod.group_template or {}).get(names.GROUP_BY_ANNOTATION, ""))
    return {key: pod.labels[key] for key in keys if key in pod.labels}


def _parts_in_the_group(
    family: _Family, member: PodFact, expected: Expectation, find: FindOwner
) -> dict[str, ExpectedPart]:
    own = next((pods[0] for pods in family.pods.values()), None)
    group_by = _group_by(own or member)
    labelled = (role.template.labels.get(names.GROUP_LABEL) for role in family.owner.roles if role.template)
    is_derived = (own or member).group_template is not None and member.group not in labelled

    def belongs(part: Part) -> bool:
        if part.name in family.pods or (template := part.role.template) is None:
            return part.name in family.pods
        if names.GROUP_LABEL in template.labels:
            return template.labels[names.GROUP_LABEL] == member.group
        labels = template.labels | part.labels
        return is_derived and all(labels.get(key, value) == value for key, value in group_by.items())

    parts = {
        part.name: ExpectedPart(family.owner, family.unit, part, pods=list(family.pods.get(part.name, ())))
        for part in family.kind.parts(family.owner, own, family.pods.keys(), find)
        if belongs(part)
    }
    expected.has_strangers |= not family.pods.keys() <= parts.keys()
    expected.reads.update(each.part.source for each in parts.values() if each.part.source)
    return parts


def _add_kin(family: _Family, parts: dict[str, ExpectedPart], expected: Expectation, find_kin: FindKin) -> None:
    """They ran before their template asked for this group, or the owner was made again around them."""
    member = next(iter(family.pods.values()))[0]
    key, group_by = f"{family.owner.key}/{family.unit}", _group_by(member)
    expected.reads.add(key)
    for pod in find_kin(key):
        if pod.group == member.group or pod.deleted_at or (lineage := lineage_of(pod)) is None:
            continue
        part = parts.get(lineage.part)
        if part is None or lineage.uid not in ("", family.owner.uid) or (pod.group and not part.part.role.template):
            continue
        if not group_by.items() <= pod.labels.items():
            part.elsewhere += 1
        elif pod.node_name:
            part.pods.append(pod)
            expected.kin.append(pod)
        elif not pod.group:  # it has never run, and only the progress of the rollout will take it away
            part.is_rolling = family.owner.rolls


def _note_rollout(part: ExpectedPart, expected: Expectation) -> None:
    """A rollout goes on only as new pods become ready, so they must not wait for old ones that may never fit."""
    revisions = {pod.uid: lineage.revision for pod in part.pods if (lineage := lineage_of(pod))}
    if len(set(revisions.values())) < 2:
        return
    part.is_rolling, template = True, part.part.role.template
    current = max(part.pods, key=lambda pod: (_is_like(pod, template), pod.created, pod.name))
    part.outgoing = {uid for uid, revision in revisions.items() if revision != revisions[current.uid]}
    expected.outdated.update(
        pod.uid for pod in part.pods if pod.gates and pod.uid in part.outgoing and pod.shape != current.shape
    )
    part.pods = [pod for pod in part.pods if pod.uid not in expected.outdated]


def _is_like(pod: PodFact, template: MemberTemplate | None) -> bool:
    """After a rollback the newest pod is not the current one. A release narrows a pod's selector and affinity."""
    if template is None or pod.shape.requests != template.shape.requests:
        return False
    is_selected = set(template.shape.node_selector) <= set(pod.shape.node_selector)
    return is_selected and (not pod.gates or pod.shape.node_affinity == template.shape.node_affinity)
