"""Pods, by the workload that they belong to."""

from dataclasses import dataclass

from readygate.events.project import Raw, time_of
from readygate.scheduling.parse import pod_fields
from readygate.scheduling.types import Pod


@dataclass(frozen=True, slots=True, order=True)
class Workload:
    namespace: str
    kind: str  # Pod, for one that nothing would make again; Node, for a static one
    name: str

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


@dataclass(frozen=True, slots=True, kw_only=True)
class OwnedPod(Pod):
    workload: Workload
    created: float


def owned_pod(raw: Raw) -> OwnedPod:
    fields = pod_fields(raw)
    namespace, kind, name = fields["namespace"], "Pod", fields["name"]
    fields["uid"] = fields["uid"] or f"{namespace}/{name}"
    for owner in raw["metadata"].get("ownerReferences") or ():
        if owner.get("controller") or owner["kind"] in ("DaemonSet", "Node"):
            kind, name = owner["kind"], owner["name"]
    suffix = f"-{fields['labels'].get('pod-template-hash')}"
    if kind == "ReplicaSet" and name.endswith(suffix):
        kind, name = "Deployment", name.removesuffix(suffix)
    created = time_of(raw["metadata"], "creationTimestamp")
    return OwnedPod(**fields, workload=Workload(namespace, kind, name), created=created)
