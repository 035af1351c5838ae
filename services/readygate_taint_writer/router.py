"""Hands each verdict to the shard that has its node, so that the other shards never hear of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from readygate.bus import Table
from readygate.events.verdicts import NodeVerdict
from readygate.runtime.shards import shard_of

Listener = Callable[[str, NodeVerdict | None], None]


class Router:
    def __init__(self, verdicts: Table[NodeVerdict], shards: int) -> None:
        self._verdicts = verdicts
        self._shards = shards
        self._listeners: dict[str, list[Listener]] = {}  # by shard, whose next work may begin while its last ends

    @contextmanager
    def listening(self, shard: str, listener: Listener) -> Iterator[None]:
        """The listener first hears the shard's verdicts that are there already."""
        for name, verdict in self._verdicts.items.items():
            if shard_of(name, self._shards) == shard:
                listener(name, verdict)
        if not any(self._listeners.values()):
            self._verdicts.on_change.append(self._hand_on)
        self._listeners.setdefault(shard, []).append(listener)
        try:
            yield
        finally:
            self._listeners[shard].remove(listener)
            if not any(self._listeners.values()):
                self._verdicts.on_change.remove(self._hand_on)

    def _hand_on(self, name: str, _before: NodeVerdict | None, after: NodeVerdict | None) -> None:
        for listener in self._listeners.get(shard_of(name, self._shards), ()):
            listener(name, after)
