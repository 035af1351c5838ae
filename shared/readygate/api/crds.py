"""CustomResourceDefinitions, from the models."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from readygate.api.base import Model
from readygate.api.group import GROUP_CHECKS, GroupSpec, GroupStatus
from readygate.api.policy import GATE_CHECKS, PolicySpec, PolicyStatus
from readygate.api.pool import PoolSpec, PoolStatus
from readygate.api.rule import RuleSpec, RuleStatus
from readygate.api.signal import SignalSpec
from readygate.api.tenant import TenantSpec, TenantStatus

Schema = dict[str, Any]
VERSION = "v1alpha1"


@dataclass(frozen=True, slots=True, kw_only=True)
class Definition:
    kind: str
    plural: str
    spec: type[Model]
    status: type[Model] | None
    columns: tuple[tuple[str, str, str], ...]  # heading, type, JSONPath
    group: str = "readygate.dev"
    namespaced: bool = False
    short_names: tuple[str, ...] = ()
    selectable: tuple[str, ...] = ()
    checks: Schema = field(default_factory=dict)
    # Then the API server records one owner for the status, not one for each field, and a write costs it a quarter less.
    has_atomic_status: bool = False


DEFINITIONS = (
    Definition(
        kind="NodeReadinessRule",
        plural="nodereadinessrules",
        group="readiness.node.x-k8s.io",
        short_names=("nrr",),
        spec=RuleSpec,
        status=RuleStatus,
        selectable=(".spec.enforcementMode", ".spec.taint.key", ".spec.dryRun"),
        columns=(
            ("Mode", "string", ".spec.enforcementMode"),
            ("Taint", "string", ".spec.taint.key"),
            ("Effect", "string", ".spec.taint.effect"),
            ("DryRun", "boolean", ".spec.dryRun"),
            ("Matched", "integer", ".status.counts.matched"),
            ("Held", "integer", ".status.counts.held"),
        ),
    ),
    Definition(
        kind="GatePolicy",
        plural="gatepolicies",
        spec=PolicySpec,
        status=PolicyStatus,
        checks=GATE_CHECKS,
        columns=(
            ("Gate", "string", ".status.gate"),
            ("Owner", "string", ".spec.owner"),
            ("Gated", "integer", ".status.gatedPods"),
            ("Waiting", "integer", ".status.waitingPods"),
            ("Expired", "integer", ".status.expiredPods"),
        ),
    ),
    Definition(
        kind="Signal",
        plural="signals",
        namespaced=True,
        spec=SignalSpec,
        status=None,
        columns=(
            ("Ready", "boolean", ".spec.ready"),
            ("Expires", "string", ".spec.expiresAt"),
            ("Message", "string", ".spec.message"),
        ),
    ),
    Definition(
        kind="Tenant",
        plural="tenants",
        spec=TenantSpec,
        status=TenantStatus,
        has_atomic_status=True,
        columns=(
            ("Rate", "number", ".spec.releasesPerSecond"),
            ("Active", "integer", ".status.active"),
            ("Gated", "integer", ".status.gated"),
            ("Queued", "integer", ".status.queued"),
            ("Limited-By", "string", ".status.limitedBy"),
        ),
    ),
    Definition(
        kind="CapacityPool",
        plural="capacitypools",
        spec=PoolSpec,
        status=PoolStatus,
        columns=(
            ("Nodes", "integer", ".status.nodes"),
            ("Capacity", "string", ".status.capacity"),
            ("Usable", "string", ".status.usable"),
            ("Used", "string", ".status.used"),
            ("Waiting", "integer", ".status.waitingWorkloads"),
            ("Ready", "string", '.status.conditions[?(@.type=="Ready")].status'),
        ),
    ),
    Definition(
        kind="PodGroup",
        plural="podgroups",
        namespaced=True,
        short_names=("rpg",),
        spec=GroupSpec,
        status=GroupStatus,
        checks=GROUP_CHECKS,
        has_atomic_status=True,
        columns=(
            ("Min", "integer", ".spec.schedulingPolicy.gang.minCount"),
            ("Gated", "integer", ".status.members.gated"),
            ("Bound", "integer", ".status.members.bound"),
            ("Phase", "string", ".status.phase"),
            ("Reason", "string", ".status.reason"),
            ("Domain", "string", ".status.domain"),
        ),
    ),
)


def manifest(definition: Definition) -> Schema:
    spec = structural_schema(definition.spec, with_defaults=True)
    properties = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    properties["spec"] = spec
    root = {"description": spec["description"], "type": "object", "required": ["spec"], "properties": properties}
    columns = (*definition.columns, ("Age", "date", ".metadata.creationTimestamp"))
    version: Schema = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": [{"name": name, "type": type_, "jsonPath": path} for name, type_, path in columns],
        "schema": {"openAPIV3Schema": root | definition.checks},
    }
    if definition.status:
        properties["status"] = structural_schema(definition.status, with_defaults=False)
        if definition.has_atomic_status:
            properties["status"]["x-kubernetes-map-type"] = "atomic"
        version["subresources"] = {"status": {}}
    if definition.selectable:
        version["selectableFields"] = [{"jsonPath": path} for path in definition.selectable]
    kind_names: Schema = {"kind": definition.kind, "plural": definition.plural, "categories": ["readygate"]}
    if definition.short_names:
        kind_names["shortNames"] = list(definition.short_names)
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{definition.plural}.{definition.group}"},
        "spec": {
            "group": definition.group,
            "scope": "Namespaced" if definition.namespaced else "Cluster",
            "names": kind_names,
            "versions": [version],
        },
    }


def structural_schema(model: type[Model], with_defaults: bool) -> Schema:
    """The model's JSON Schema in the subset that Kubernetes takes: no references, no nulls, no titles."""
    document = model.model_json_schema()
    definitions = document.pop("$defs", {})
    models = {each.__name__: each for each in _all_models(Model)}

    def convert(schema: Schema, owner: type[Model] | None = None) -> Schema:
        schema = {key: value for key, value in schema.items() if key not in ("title", "default", "propertyNames")}
        if {"type": "null"} in schema.get("anyOf", ()):
            given = next(option for option in schema.pop("anyOf") if option != {"type": "null"})
            return convert(given | schema)
        if "$ref" in schema:
            name = schema.pop("$ref").rpartition("/")[2]
            return convert(definitions[name] | schema, models[name])
        if "patternProperties" in schema:
            (schema["additionalProperties"],) = schema.pop("patternProperties").values()
        if "exclusiveMinimum" in schema:
            schema |= {"minimum": schema["exclusiveMinimum"], "exclusiveMinimum": True}
        for nested in ("items", "additionalProperties"):
            if isinstance(schema.get(nested), dict):
                schema[nested] = convert(schema[nested])
        if owner:
            defaults = _scalar_defaults(owner) if with_defaults else {}
            schema["properties"] = {
                name: convert(child) | ({"default": defaults[name]} if name in defaults else {})
                for name, child in schema["properties"].items()
            }
        return schema

    return convert(document, model)


def _all_models(base: type[Model]) -> list[type[Model]]:
    return [model for child in base.__subclasses__() for model in (child, *_all_models(child))]


def _scalar_defaults(model: type[Model]) -> Schema:
    """In their stored form: a duration's default is seconds in the model, and text in the CRD."""
    return {
        info.alias or name: TypeAdapter(info.rebuild_annotation()).dump_python(info.default)
        for name, info in model.model_fields.items()
        if isinstance(info.default, str | int | float) and info.default != ""
    }
