"""Carries out the verdicts of one shard."""

import asyncio
import time

import structlog
from prometheus_client import Counter, Histogram

from readygate.bus import Table
from readygate.events.verdicts import NodeVerdict
from readygate.kube import ApiError, Kube
from readygate.kube.resources import NODES
from readygate.runtime.metrics import TAINT_OPERATIONS, WRITES
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.shards import Shard
from readygate.runtime.waker import Waker
from readygate.runtime.workqueue import WorkQueue
from readygate.scheduling.parse import parse_taints
from readygate_taint_writer.patch import node_patch, still_holds
from readygate_taint_writer.router import Router

log = structlog.get_logger()

SHARDS = 6
ATTEMPTS = 5
WRITE_AGAIN_AFTER = 10.0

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
        self._queue = WorkQueue("nodes")
        self._first_in_line = asyncio.Lock()
        self._waker = Waker()

    async def run(self, workers: int, router: Router | None = None) -> None:
        """The shards of one process share a router."""
        with (router or Router(self._verdicts, SHARDS)).listening(self._shard.name, self._verdict_changed):
            await self._queue.run(self._carry_out, workers)

    def _verdict_changed(self, name: str, after: NodeVerdict | None) -> None:
        if after is None or self._queue.failures(name):
            self._queue.discard(name)  # a new verdict does not sit out the backoff of the one before it
        if after:
            self._queue.add(name)

    def _may_write(self) -> bool:
        return self._shard.held() and self._verdicts.is_fresh(time.time())

    async def _wait_until_it_may_write(self) -> None:
        async with self._first_in_line:  # only one task can wait for the waker
            with self._waker.listening(self._verdicts, from_the_start=False):
                while not self._may_write():
                    await self._waker.wait()

    async def _carry_out(self, name: str) -> None:
        if not self._may_write():
            await self._wait_until_it_may_write()
        async with self._slots:
            if (verdict := self._verdicts.items.get(name)) is None:
                return
            try:
                written, pause = await self._write(verdict), 0.0
            except ApiError as error:
                written, pause = False, error.retry_after
                if not error.not_found:
                    self._report_failure(verdict, error)
        if self._verdicts.items.get(name) is not verdict:
            return
        # The verdict is kept: the node may change back before the watcher sees it, and then no newer one comes.
        if written:
            self._queue.discard(name)  # it may have come while we waited for a slot, and added the node again
            self._queue.add_after(name, WRITE_AGAIN_AFTER)
        else:
            self._queue.back_off(name, at_least=pause)

    async def _write(self, verdict: NodeVerdict) -> bool:
        version, taints = verdict.resource_version, verdict.taints
        for _ in range(ATTEMPTS):
            if not self._may_write() or self._verdicts.items.get(verdict.name) is not verdict:
                break
            try:
                await self._kube.patch(NODES, verdict.name, node_patch(verdict, version, taints), style="strategic")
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
            self._events.record(NODES, verdict, change.action, change.message, is_routine=True)
            if operation := _OPERATION_OF.get(change.action):
                TAINT_OPERATIONS.labels(change.rule, operation).inc()
                if change.caused_at:
                    REACTION.labels(change.rule, operation).observe(max(time.time() - change.caused_at, 0))

    def _report_failure(self, verdict: NodeVerdict, error: ApiError) -> None:
        for rule in {change.rule for change in verdict.changes}:
            FAILURES.labels(rule, error.reason).inc()
        if not self._queue.failures(verdict.name):
            log.warning("cannot write a node", node=verdict.name, cause=error.message)
            self._events.record(NODES, verdict, "TaintNotWritten", error.message, warning=True, once=verdict.basis)
