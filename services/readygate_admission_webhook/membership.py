"""Which group a new pod joins."""

import re
from dataclasses import dataclass

from pydantic import ValidationError

from readygate.api import names
from readygate.api.group import spec_from_annotations, split_list
from readygate.errors import describe_invalid
from readygate.events.digest import digest
from readygate.events.project import Raw, annotations_of, controller_of, native_group_of

_GROUP_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


@dataclass(frozen=True, slots=True)
class Membership:
    is_member: bool = False
    new_group: str = ""  # the value for its group label, if it has none yet
    warnings: tuple[str, ...] = ()
    refusal: str = ""


def membership_of(pod: Raw) -> Membership:
    labels, annotations = pod["metadata"].get("labels") or {}, annotations_of(pod)
    has_template, group = names.MIN_COUNT_ANNOTATION in annotations, labels.get(names.GROUP_LABEL)
    if group is None and not has_template:
        unused = [key for key in names.GROUP_TEMPLATE_ANNOTATIONS if key in annotations]
        return Membership(warnings=tuple(f"{key} does nothing without {names.MIN_COUNT_ANNOTATION}" for key in unused))
    if native_group_of(pod):
        return Membership(warnings=("the pod is in one of Kubernetes' own PodGroups, so the scheduler places it",))
    if has_template:
        try:
            spec_from_annotations(annotations)
        except ValidationError as error:
            return Membership(
                refusal=f"the readygate.dev/ annotations make no valid PodGroup: {describe_invalid(error)}"
            )
    if group is not None:
        if _GROUP_NAME.fullmatch(group):
            return Membership(is_member=True)
        return Membership(
            refusal=f"the label {names.GROUP_LABEL} must be a PodGroup's name, and {group!r} cannot be one"
        )
    if keys := split_list(annotations.get(names.GROUP_BY_ANNOTATION, "")):
        if not all(key in labels for key in keys):
            # A later webhook may add them, and then we are asked again. If none does, an admission policy refuses it.
            return Membership(is_member=True)
        values = [labels[key] for key in keys]
        return Membership(is_member=True, new_group=_group_name("-".join(values), keys, values))
    if owner := controller_of(pod):
        return Membership(is_member=True, new_group=_group_name(owner.name, owner.uid))
    ways = f"a controlling owner, {names.GROUP_BY_ANNOTATION} or the label {names.GROUP_LABEL}"
    return Membership(refusal=f"{names.MIN_COUNT_ANNOTATION} needs {ways} to say which pods belong together")


def _group_name(readable: str, *identity: object) -> str:
    """Valid as an object's name and as a label's value."""
    stem = re.sub("[^a-z0-9]+", "-", readable.lower())[:52].strip("-") or "group"
    return f"{stem}-{digest(*identity)[:10]}"
