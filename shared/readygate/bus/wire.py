"""How keys, positions and checksums are written in messages."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any
from urllib.parse import quote, unquote

from pydantic import TypeAdapter

from readygate.events.topics import Topic
from readygate.events.watermark import Watermark

# "<epoch> <sequence>": where the publisher began its turn, and where it meant this message to be stored.
POSITION_HEADER = "Readygate-Position"
WATERMARK = TypeAdapter(Watermark)
MAX_MESSAGE_BYTES = 1_000_000  # just under NATS' default limit
MAX_EVENT_BYTES = 4 * 2**20  # a placement of 5,000 members with the longest names takes 2.7 MiB
_ZLIB_HEADER = b"\x78"  # no JSON starts with it
_CHECKSUM_RANGE = 2**63
_COPY_HEADERS = {"Nats-Stream", "Nats-Stream-Source"}  # the server's marks on what it republishes or sources


def position_in(headers: Mapping[str, str]) -> str:
    """A copy has none: the server copies between streams without asking who may publish to the second."""
    return headers.get(POSITION_HEADER, "") if _COPY_HEADERS.isdisjoint(headers) else ""


def pack(event: bytes) -> bytes | None:
    """An event is plain JSON, and is compressed only if it would not fit a message. None: it is too large even so."""
    if MAX_MESSAGE_BYTES < len(event) <= MAX_EVENT_BYTES:
        event = zlib.compress(event)
    return event if len(event) <= MAX_MESSAGE_BYTES else None


def unpack(payload: bytes) -> bytes:
    """What is damaged or too large comes out as something that is not valid JSON."""
    try:
        return zlib.decompressobj().decompress(payload, MAX_EVENT_BYTES) if payload[:1] == _ZLIB_HEADER else payload
    except zlib.error:
        return payload


def subject_of(topic: Topic[Any], key: str | None) -> str:
    """None is the watermark's key. Any text is a safe key: it becomes one token, without wildcards."""
    if key is None:
        return f"{topic.subject}.watermark"
    return f"{topic.subject}.of.{quote(key, safe='/').replace('.', '%2E')}"


@dataclass(slots=True)
class Entry:
    sequence: int
    genuine: bool  # written here by the topic's publisher: not a stray, a copy or a deposed publisher's late write
    key: str | None
    payload: bytes  # empty for a tombstone

    @property
    def checksum(self) -> int:
        return checksum_of(self.key or "", self.payload)


def checksum_of(key: str, payload: bytes) -> int:
    return int.from_bytes(blake2b(key.encode() + payload, digest_size=7).digest())


class Checksums:
    """The checksum of each key's event, and their sum."""

    def __init__(self) -> None:
        self.by_key: dict[str, int] = {}
        self.total = 0

    def set(self, key: str, checksum: int | None) -> None:
        self.total = (self.total - self.by_key.pop(key, 0) + (checksum or 0)) % _CHECKSUM_RANGE
        if checksum is not None:
            self.by_key[key] = checksum


class EntryReader:
    """Reads one stream's messages, in order."""

    def __init__(self, topic: Topic[Any]) -> None:
        self._watermark = subject_of(topic, None)
        self._prefix = subject_of(topic, "")
        self._epoch = 0

    def read(self, subject: str, sequence: int, position: str, payload: bytes) -> Entry:
        epoch, _, intended = position.partition(" ")
        genuine = intended == str(sequence) and epoch.isdecimal() and len(epoch) < 20
        genuine = genuine and self._epoch <= int(epoch) <= sequence
        if not genuine or not (subject == self._watermark or subject.startswith(self._prefix)):
            return Entry(sequence, False, subject, payload)
        self._epoch = int(epoch)
        key = None if subject == self._watermark else unquote(subject.removeprefix(self._prefix))
        return Entry(sequence, True, key, payload)
