"""The patches that release, expire, cancel and retry a pod. The releaser and a person's commands send the same ones.

All are strategic merge patches that carry the UID and version of the pod that was judged.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from readygate.api import names, records
from readygate.api.records import Assignment, Change, Deadline, Release
from readygate.api.values import format_time
from readygate.events.facts import PodFact

Patch = dict[str, Any]

MOST_AVOIDED = 256  # nodes. Past that, the planner ties a pod to its own node instead, which keeps its patch small

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def release_patch(
    pod: PodFact,
    gates: tuple[str, ...],
    change: Change,
    seat: Assignment | None = None,
    pinned: bool = False,
    annotations: Mapping[str, str] | None = None,
    avoid: Sequence[str] = (),
    selector: Mapping[str, str] | None = None,
) -> Patch:
    """Names each gate to remove, so it cannot touch anybody else's."""
    record = records.write(records.RELEASE, Release(**vars(change), gates=gates, seat=seat))
    spec: Patch = {"schedulingGates": [{"name": gate, "$patch": "delete"} for gate in gates]}
    if seat and (seat.domain or selector):
        spec["nodeSelector"] = {**(selector or {}), **seat.domain}
    if seat and (seat.node or avoid):
        spec["affinity"] = {"nodeAffinity": _affinity_to(seat.node, pod.node_affinity or {}, pinned, avoid)}
    return {"metadata": _metadata(pod, {**(annotations or {}), names.RELEASE_ANNOTATION: record}), "spec": spec}


def _affinity_to(node: str, before: Mapping[str, Any], pinned: bool, avoid: Sequence[str]) -> Patch:
    """These lists are replaced whole, and a required affinity may only be narrowed inside each of its terms."""
    is_node = {"key": "metadata.name", "operator": "In", "values": [node]}
    if pinned:
        return _narrowed(before, [is_node])
    preference = {"weight": 100, "preference": {"matchFields": [is_node]}}
    preferred: Patch = {_PREFERRED: [*(before.get(_PREFERRED) or ()), preference]} if node else {}
    if not avoid:
        return preferred
    # A test of a field takes one value only.
    return preferred | _narrowed(before, [{"key": "metadata.name", "operator": "NotIn", "values": [n]} for n in avoid])


def _narrowed(before: Mapping[str, Any], tests: list[Patch]) -> Patch:
    terms = (before.get(_REQUIRED) or {}).get("nodeSelectorTerms") or [{}]
    narrowed = [{**term, "matchFields": [*(term.get("matchFields") or ()), *tests]} for term in terms]
    return {_REQUIRED: {"nodeSelectorTerms": narrowed}}


def decision_patch(
    pod: PodFact,
    change: Change,
    deadlines: dict[str, Deadline] | None = None,
    expired: bool | None = None,
    cancel: bool = False,
) -> Patch:
    """For the status subresource, which takes annotations too, so that the record and the change are one write."""
    annotations = {names.DECISION_ANNOTATION: records.write(records.DECISION, change)}
    if deadlines is not None:
        annotations[names.DEADLINES_ANNOTATION] = records.write(records.DEADLINES, deadlines)
    status: Patch = {"phase": "Failed", "reason": "Cancelled", "message": change.reason} if cancel else {}
    if expired:
        condition = {"status": "True", "reason": "DeadlineExceeded", "message": change.reason}
        status["conditions"] = [
            {"type": names.EXPIRED_CONDITION, **condition, "lastTransitionTime": format_time(change.time)}
        ]
    elif expired is False and pod.expired:
        status |= without_expiry()
    return {"metadata": _metadata(pod, annotations), "status": status}


def without_expiry() -> Patch:
    """The part of a status patch that clears the condition."""
    return {"conditions": [{"type": names.EXPIRED_CONDITION, "$patch": "delete"}]}


def _metadata(pod: PodFact, annotations: Mapping[str, str]) -> Patch:
    return {"uid": pod.uid, "resourceVersion": pod.resource_version, "annotations": annotations}
