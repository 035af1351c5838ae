"""Copies the records that are written on objects to the audit stream and the log. The copy is best effort."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator

import orjson
import structlog
from nats.aio.client import Client
from nats.js.api import DiscardPolicy, Header, StorageType, StreamConfig
from prometheus_client import Counter

from readygate.api import names, records
from readygate.api.records import Change
from readygate.bus import Bus
from readygate.bus.connection import REQUEST_TIMEOUT
from readygate.events.audit import AuditRecord
from readygate.events.project import annotations_of, time_of
from readygate.events.topics import AUDIT
from readygate.kube import Resource
from readygate.kube.client import Json
from readygate.kube.resources import GROUPS, NODES, PODS, SIGNALS
from readygate.owners import PodMetadata, top_owner_of
from readygate.rate import Surge
from readygate.runtime.waker import Waker

log = structlog.get_logger()

MAX_WAITING = 50_000
BATCH = 64
GATHER_FOR = 0.2  # lets a burst of facts go first
STORM = 50  # records a second. The releases and taints that cause them go before their copies
GIVES_WAY_FOR = 15.0
# A watcher that starts finds records that it or another has copied already. It copies those from shortly before the
# stream's last one on, and the stream's memory of message ids drops the repeats.
OVERLAP = 120.0
DUPLICATE_WINDOW = 600.0

_ANNOTATIONS = (
    names.READINESS_ANNOTATION,
    names.RELEASE_ANNOTATION,
    names.DECISION_ANNOTATION,
    names.STOPPED_ANNOTATION,
)
COPIED = Counter("readygate_audit_records", "Records for the audit stream.", ["result"])


def changes_on(raw: Json) -> Iterator[tuple[str, Change]]:
    """Each with the name of its rule, if it has one."""
    annotations = annotations_of(raw)
    for rule, record in (records.read(records.READINESS, annotations, names.READINESS_ANNOTATION) or {}).items():
        if record.last_change:
            yield rule, record.last_change
    for key in (names.DECISION_ANNOTATION, names.RELEASE_ANNOTATION, names.STOPPED_ANNOTATION):
        if change := records.read(records.DECISION, annotations, key):
            yield "", change
    if last_change := (raw.get("status") or {}).get("lastChange"):
        yield "", Change.model_validate(last_change)


class Trail:
    """Picks out the records of one kind that are new."""

    def __init__(self, audit: "AuditLog", resource: Resource) -> None:
        self._audit = audit
        self._kind = resource.kind
        self._is_recorded = resource in (NODES, PODS, GROUPS, SIGNALS)
        self._known: dict[str, tuple[int, tuple[str, ...]]] = {}  # a hash of the records' text, and their ids

    def seen(self, key: str, raw: Json, listed: bool) -> None:
        if not self._is_recorded:
            return
        metadata, annotations = raw["metadata"], annotations_of(raw)
        texts = (*map(annotations.get, _ANNOTATIONS), str((raw.get("status") or {}).get("lastChange") or ""))
        text_hash, ids = self._known.get(key, (0, ()))
        if not any(texts) or hash(texts) == text_hash:
            return
        subject: Json = {"namespace": metadata.get("namespace", ""), "name": metadata["name"], "uid": metadata["uid"]}
        if self._kind == PODS.kind:
            pod = PodMetadata.of(raw)
            owners = (f"{each.kind.lower()}/{each.name}" for each in (pod.owner, top_owner_of(pod)) if each)
            subject |= {"owners": tuple(dict.fromkeys(owners)), "group": pod.labels.get(names.GROUP_LABEL, "")}
        found = [AuditRecord(kind=self._kind, **subject, rule=rule, change=change) for rule, change in changes_on(raw)]
        self._known[key] = hash(texts), tuple(record.id for record in found)
        for record in found:
            if record.id not in ids:
                self._audit.add(record, may_be_copied=listed)

    def gone(self, key: str) -> None:
        self._known.pop(key, None)


class AuditLog:
    def __init__(self, bus: Bus, retention: float, max_bytes: int) -> None:
        self._bus = bus
        self._retention = retention
        self._max_bytes = max_bytes
        self._waiting: deque[tuple[AuditRecord, bool]] = deque()
        self._copied_until = 0.0
        self._waker = Waker()
        self._storm = Surge(STORM, STORM)

    def trail(self, resource: Resource) -> Trail:
        return Trail(self, resource)

    def add(self, record: AuditRecord, may_be_copied: bool) -> None:
        if not may_be_copied:
            _log(record)
        elif not self._is_new(record):
            return
        if len(self._waiting) >= MAX_WAITING:
            COPIED.labels("dropped").inc()
        else:
            self._waiting.append((record, may_be_copied))
            self._storm.note(time.monotonic())
            self._waker.wake()

    async def run(self) -> None:
        await self._bus.keep(AUDIT.name, self._copy)

    def _is_new(self, record: AuditRecord) -> bool:
        return record.change.time > max(self._copied_until - OVERLAP, time.time() - self._retention)

    async def _copy(self, client: Client) -> None:
        config = StreamConfig(
            name=AUDIT.stream,
            subjects=[AUDIT.subject + ".>"],
            storage=StorageType.FILE,
            max_age=self._retention,
            max_bytes=self._max_bytes,
            discard=DiscardPolicy.OLD,
            duplicate_window=min(DUPLICATE_WINDOW, self._retention),
        )
        if (await self._bus.ensure_stream(client, config)).messages:
            info = await client.request(f"$JS.API.STREAM.INFO.{AUDIT.stream}", timeout=REQUEST_TIMEOUT)
            self._copied_until = time_of(
                orjson.loads(info.data).get("state", {}), "last_ts"
            )  # nats-py drops this field
        else:
            self._copied_until = 0.0
        while True:
            while self._waiting:
                batch = [self._waiting[index] for index in range(min(BATCH, len(self._waiting)))]
                async with asyncio.TaskGroup() as tasks:
                    for record, may_be_copied in batch:
                        if not may_be_copied or self._is_new(record):
                            tasks.create_task(self._send(client, record, unlogged=may_be_copied))
                for _ in batch:
                    self._waiting.popleft()
            await self._waker.wait()
            await self._let_gather()

    async def _let_gather(self) -> None:
        gives_way_until = time.monotonic() + GIVES_WAY_FOR
        await asyncio.sleep(GATHER_FOR)
        while self._storm.is_on(now := time.monotonic()) and now < gives_way_until:
            if len(self._waiting) > MAX_WAITING // 2:
                return
            await asyncio.sleep(GATHER_FOR)

    async def _send(self, client: Client, record: AuditRecord, unlogged: bool) -> None:
        subject, headers = f"{AUDIT.subject}.{record.kind.lower()}", {Header.MSG_ID.value: record.id}
        stored = await client.jetstream().publish(subject, AUDIT.encode(record), REQUEST_TIMEOUT, headers=headers)
        if not stored.duplicate:
            COPIED.labels("copied").inc()
            if unlogged:
                _log(record)


def _log(record: AuditRecord) -> None:
    log.info("audit", **AUDIT.form.dump_python(record, mode="json", exclude_defaults=True))
