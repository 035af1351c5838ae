"""A reader's copy of one topic."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

import structlog
from nats.aio.client import Client
from prometheus_client import Counter
from pydantic import ValidationError

from readygate.bus.connection import BrokenStream, Bus
from readygate.bus.replay import replay
from readygate.bus.wire import WATERMARK, Checksums, Entry, unpack
from readygate.errors import describe_invalid
from readygate.events.topics import Topic
from readygate.events.watermark import Times, complete_at, is_fresh

log = structlog.get_logger()
E = TypeVar("E")

MISMATCH_PATIENCE = 5.0
RECEIVED = Counter("readygate_bus_received", "Events read from the bus, without watermarks.", ["topic"])
UNREADABLE = Counter("readygate_bus_unreadable", "Messages that were set aside.", ["topic"])


class Table(Generic[E]):
    """`items` is complete and current only as far as `times` says: while it is read again, `times` is empty."""

    def __init__(self, bus: Bus, topic: Topic[E]) -> None:
        self.topic = topic
        self.items: dict[str, E] = {}
        self.unreadable: set[str] = set()  # keys whose objects exist, though we cannot tell what they say
        self.times: Times = {}
        self.fence = 0
        self.on_change: list[Callable[[str, E | None, E | None], None]] = []  # key, before, after
        self.is_unwanted: Callable[[bytes], bool] | None = None  # such an event is not decoded, and counts as gone
        self.on_watermark: list[Callable[[], None]] = []
        self._bus = bus
        self._checksums = Checksums()
        self._unconfirmed: dict[str, int] = {}  # what we had before this replay, and it has not shown yet
        self._mismatch_since: float | None = None
        self._last_complete_at = time.time()
        self._received = RECEIVED.labels(topic.name)

    @property
    def complete_at(self) -> float:
        return complete_at(self.times)

    def is_fresh(self, now: float) -> bool:
        return is_fresh(self.complete_at, now)

    def age(self) -> float:
        """Of the last watermark that we could accept."""
        return time.time() - self._last_complete_at

    async def run(self) -> None:
        await self._bus.keep(self.topic.name, self._read)

    async def _read(self, client: Client) -> None:
        self._unconfirmed |= self._checksums.by_key
        self._checksums, self._mismatch_since = Checksums(), None
        try:
            await replay(client, self.topic, self._apply)
        finally:
            if self.times:
                self._set_times({})

    def _apply(self, entry: Entry) -> None:
        if not entry.genuine:
            self._set_aside(entry, "it was not put there by the topic's publisher")
        elif entry.key is None:
            self._apply_watermark(entry)
        else:
            key, checksum = entry.key, entry.checksum if entry.payload else None
            known = self._unconfirmed.pop(key, None) or self._checksums.by_key.get(key)
            self._checksums.set(key, checksum)
            self._received.inc()
            if checksum != known:
                self.unreadable.discard(key)
                event = self._decode(key, entry) if entry.payload else None
                if event is not None or key in self.items or not self.is_unwanted:
                    self._store(key, event)

    def _decode(self, key: str, entry: Entry) -> E | None:
        payload = unpack(entry.payload)
        try:
            return None if self.is_unwanted and self.is_unwanted(payload) else self.topic.decode(payload)
        except ValidationError as error:
            self._set_aside(entry, describe_invalid(error))
            self.unreadable.add(key)
            return None

    def _store(self, key: str, event: E | None) -> None:
        before = self.items.pop(key, None)
        if event is not None:
            self.items[key] = event
        for listener in self.on_change:
            listener(key, before, event)

    def _apply_watermark(self, entry: Entry) -> None:
        try:
            watermark = WATERMARK.validate_json(entry.payload)
        except ValidationError as error:
            self._set_aside(entry, describe_invalid(error))
            return
        if watermark.times and watermark.checksum != self._checksums.total:
            self._mismatch_since = self._mismatch_since or time.monotonic()
            if time.monotonic() - self._mismatch_since > MISMATCH_PATIENCE:
                raise BrokenStream("our copy differs from the publisher's")
            return
        self._mismatch_since = None
        while watermark.times and self._unconfirmed:
            key = self._unconfirmed.popitem()[0]
            self.unreadable.discard(key)
            self._store(key, None)
        self.fence = watermark.fence
        self._set_times(watermark.times)

    def _set_times(self, times: Times) -> None:
        self.times = times
        self._last_complete_at = self.complete_at or self._last_complete_at
        for listener in self.on_watermark:
            listener()

    def _set_aside(self, entry: Entry, cause: str) -> None:
        UNREADABLE.labels(self.topic.name).inc()
        log.warning("set a message aside", topic=self.topic.name, key=entry.key, sequence=entry.sequence, cause=cause)
