"""Carries out the verdicts of one shard."""

import asyncio
import time

import structlog
from prometheus_client import Counter, Histogram

from readygate.backoff import backoff
from readygate.bus import Table
from readygate.events.verdicts import NodeVerdict
from readygate.kube import ApiError, Kube
from readygate.kube.resources import NODES
from readygate.runtime.metrics import TAINT_OPERATIONS, WRITES
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.shards import Shard, shard_of
from readygate.runtime.waker import Waker
from readygate.scheduling.parse import parse_taints
from readygate.timers import Timers
from readygate_taint_writer.patch import node_patch, still_holds

log = structlog.get_logger()

SHARDS = 6
ATTEMPTS = 5

FAILURES = Counter("node_readiness_failures", "Writes to a node that failed.", ["rule", "reason"])
BOOTSTRAPS = Counter("node_readiness_bootstrap_completed", "Nodes that finished their bootstrap.", ["rule"])
REACTION = Histogram(
    "readygate_taint_reaction_seconds",
    "From a condition's change to the taint's, with holdAfter and releaseAfter.",
    ["rule", "operation"],
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800),
)
_OPERATION_OF = {"TaintAdded": "add", "TaintRemoved": "remove"}


def forget_rule(rule: str) -> None:
    for metric in (TAINT_OPERATIONS, FAILURES, BOOTSTRAPS, REACTION):
        metric.remove_by_labels({"rule": rule})


class Writer:
    def __init__(
        self, kube: Kube, verdicts: Table[NodeVerdict], slots: asyncio.Semaphore, events: EventRecorder, shard: Shard
    ) -> None:
        self._kube = kube
        self._verdicts = verdicts
        self._slots = slots  # shared by all shards of the process
        self._events = events
        self._shard = shard
        self._due: dict[str, None] = {}
        self._writing: set[str] = set()
        self._failures: dict[str, int] = {}
        self._retries = Timers()
        self._waker = Waker()

    async def run(self) -> None:
        with self._waker.listening(self._verdicts, self._verdict_changed):
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._due |= dict.fromkeys(self._retries.pop_due(time.monotonic()))
                    while self._due and self._may_write():
                        await self._slots.acquire()
                        name = next(iter(self._due), "")
                        self._due.pop(name, None)
                        self._writing.add(name)
                        tasks.create_task(self._carry_out(name)).add_done_callback(lambda _: self._slots.release())
                    await self._waker.wait(self._retries.next_due() - time.monotonic())

    def _verdict_changed(self, name: str, _before: NodeVerdict | None, after: NodeVerdict | None) -> None:
        if after is None:
            self._due.pop(name, None)
            self._failures.pop(name, None)
            self._retries.clear(name)
        elif shard_of(name, SHARDS) == self._shard.name and name not in self._writing:
            self._retries.clear(name)
            self._due[name] = None

    def _may_write(self) -> bool:
        return self._shard.held() and self._verdicts.is_fresh(time.time())

    async def _carry_out(self, name: str) -> None:
        verdict, written, pause = self._verdicts.items.get(name), False, 0.0
        try:
            written = verdict is None or await self._write(verdict)
        except ApiError as error:
            pause = error.retry_after
            if verdict and not error.not_found:
                self._report_failure(verdict, error)
        self._writing.discard(name)
        if (current := self._verdicts.items.get(name)) is not verdict:
            self._verdict_changed(name, verdict, current)
        elif verdict:
            # The verdict is kept: the node may change back before the watcher sees it, and then no newer one comes.
            failures = self._failures[name] = self._failures.get(name, 0) + 1
            wait = 10.0 if written else max(pause, backoff(failures, first=0.5, longest=10.0))
            self._retries.set(name, time.monotonic() + wait)
        self._waker.wake()

    async def _write(self, verdict: NodeVerdict) -> bool:
        version, taints = verdict.resource_version, verdict.taints
        for _ in range(ATTEMPTS):
            if not self._may_write() or self._verdicts.items.get(verdict.name) is not verdict:
                break
            try:
                await self._kube.patch(NODES, verdict.name, node_patch(verdict, version, taints))
            except ApiError as error:
                WRITES.labels("nodes", error.result).inc()
                if not error.conflict:
                    raise
                node = await self._kube.get(NODES, verdict.name)
                if not still_holds(verdict, node):
                    break
                version, taints = node["metadata"]["resourceVersion"], parse_taints(node["spec"].get("taints"))
            else:
                WRITES.labels("nodes", "written").inc()
                self._report(verdict)
                return True
        return False

    def _report(self, verdict: NodeVerdict) -> None:
        for change in verdict.changes:
            if change.action == "BootstrapCompleted":
                BOOTSTRAPS.labels(change.rule).inc()
                continue
            self._events.record(NODES, verdict, change.action, change.message)
            if operation := _OPERATION_OF.get(change.action):
                TAINT_OPERATIONS.labels(change.rule, operation).inc()
                if change.caused_at:
                    REACTION.labels(change.rule, operation).observe(max(time.time() - change.caused_at, 0))

    def _report_failure(self, verdict: NodeVerdict, error: ApiError) -> None:
        for rule in {change.rule for change in verdict.changes}:
            FAILURES.labels(rule, error.reason).inc()
        if verdict.name not in self._failures:
            log.warning("cannot write a node", node=verdict.name, cause=error.message)
            self._events.record(NODES, verdict, "TaintNotWritten", error.message, warning=True, once=verdict.basis)
