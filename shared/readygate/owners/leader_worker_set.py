"""LeaderWorkerSet: one group for each replica, of a leader and its workers."""

from collections.abc import Collection
from typing import Any

from readygate.owners.base import FindOwner, Lineage, OwnedPod, OwnerKind, Part, Raw
from readygate.owners.facts import Owner, OwnerFact, Role
from readygate.owners.reading import count_of, dig, member_template, ordinal_of, own_claims_in

PREFIX = "leaderworkerset.sigs.k8s.io/"
NAME, GROUP_INDEX, GROUP_KEY = PREFIX + "name", PREFIX + "group-index", PREFIX + "group-key"
REVISION, EXCLUSIVE = PREFIX + "template-revision-hash", PREFIX + "exclusive-topology"


class LeaderWorkerSetKind(OwnerKind):
    has_roles = True
    api_version, kind, plural = "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets"
    short_names = ("lws",)
    controllers = ("apps/StatefulSet",)

    def lineage(self, pod: OwnedPod, controller: Owner) -> Lineage | None:
        """By the names, since the set's own webhook may add the index labels after ours has run.

        The leaders' StatefulSet has the name of the set, and each replica's workers have one named after their leader.
        """
        if (name := pod.labels.get(NAME)) is None:
            return None
        is_leader, revision = controller.name == name, pod.labels.get(REVISION, "")
        replica = ordinal_of(pod.name if is_leader else controller.name)
        index = 0 if is_leader else ordinal_of(pod.name)
        part = "leader" if is_leader else "worker"
        return Lineage(self, name, unit=str(replica), part=part, ordinal=index, rank=index, revision=revision)

    def read(self, raw: Raw) -> dict[str, Any]:
        templates = raw["spec"]["leaderWorkerTemplate"]
        exclusive_key = dig(raw, "metadata", "annotations", EXCLUSIVE) or ""
        leader = Role(
            name="leader",
            size=1,
            template=member_template(templates.get("leaderTemplate") or templates.get("workerTemplate")),
            leads=True,
            exclusive_key=exclusive_key,
            own_claims=own_claims_in(templates),
        )
        workers = Role(
            name="worker",
            size=max(count_of(templates, "size", 1) - 1, 0),
            template=member_template(templates.get("workerTemplate")),
            first_index=1,
            late=bool(exclusive_key) or raw["spec"].get("startupPolicy") == "LeaderReady",
            exclusive_key=exclusive_key,
            own_claims=own_claims_in(templates),
        )
        return {"roles": (leader, workers)}

    def parts(self, fact: OwnerFact, pod: OwnedPod | None, present: Collection[str], find: FindOwner) -> list[Part]:
        labels = {key: pod.labels[key] for key in (NAME, GROUP_INDEX, GROUP_KEY) if key in pod.labels} if pod else {}
        lineage = self.lineage(pod, pod.owner) if pod and pod.owner else None
        leader = f"{fact.name}-{lineage.unit}" if lineage else ""
        names = {"leader": leader, "worker": leader and leader + "-{}"}
        return [Part(role.name, role, labels, GROUP_KEY, pod_name=names[role.name]) for role in fact.roles]
