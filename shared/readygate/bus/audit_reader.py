"""Reads the audit stream, oldest record first."""

from collections import deque
from collections.abc import Callable

from nats.aio.client import Client
from nats.js.errors import NotFoundError
from pydantic import ValidationError

from readygate.bus.connection import REQUEST_TIMEOUT
from readygate.bus.replay import replay
from readygate.bus.table import UNREADABLE
from readygate.bus.wire import Entry
from readygate.events.audit import AuditRecord
from readygate.events.topics import AUDIT


async def read_audit(
    client: Client, since: float = 0.0, last: int = 1000, wanted: Callable[[AuditRecord], bool] | None = None
) -> list[AuditRecord]:
    """The `last` records that are `wanted` and not older than `since`. With a `wanted`, it reads the whole stream."""
    try:
        state = (await client.jsm(timeout=REQUEST_TIMEOUT).stream_info(AUDIT.stream)).state
    except NotFoundError:
        return []
    found: deque[AuditRecord] = deque(maxlen=last)

    def collect(entry: Entry) -> None:
        try:
            record = AUDIT.decode(entry.payload)
        except ValidationError:
            UNREADABLE.labels(AUDIT.name).inc()
            return
        if record.change.time >= since and (wanted is None or wanted(record)):
            found.append(record)

    if state.messages:
        first = None if wanted else max(state.last_seq - last + 1, 1)
        await replay(client, AUDIT, collect, until_sequence=state.last_seq, from_sequence=first)
    # A record may have been copied late, or twice.
    return sorted({record.id: record for record in found}.values(), key=lambda record: record.change.time)
