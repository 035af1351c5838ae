"""The objects of a cluster that a rule's impact depends on, read from the API server or from a snapshot."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from readygate.api.values import LabelValue
from readygate.errors import ReadygateError
from readygate.events.facts import RuleFact
from readygate.events.project import Raw, conditions_of, heartbeat_of, project_node, project_rule, time_of
from readygate.scheduling.parse import parse_node_affinity, parse_shape
from readygate.scheduling.selectors import NodeTerm
from readygate.scheduling.types import PodShape
from readygate_cli.impact.workloads import OwnedPod, owned_pod
from readygate_cli.manifests import SNAPSHOT_LIMIT, Document, Source, UnreadableError, read_documents

if TYPE_CHECKING:
    from readygate.kube import Kube


@dataclass
class Inventory:
    nodes: dict[str, Raw] = field(default_factory=dict)  # raw, since their facts depend on the rules' maxAge
    pods: dict[str, OwnedPod] = field(default_factory=dict)  # the unfinished ones
    rules: dict[str, RuleFact] = field(default_factory=dict)
    daemon_sets: dict[tuple[str, str], PodShape] = field(default_factory=dict)
    namespaces: dict[str, Mapping[str, str]] = field(default_factory=dict)
    claims: dict[tuple[str, str], str] = field(default_factory=dict)  # the name of each one's volume
    volumes: dict[str, tuple[NodeTerm, ...]] = field(default_factory=dict)
    heartbeats: set[float] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)  # what could not be seen

    def add(self, kind: str, raw: Raw) -> None:
        metadata, spec = raw["metadata"], raw.get("spec") or {}
        name, namespace = metadata["name"], metadata.get("namespace") or "default"
        if kind == "Node":
            project_node(raw)  # a faulty one fails here, where we know its file
            conditions = conditions_of(raw).values()
            self.heartbeats.update(time_of(each, "lastTransitionTime") for each in conditions)
            self.heartbeats.update(map(heartbeat_of, conditions))
            self.nodes[name] = raw
        elif kind == "Pod" and (raw.get("status") or {}).get("phase") not in ("Succeeded", "Failed"):
            self.pods[f"{namespace}/{name}"] = owned_pod(raw)
        elif kind == "NodeReadinessRule":
            self.rules[name] = project_rule(raw)
        elif kind == "DaemonSet":
            self.daemon_sets[namespace, name] = parse_shape(spec["template"])
        elif kind == "Namespace":
            self.namespaces[name] = metadata.get("labels") or {}
        elif kind == "PersistentVolumeClaim" and spec.get("volumeName"):
            self.claims[namespace, name] = spec["volumeName"]
        elif kind == "PersistentVolume":
            self.volumes[name] = parse_node_affinity((spec.get("nodeAffinity") or {}).get("required"))

    def taken_at(self, now: float) -> float:
        """A snapshot does not say when it was taken, but something in it was reported just before."""
        return max((moment for moment in self.heartbeats if 0 < moment <= now), default=now)


_API_VERSIONS = {
    **dict.fromkeys(("Node", "Pod", "Namespace", "PersistentVolumeClaim", "PersistentVolume"), "v1"),
    "DaemonSet": "apps/v1",
    "NodeReadinessRule": "readiness.node.x-k8s.io/v1alpha1",
}
_LABEL_VALUE = re.compile(TypeAdapter(LabelValue).json_schema()["pattern"])
_TEXT_FIELDS = frozenset(("namespace", "uid", "nodeName", "kind", "name", "key", "value", "effect", "status"))


def read_snapshot(sources: Iterable[Source]) -> Inventory:
    inventory = Inventory()
    for source in sources:
        for document in read_documents(source, SNAPSHOT_LIMIT):
            if not (document.kind or source.found_in_folder):
                # kubectl writes a List's kind after its items, so this is what a cut-off file looks like.
                raise _faulty(document, "has no kind: is it the whole output of kubectl get -o yaml or -o json?")
            if document.kind in _API_VERSIONS and document.api_version in ("", _API_VERSIONS[document.kind]):
                _add_document(inventory, document)
    if not inventory.nodes:
        raise ReadygateError("the snapshot has no nodes: make one with kubectl get nodes,pods -A -o yaml")
    if not inventory.pods:
        inventory.notes.append("The snapshot has no pods, so no workload was judged.")
    return inventory


def _add_document(inventory: Inventory, document: Document) -> None:
    try:
        if not document.name:
            raise ValueError("metadata.name is missing, or is no text")
        if document.kind in ("Node", "Pod"):
            _require_stored_form(document.body)
        inventory.add(document.kind, document.body)
    except ValueError as error:
        raise _faulty(document, str(error)) from error
    except (KeyError, TypeError, AttributeError) as error:
        raise _faulty(document, f"is not as the API server writes it ({type(error).__name__}: {error})") from error


def _require_stored_form(raw: Raw) -> None:
    """In an edited snapshot, an unquoted True or a stray space would silently equal nothing."""
    metadata, spec = raw["metadata"], raw.get("spec") or {}
    for what, values in (("label", metadata.get("labels")), ("nodeSelector entry", spec.get("nodeSelector"))):
        for key, value in (values or {}).items():
            if not isinstance(value, str):
                raise ValueError(f"the {what} {key} must be a string: put it in quotes")
            if not _LABEL_VALUE.fullmatch(value):
                raise ValueError(f"the {what} {key} cannot be {value[:64]!r}: no cluster would store that")
    lists = (metadata.get("ownerReferences"), spec.get("taints"), spec.get("tolerations"), conditions_of(raw).values())
    for part in (metadata, spec, *(entry for entries in lists for entry in entries or ())):
        for key in _TEXT_FIELDS.intersection(part):
            if not isinstance(part[key], str | None):
                raise ValueError(f"{key} must be a string, not {str(part[key])[:64]}: put it in quotes")
        if not isinstance(part.get("tolerationSeconds"), int | None):
            raise ValueError("tolerationSeconds must be an integer")


def _faulty(document: Document, problem: str) -> UnreadableError:
    subject = f" ({document.kind}/{document.name})" if document.name else ""
    return UnreadableError(
        document.source.name, f"document {document.number}{subject}: {problem}", document.locate()[0]
    )


async def read_cluster(kube: "Kube") -> Inventory:
    """Nodes and pods are needed. The rest sharpens the answer, and Readygate need not be installed yet."""
    from readygate.kube import ApiError, Resource, resources

    inventory = Inventory()

    async def read(resource: Resource) -> None:
        async for page in kube.pages(resource):
            for item in page["items"] or ():
                inventory.add(resource.kind, item)

    await read(resources.NODES)
    await read(resources.PODS)
    daemon_sets = Resource("apps/v1", "DaemonSet", "daemonsets", namespaced=True)
    for resource in (resources.RULES, daemon_sets, resources.NAMESPACES, resources.CLAIMS, resources.VOLUMES):
        try:
            await read(resource)
        except ApiError as error:
            if error.reason == "Forbidden":
                inventory.notes.append(f"You may not list {resource}, so they were left out.")
            elif not error.not_found:
                raise
    return inventory
