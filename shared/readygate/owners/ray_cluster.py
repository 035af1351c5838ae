"""RayCluster: one group for each, of the head and the least workers. More workers join as room allows."""

from collections.abc import Collection
from typing import Any

from readygate.owners.base import FindOwner, Lineage, OwnedPod, OwnerKind, Part, Raw
from readygate.owners.facts import Owner, OwnerFact, Role
from readygate.owners.reading import count_of, dig, member_template

GROUP, NODE_TYPE = "ray.io/group", "ray.io/node-type"
HEAD = "headgroup"


class RayClusterKind(OwnerKind):
    has_roles = True
    api_version, kind, plural = "ray.io/v1", "RayCluster", "rayclusters"
    controllers = ("ray.io/RayCluster",)
    suspend_path = ("spec", "suspend")

    def lineage(self, pod: OwnedPod, controller: Owner) -> Lineage:
        part = HEAD if pod.labels.get(NODE_TYPE) == "head" else pod.labels.get(GROUP, "")
        return Lineage(self, controller.name, controller.uid, part=part)

    def read(self, raw: Raw) -> dict[str, Any]:
        spec = raw["spec"]
        head = Role(name=HEAD, size=1, template=member_template(dig(spec, "headGroupSpec", "template")), leads=True)
        scales = spec.get("enableInTreeAutoscaling") is True
        return {"roles": (head, *(_workers(each, scales) for each in spec.get("workerGroupSpecs") or ()))}

    def parts(self, fact: OwnerFact, pod: OwnedPod | None, present: Collection[str], find: FindOwner) -> list[Part]:
        return [
            Part(role.name, role, {GROUP: role.name, NODE_TYPE: "head" if role.leads else "worker"}, rank_base=None)
            for role in fact.roles
        ]


def _workers(group: Raw, scales: bool) -> Role:
    hosts = 0 if group.get("suspend") is True else count_of(group, "numOfHosts", 1)
    least, most = count_of(group, "minReplicas", 0), count_of(group, "maxReplicas", 2**31)
    replicas = min(max(count_of(group, "replicas", 0), least), most)
    return Role(
        name=group["groupName"],
        size=replicas * hosts,
        # A minReplicas of 0 is also its default, which says nothing about a cluster of a fixed size.
        least=min(least, replicas) * hosts if least or scales else None,
        template=member_template(group.get("template")),
    )
