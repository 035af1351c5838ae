"""JSON from the API server, which stores objects that are nested more deeply than a parser here can go."""

import re
from typing import Any

import orjson

MAX_DEPTH = 200
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


def parse_json(text: bytes) -> Any:
    """One odd object must not fail the list or the watch that all of its kind share, so it is cut at `MAX_DEPTH`."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return orjson.loads(_cut(text))


def _cut(text: bytes) -> bytes:
    kept, depth, keep_from = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in b"[{":
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += [text[keep_from : token.start()], b"null"]
        elif token[0] in b"]}":
            depth -= 1
            if depth == MAX_DEPTH:
                keep_from = token.end()
    return b"".join([*kept, text[keep_from:] if depth <= MAX_DEPTH else b""])
