"""The reference pages of the manual, from the code."""

import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any

import orjson
from prometheus_client.metrics import MetricWrapperBase
from pydantic import SecretStr

from readygate.api.crds import DEFINITIONS, Schema, manifest
from readygate.bus.wire import WATERMARK
from readygate.events.topics import TOPICS
from readygate.runtime.metrics import StateGauge
from readygate.services import SERVICES, package_of


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    escaped = ([str(cell).replace("|", "\\|").replace("<", "&lt;") for cell in line] for line in lines)
    return "\n".join("| " + " | ".join(cells) + " |" for cells in escaped)


def _code(value: object) -> str:
    return "" if value in (None, "") else f"`{str(value).lower() if isinstance(value, bool) else value}`"


def resources_page() -> str:
    parts = ["# Resources", "Durations are Go's (`500ms`, `1h30m`). `kubectl explain` shows the same descriptions."]
    for definition in DEFINITIONS:
        crd = manifest(definition)["spec"]
        version = crd["versions"][0]
        root = version["schema"]["openAPIV3Schema"]
        rows = (row for part in ("spec", "status") for row in _fields(part, root["properties"].get(part, {})))
        parts += [
            f"## {definition.kind}",
            f"`{crd['group']}/{version['name']}`, {crd['scope'].lower()} scope. {root['description']}",
            _table(("Field", "Type", "Default", "Meaning"), rows),
        ]
    return "\n\n".join(parts)


def _fields(path: str, schema: Schema) -> Iterator[tuple[str, str, str, str]]:
    for name, child in schema.get("properties", {}).items():
        default = "required" if name in schema.get("required", ()) else _code(child.get("default"))
        yield f"`{path}.{name}`", _type_of(child), default, " ".join(child.get("description", "").split())
        if _type_of(child) != "label selector" and f"{path}.{name}" != "status.conditions":
            yield from _fields(f"{path}.{name}" + "[]" * ("items" in child), child.get("items", child))


def _type_of(schema: Schema) -> str:
    if "enum" in schema:
        return ", ".join(map(_code, schema["enum"]))
    if "matchLabels" in schema.get("properties", ()):
        return "label selector"
    if "|ms|" in schema.get("pattern", ""):
        return "duration"
    kind = "time" if schema.get("format") == "date-time" else schema.get("type", "integer or string")
    return "map" if "additionalProperties" in schema else "list" if kind == "array" else kind


def events_page() -> str:
    rows = (
        (f"`{topic.subject}`", f"`{topic.event.__name__}`", topic.publisher, ", ".join(topic.readers))
        for topic in TOPICS
    )
    return "\n\n".join(
        [
            "# Events",
            "The topics of the bus. [events.schema.json](events.schema.json) has the JSON Schema of each event and of"
            " the watermark, and [Architecture](../architecture.md#the-bus) says how they are stored. Within a"
            " version, fields are only added. A field that has its default is left out.",
            _table(("Subjects", "Event", "Publisher", "Readers"), rows),
        ]
    )


def events_schema() -> str:
    definitions: dict[str, Any] = {}
    for form in (WATERMARK, *(topic.form for topic in TOPICS)):
        schema = form.json_schema()
        definitions |= schema.pop("$defs", {}) | {schema["title"]: schema}
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema", "$defs": definitions}
    return orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS).decode()


def settings_page() -> str:
    fields: dict[str, Any] = {}
    takers: dict[str, list[str]] = {}
    for service in SERVICES:
        for name, field in import_module(f"{package_of(service)}.service").SERVICE.settings.model_fields.items():
            fields[name] = field
            takers.setdefault(name, []).append(service)
    rows = (
        (
            f"`--{name.replace('_', '-')}`",
            "" if field.default_factory or isinstance(field.default, SecretStr) else _code(field.default),
            _some_services(takers[name]),
            field.description,
        )
        for name, field in fields.items()
    )
    introduction = (
        "The flags of `readygate run SERVICE`. Each is also a variable: `--nats-url` is `READYGATE_NATS_URL`."
        " A flag wins over its variable."
    )
    return "\n\n".join(["# Settings", introduction, _table(("Flag", "Default", "Services", "Meaning"), rows)])


def _some_services(services: list[str]) -> str:
    others = [service for service in SERVICES if service not in services]
    return "all" if not others else f"all but {', '.join(others)}" if len(others) < 3 else ", ".join(services)


def metrics_page() -> str:
    parts = ["# Metrics", "Each service serves these at `/metrics`. No label names a pod."]
    listed: set[int] = set()
    for title, package in (("Any service", "readygate"), *((service, package_of(service)) for service in SERVICES)):
        own = {id(metric): metric for metric in _metrics_in(package) if id(metric) not in listed}
        listed |= own.keys()
        if own:
            parts += [
                f"## {title}",
                _table(("Metric", "Type", "Labels", "Meaning"), sorted(map(_metric_row, own.values()))),
            ]
    return "\n\n".join(parts)


def _metrics_in(package: str) -> Iterator[MetricWrapperBase | StateGauge]:
    for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
        values = vars(import_module(module.name)).values()
        yield from (value for value in values if isinstance(value, MetricWrapperBase | StateGauge))


def _metric_row(metric: MetricWrapperBase | StateGauge) -> tuple[str, str, str, str]:
    family = next(iter(metric.collect()))
    labels = metric.labels if isinstance(metric, StateGauge) else metric._labelnames
    name = family.name + "_total" * (family.type == "counter")
    return f"`{name}`", family.type, ", ".join(labels), family.documentation
