"""A value against a CRD's structural schema, as the API server does it under strict field validation.

The models are no substitute: they ignore unknown fields and convert types, so that stored objects always open.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

from readygate.api.crds import Schema
from readygate.api.values import ObjectName, QualifiedName
from readygate.scheduling.parse import parse_time
from readygate_cli.check.findings import QUOTE_IT, Fault, closest, field_name
from readygate_cli.manifests import FieldPath
from readygate_cli.manifests.parsers import RepeatedKeys

UNKNOWN_FIELD = "unknown field"

_NOUNS = {
    "object": "a mapping",
    "array": "a list",
    "string": "a string",
    "boolean": "a boolean",
    "integer": "an integer",
    "number": "a number",
    "null": "empty",
}
_TYPES = ((bool, "boolean"), (int, "integer"), (float, "number"), (str, "string"), (list, "array"), (dict, "object"))
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.IGNORECASE | re.ASCII)
# A pattern is explained by an example that it accepts. The first that fits is the most telling.
_FORMS = (
    ("1h30m", "a", "a duration such as 500ms, 90s or 1h30m"),
    ("1.5Gi", "a", "a quantity such as 2, 250m or 1.5Gi"),
    ("example.com/Name", "", "a label key such as example.com/name, with at most 63 characters after the slash"),
    ("", "a b", "a label value: at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"),
    ("batch/v1", "", "an apiVersion such as v1 or batch/v1"),
    ("Job", "", "a kind such as Job"),
    ("name", "", "a name of lower-case letters, digits and '-'"),
)
LABEL_KEY: Schema = TypeAdapter(QualifiedName).json_schema()
OBJECT_NAME: Schema = TypeAdapter(ObjectName).json_schema()


def as_received(value: Any) -> Any:
    """The API server drops fields that are null, and cannot tell 2.0 from 2."""
    if isinstance(value, dict):
        return {key: as_received(child) for key, child in value.items() if child is not None}
    if isinstance(value, list):
        return [as_received(child) for child in value]
    return int(value) if type_of(value) == "integer" else value


def type_of(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return "integer"
    return next((name for kind, name in _TYPES if isinstance(value, kind)), "null")


def faults_in(value: Any, schema: Schema, path: FieldPath = (), root: Schema | None = None) -> Iterator[Fault]:
    found = type_of(value)
    wanted = ["integer", "string"] if schema.get("x-kubernetes-int-or-string") else [schema["type"]]
    if found not in wanted and (found, wanted) != ("integer", ["number"]):
        yield _wrong_type(value, wanted, schema, path)
    elif found == "object":
        yield from _mapping_faults(value, schema, path, root or schema)
    elif found == "array":
        yield from _list_faults(value, schema, path, root or schema)
    elif fault := _text_fault(value, schema, path) if found == "string" else _number_fault(value, schema, path):
        yield fault


def _wrong_type(value: Any, wanted: list[str], schema: Schema, path: FieldPath) -> Fault:
    found, fix = type_of(value), ""
    is_scalar = found in ("boolean", "integer", "number")
    if is_scalar and "string" in wanted:
        as_text = _text_fault(str(value), schema, path)
        if as_text is None:
            fix = f'{QUOTE_IT}: "{value}"' if "enum" in schema else QUOTE_IT
        else:
            fix = as_text.fix or f"it {as_text.message.partition(', not ')[0]}"
    elif found == "string" and wanted == ["boolean"]:
        fix = "write true or false, without quotes"
    elif found == "string" and wanted[0] in ("integer", "number"):
        fix = "write the number without quotes"
    elif wanted == ["array"]:
        fix = "start each entry with '- '"
    shown = _NOUNS[found] + (f" ({str(value).lower()[:64]})" if is_scalar else "")
    return Fault(path, f"must be {' or '.join(_NOUNS[each] for each in wanted)}, not {shown}", fix)


def _mapping_faults(mapping: dict[str, Any], schema: Schema, path: FieldPath, root: Schema) -> Iterator[Fault]:
    if isinstance(mapping, RepeatedKeys):
        for key in mapping.repeated:
            yield Fault((*path, key), "is given twice", "keep one, or put --- between two objects")
    if len(mapping) > schema.get("maxProperties", math.inf):
        yield Fault(path, f"must have at most {schema['maxProperties']} entries")
        return
    fields, meant = schema.get("properties"), set()
    for key, child in mapping.items():
        child_schema = schema.get("additionalProperties") if fields is None else fields.get(key)
        if "propertyNames" in schema:
            yield from faults_in(key, schema["propertyNames"], (*path, key))
        if fields is not None and child_schema is None:
            meant.add(name := closest(key, fields))
            yield Fault((*path, key), UNKNOWN_FIELD, f"write {name}" if name else _where_it_belongs(key, fields, root))
        elif child_schema and child is not None:
            yield from faults_in(child, child_schema, (*path, key), root)
    for key in schema.get("required", ()):
        if mapping.get(key) is None and key not in meant:
            description = (fields or {})[key].get("description", "").rstrip(".")
            yield Fault((*path, key), "is required", f"add it. {description}" if description else "add it")


def _where_it_belongs(key: str, fields: Schema, root: Schema) -> str:
    def homes(schema: Schema, path: FieldPath) -> Iterator[FieldPath]:
        for name, child in schema.get("items", schema).get("properties", {}).items():
            if name == key:
                yield path
            if name != "status":
                yield from homes(child, (*path, name))

    if (home := min(homes(root, ()), key=len, default=None)) is not None:
        return f"move it under {field_name(home)}" if home else "move it to the top level"
    return f"remove it; the fields here are {', '.join(fields)}"


def _list_faults(items: list[Any], schema: Schema, path: FieldPath, root: Schema) -> Iterator[Fault]:
    if len(items) < schema.get("minItems", 0):
        yield Fault(path, "must not be empty", "add an entry")
    if len(items) > schema.get("maxItems", math.inf):
        yield Fault(path, f"must have at most {schema['maxItems']} entries")
        return
    seen = set()
    for index, item in enumerate(items):
        yield from faults_in(item, schema["items"], (*path, index), root)
        for key in schema.get("x-kubernetes-list-map-keys", ()):
            if isinstance(item, dict) and isinstance(name := item.get(key), str):
                if name in seen:
                    yield Fault((*path, index, key), f"{name[:64]!r} is in the list twice", "keep one entry")
                seen.add(name)


def _text_fault(text: str, schema: Schema, path: FieldPath) -> Fault | None:
    shown = repr(text[:64])
    if "enum" in schema and text not in schema["enum"]:
        meant = closest(text, schema["enum"])
        return Fault(path, f"must be one of {', '.join(schema['enum'])}, not {shown}", f'write "{meant}"' * bool(meant))
    if len(text) < schema.get("minLength", 0):
        return Fault(path, "must not be empty")
    if len(text) > schema.get("maxLength", math.inf):
        return Fault(path, f"must be at most {schema['maxLength']} characters long, not {len(text)}")
    if (pattern := schema.get("pattern")) and not re.fullmatch(pattern, text):
        forms = (form for good, bad, form in _FORMS if re.fullmatch(pattern, good) and not re.fullmatch(pattern, bad))
        return Fault(path, f"must be {next(forms, f'like {pattern}')}, not {shown}")
    if schema.get("format") == "date-time" and not _is_time(text):
        return Fault(path, f"must be a time such as 2027-01-01T00:00:00Z, not {shown}")
    return None


def _is_time(text: str) -> bool:
    try:
        parse_time(text)
    except ValueError:
        return False
    return bool(_RFC_3339.fullmatch(text))


def _number_fault(number: float, schema: Schema, path: FieldPath) -> Fault | None:
    least, most = schema.get("minimum", -(2**63)), schema.get("maximum", 2**63 - 1)
    if schema.get("exclusiveMinimum") and number <= least:
        return Fault(path, f"must be more than {least:g}")
    if not least <= number <= most:
        return Fault(path, f"must be at least {least}" if number < least else f"must be at most {most}")
    return None
