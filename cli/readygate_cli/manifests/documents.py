"""The objects in a file, each knowing where it stands."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from readygate_cli.manifests.parsers import MAX_DEPTH, Loader, parse
from readygate_cli.manifests.sources import MANIFEST_LIMIT, Source, UnreadableError

FieldPath = tuple[str | int, ...]

_LINES_UP_TO = 2**20  # characters. Finding a field's line parses the file again, the slow way


class _Layout:
    """Where things are in a file's text. Worked out only when there is something to point at."""

    def __init__(self, text: str) -> None:
        self._text = text if len(text) <= _LINES_UP_TO else ""

    @cached_property
    def _roots(self) -> list[yaml.Node]:
        try:
            parse("#\n" + self._text, "")  # as YAML, for its bounds: JSON's are wider than libyaml's stack
            return list(yaml.compose_all(self._text, Loader))
        except (yaml.YAMLError, UnreadableError):
            return []

    def locate(self, index: int, path: FieldPath) -> tuple[int | None, str | None]:
        if index >= len(self._roots):
            return None, None
        node = labelled = self._roots[index]
        for step in path:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = labelled = node.value[step]
            elif isinstance(node, yaml.MappingNode) and (pairs := [p for p in node.value if p[0].value == step]):
                labelled, node = pairs[-1]
            else:
                return labelled.start_mark.line + 1, None
        return labelled.start_mark.line + 1, node.value if isinstance(node, yaml.ScalarNode) else None


@dataclass(frozen=True, slots=True)
class Document:
    """One object. An item of a List is a document of its own."""

    source: Source
    number: int  # from 1, without the empty ones
    body: Any
    _layout: _Layout
    _index: int
    _prefix: FieldPath

    @property
    def kind(self) -> str:
        return _text_at(self.body, "kind")

    @property
    def api_version(self) -> str:
        return _text_at(self.body, "apiVersion")

    @property
    def name(self) -> str:
        return _text_at(self.body, "metadata", "name")

    @property
    def namespace(self) -> str:
        return _text_at(self.body, "metadata", "namespace")

    def locate(self, path: FieldPath = ()) -> tuple[int | None, str | None]:
        """The line of the field, or of the nearest one around it, and a scalar's spelling there. None if unknown."""
        return self._layout.locate(self._index, self._prefix + path)


def read_documents(source: Source, limit: int = MANIFEST_LIMIT) -> list[Document]:
    """Raises `UnreadableError`."""
    text = source.read(limit)
    layout = _Layout(text)
    documents: list[Document] = []
    for index, value in enumerate(parse(text, source.name)):
        for prefix, body in _unpacked(value, ()):
            documents.append(Document(source, len(documents) + 1, body, layout, index, prefix))
    return documents


def _unpacked(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    kind = _text_at(value, "kind")
    if len(path) < MAX_DEPTH and kind.endswith("List") and isinstance(value.get("items", 0), list | None):
        # The API's own lists, such as NodeList, say once what all of their items are.
        shared = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
        for index, item in enumerate(value["items"] or ()):
            if kind != "List" and isinstance(item, dict) and "kind" not in item:
                item.update(shared)
            yield from _unpacked(item, (*path, "items", index))
    elif isinstance(value, list) and not path:
        for index, item in enumerate(value):
            yield from _unpacked(item, (index,))
    elif value is not None and value != {}:
        yield path, value


def _text_at(value: Any, *keys: str) -> str:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""
