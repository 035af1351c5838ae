"""PyTorchJob and MPIJob: one group for each, with its master or launcher."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, ClassVar

from readygate.owners.base import FindOwner, Lineage, OwnedPod, OwnerKind, Part, Raw
from readygate.owners.facts import Owner, OwnerFact, Role
from readygate.owners.reading import count_of, dig, has_condition, index_in, member_template

PREFIX = "training.kubeflow.org/"
JOB_NAME, REPLICA_INDEX = PREFIX + "job-name", PREFIX + "replica-index"
REPLICA_TYPE, JOB_ROLE = PREFIX + "replica-type", PREFIX + "job-role"  # some versions set only one of them
WORKER = "worker"


class KubeflowKind(OwnerKind):
    has_roles = True
    suspend_path = ("spec", "runPolicy", "suspend")
    replica_specs: str  # the field
    rank_bases: ClassVar[dict[str, int]]  # by role
    role_labels: tuple[str, ...] = (REPLICA_TYPE,)

    def read(self, raw: Raw) -> dict[str, Any]:
        roles = []
        for name, replicas in (raw["spec"].get(self.replica_specs) or {}).items():
            size = count_of(replicas, "replicas", 1)
            roles.append(
                Role(
                    name=name.lower(),
                    size=size,
                    template=member_template(replicas.get("template")),
                    leads=name.lower() != WORKER,
                    completions=size,
                    succeeded=count_of(dig(raw, "status", "replicaStatuses", name), "succeeded", 0),
                )
            )
        roles.sort(key=lambda role: not role.leads)
        return {"roles": tuple(roles), "ended": has_condition(raw, "Succeeded", "Failed")}

    def parts(self, fact: OwnerFact, pod: OwnedPod | None, present: Collection[str], find: FindOwner) -> list[Part]:
        return [
            Part(
                role.name,
                role,
                {JOB_NAME: fact.name} | dict.fromkeys(self.role_labels, role.name),
                rank_base=self.rank_bases.get(role.name),
            )
            for role in fact.roles
        ]


def _role_of(pod: OwnedPod) -> str:
    return (pod.labels.get(REPLICA_TYPE) or pod.labels.get(JOB_ROLE, "")).lower()


class PyTorchJobKind(KubeflowKind):
    api_version, kind, plural = "kubeflow.org/v1", "PyTorchJob", "pytorchjobs"
    controllers = ("kubeflow.org/PyTorchJob",)
    replica_specs = "pytorchReplicaSpecs"
    rank_bases: ClassVar = {"master": 0, WORKER: 1}

    def lineage(self, pod: OwnedPod, controller: Owner) -> Lineage:
        role, index = _role_of(pod), index_in(pod.labels.get(REPLICA_INDEX))
        rank = None if index is None else index + self.rank_bases.get(role, 0)
        return Lineage(self, controller.name, controller.uid, part=role, ordinal=index, rank=rank)


class MPIJobKind(KubeflowKind):
    api_version, kind, plural = "kubeflow.org/v2beta1", "MPIJob", "mpijobs"
    older_api_versions = ("kubeflow.org/v1",)
    controllers = ("kubeflow.org/MPIJob", "batch/Job")
    replica_specs = "mpiReplicaSpecs"
    rank_bases: ClassVar = {WORKER: 0}
    role_labels = (REPLICA_TYPE, JOB_ROLE)

    def lineage(self, pod: OwnedPod, controller: Owner) -> Lineage | None:
        """The launcher belongs to a Job, and so does not tell the MPIJob's UID."""
        role, index = _role_of(pod), index_in(pod.labels.get(REPLICA_INDEX))
        if controller.kind == self.kind:
            return Lineage(self, controller.name, part=role, ordinal=index, rank=index)
        if role == "launcher" and JOB_NAME in pod.labels:
            return Lineage(self, pod.labels[JOB_NAME], part=role, ordinal=index, rank=index)
        return None

    def read(self, raw: Raw) -> dict[str, Any]:
        fields, spec = super().read(raw), raw["spec"]
        is_late = spec.get("launcherCreationPolicy") == "WaitForWorkersReady"
        first_worker = int(spec.get("runLauncherAsWorker") is True)
        roles = (
            replace(role, late=is_late) if role.leads else replace(role, first_index=first_worker)
            for role in fields["roles"]
        )
        return fields | {"roles": tuple(roles)}
