"""From text to plain values, within bounds.

YAML values are built straight from libyaml's events. That is faster than PyYAML's own loader, and it
lets us stop at a nesting that would overflow the C stack, or at aliases that would expand without end.
"""

import gc
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import yaml

from readygate_cli.manifests.scalars import as_key, resolve
from readygate_cli.manifests.sources import UnreadableError

Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

MAX_DEPTH = 100
MAX_ALIASED = 1_000_000  # values and characters that the aliases of one file may stand for

_MERGE = "<<"
_TYPED_TAGS = tuple(f"tag:yaml.org,2002:{name}" for name in ("bool", "int", "float", "null"))
_SPACE = re.compile(r"\s*")
_SURROGATES = re.compile(r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))", re.IGNORECASE)  # the group: half of a pair
_UNKNOWN = object()


class RepeatedKeys(dict[str, Any]):
    """A mapping that named some keys more than once. Their last values stand."""

    repeated: tuple[str, ...] = ()


def parse(text: str, file: str) -> list[Any]:
    """The value of each document."""
    collecting = gc.isenabled()
    gc.disable()  # millions of new containers and no garbage: looking for it only costs time
    try:
        return _parse_either(text, file)
    finally:
        if collecting:
            gc.enable()


def _parse_either(text: str, file: str) -> list[Any]:
    if not re.match(r"\s*[\[{]", text):
        return _parse_yaml(text, file)
    try:
        return list(_json_values(text))
    except (ValueError, RecursionError) as error:
        try:
            return _parse_yaml(text, file)  # its flow style starts as JSON does
        except UnreadableError:
            if isinstance(error, json.JSONDecodeError) and re.match(r'[\s\[{]*"', text):
                raise UnreadableError(file, f"is not valid JSON: {error.msg}", error.lineno) from error
            raise


def _json_values(text: str) -> Iterator[Any]:
    text = _SURROGATES.sub(lambda match: r"\ufffd" if match[1] else match[0], text)  # as the API server does
    decoder, position = json.JSONDecoder(object_pairs_hook=_mapping), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = decoder.raw_decode(text, space.end())
        yield value


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) == len(pairs):
        return mapping
    marked = RepeatedKeys(mapping)
    marked.repeated = tuple(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
    return marked


def _parse_yaml(text: str, file: str) -> list[Any]:
    try:
        return _YamlBuilder(text, file).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = " ".join(filter(None, (error.problem, error.context)))
        raise UnreadableError(file, f"is not valid YAML: {problem}{_hint(text, line)}", line) from error
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise UnreadableError(file, f"is not valid YAML: {error.reason}", line) from error


def _hint(text: str, line: int) -> str:
    nearby = "\n".join(text.split("\n", line)[max(line - 3, 0) : line])
    for pattern, hint in (
        (r"(?m)^ *\t", "indent with spaces, not tabs"),
        ("\u00a0", "replace the no-break spaces with plain ones"),
        (r"\{\{", "render the template first"),
        (r"(?m)^\s*(//|/\*)", "neither YAML nor JSON has // comments"),
        ("```", "remove the Markdown fence"),
    ):
        if re.search(pattern, nearby):
            return f": {hint}"
    return ""


class _YamlBuilder:
    def __init__(self, text: str, file: str) -> None:
        self._next_event: Any = Loader(text).get_event
        self._file = file
        self._words: dict[str, object] = {}  # also makes equal words share one string
        self._anchors: dict[str, Any] = {}
        self._aliased = 0

    def documents(self) -> list[Any]:
        documents = []
        while event := self._next_event():
            if type(event) is yaml.DocumentStartEvent:
                self._anchors.clear()
                documents += self._values(0)
        return documents

    def _values(self, depth: int) -> list[Any]:
        """Those up to the end of the current document, list or mapping. A mapping's keys and values alternate."""
        values, next_event, words = [], self._next_event, self._words
        while True:
            event = next_event()
            kind = type(event)
            if kind is yaml.ScalarEvent:
                value = event.value
                if event.tag in _TYPED_TAGS if event.tag else not event.style:
                    value = words.get(value, _UNKNOWN)
                    if value is _UNKNOWN:
                        value = words[event.value] = resolve(event.value)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if depth == MAX_DEPTH:
                    raise self._error(event, f"is nested more than {MAX_DEPTH} deep")
                value = self._values(depth + 1)
                if kind is yaml.MappingStartEvent:
                    value = self._paired(value, event)
            elif kind is yaml.AliasEvent:
                values.append(self._alias(event, depth))
                continue
            else:
                return values
            if event.anchor:
                self._anchors[event.anchor] = value
            values.append(value)

    def _paired(self, values: list[Any], start: Any) -> dict[str, Any]:
        keys = values[::2]
        for index, key in enumerate(keys):
            if type(key) is not str:
                if isinstance(key, dict | list):
                    raise self._error(start, "has a key that is no text: if this is a template, render it first")
                keys[index] = as_key(key)
        mapping = _mapping(list(zip(keys, values[1::2], strict=True)))
        if _MERGE in mapping:
            merged = mapping.pop(_MERGE)
            for other in merged if isinstance(merged, list) else [merged]:
                if not isinstance(other, dict):
                    raise self._error(start, f"merges something with {_MERGE} that is no mapping")
                for key, value in other.items():
                    mapping.setdefault(key, value)
        return mapping

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f"*{event.anchor} refers to no finished anchor: quote text that starts with *")
        unseen = [(self._anchors[event.anchor], depth)]
        while unseen:
            value, depth = unseen.pop()
            self._aliased += 1 + (len(value) if isinstance(value, str) else 0)
            if self._aliased > MAX_ALIASED or depth > MAX_DEPTH:
                raise self._error(event, f"its aliases expand past {MAX_ALIASED:,} characters or {MAX_DEPTH} levels")
            if isinstance(value, dict | list):
                children = (*value, *value.values()) if isinstance(value, dict) else value
                unseen += ((child, depth + 1) for child in children)
        return self._anchors[event.anchor]

    def _error(self, event: Any, problem: str) -> UnreadableError:
        return UnreadableError(self._file, problem, event.start_mark.line + 1)
