"""Stores groups' statuses: decisions at once, and the rest at leisure.

Every write names the resourceVersion that it follows, so none can overwrite a decision that we have not seen.
"""

import asyncio
import time
from collections.abc import Callable

import structlog

from readygate.api.group import GroupStatus
from readygate.api.reasons import Reason
from readygate.decisions.provisioning import autoscalers_answer
from readygate.events.facts import GroupFact
from readygate.events.project import project_group
from readygate.events.stops import StopCause
from readygate.kube import ApiError, Kube
from readygate.kube.client import Json
from readygate.kube.resources import GROUPS
from readygate.rate import TokenBucket
from readygate.runtime.metrics import WRITES
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.status import (
    GIVES_WAY_FOR,
    PAUSE_WHILE_BUSY,
    STATUS_INTERVAL,
    STATUS_WRITES,
    with_transition_times,
)
from readygate.runtime.workqueue import GivingWay, WorkQueue
from readygate.scheduling.fit import bearing_on_binding
from readygate.timers import Timers
from readygate_group_planner import metrics
from readygate_group_planner.cycle import Planner
from readygate_group_planner.deciding.lifecycle import wait_began
from readygate_group_planner.knowledge.group import Group

log = structlog.get_logger()

REPORTS_IN_FLIGHT = 2
REPORTING_SHARE = 0.2  # of the processor, over time
REPORTING_BURST = 0.25  # seconds of it that may be used at once
UNREMARKABLE = (
    Reason.QUEUED,
    Reason.EXPIRED,
    Reason.NOT_ENOUGH_MEMBERS,
    Reason.AWAITING_MEMBERS,
    Reason.MEMBER_ON_BAD_NODE,
)
WARNINGS = (
    Reason.PARTIALLY_BOUND,
    Reason.DOMAIN_LOST,
    Reason.CONFLICTING_CONSTRAINTS,
    Reason.TOO_MANY_MEMBERS,
    Reason.INVALID_SPEC,
    Reason.WRITE_FAILED,
    Reason.TENANT_INVALID,
    Reason.TENANT_MISSING,
)


class GroupWriter:
    def __init__(
        self,
        kube: Kube,
        planner: Planner,
        events: EventRecorder,
        may_write: Callable[[], bool],
        wake: Callable[[], None],
        is_busy: Callable[[], bool],
    ) -> None:
        self._kube = kube
        self._planner = planner
        self._events = events
        self._may_write = may_write
        self._wake = wake
        gives_way = GivingWay(is_busy, PAUSE_WHILE_BUSY, GIVES_WAY_FOR)
        self._decisions = WorkQueue("group-decisions")
        self._reports = WorkQueue("group-reports", gives_way=gives_way)
        self._resting = Timers()  # written lately
        self._in_flight: set[str] = set()
        self._processor = TokenBucket(0.0)

    async def run(self, most_in_flight: int) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._decisions.run(self._store_decision, most_in_flight))
            tasks.create_task(self._reports.run(self._report, REPORTS_IN_FLIGHT))

    def take_changed(self) -> None:
        outbox, now = self._planner.outbox, time.monotonic()
        self._resting.pop_due(now)
        keys, outbox.to_report = outbox.to_report - self._in_flight, outbox.to_report & self._in_flight
        for key in keys:
            group = self._planner.world.groups.get(key)
            if group and group.has_decision_to_store:
                self._decisions.add(key)
            else:
                self._reports.add_after(key, self._resting.due_at(key) - now if key in self._resting else 0.0)

    async def _store_decision(self, key: str) -> None:
        await self._store(key, self._decisions)

    async def _report(self, key: str) -> None:
        if key in self._resting:
            self._planner.outbox.to_report.add(key)
            self.take_changed()
            return
        await self._store(key, self._reports)
        self._processor.refill(time.monotonic(), REPORTING_SHARE, REPORTING_BURST)
        await asyncio.sleep(max(-self._processor.tokens, 0.0) / REPORTING_SHARE)

    async def _store(self, key: str, queue: WorkQueue) -> None:
        if key in self._in_flight or not self._may_write():
            queue.add_after(key, 0.01 if key in self._in_flight else 1.0)
            return
        started, now = time.perf_counter(), time.time()
        status, group = self._planner.statuses.wanted(key, now), self._planner.world.groups.get(key)
        if status is None or group is None or (fact := group.fact) is None:
            queue.forget(key)
            return
        stored = fact.status.to_json() if fact.status else {}
        document = with_transition_times(status.to_json(), stored, now)
        if queue is self._reports:
            self._processor.tokens -= time.perf_counter() - started
        if document != stored:
            self._in_flight.add(key)
            await self._write(group, fact, document, queue)
            self._in_flight.discard(key)
            self._wake()

    async def _write(self, group: Group, fact: GroupFact, document: Json, queue: WorkQueue) -> None:
        decides, result = group.has_decision_to_store, "written"
        sent = group.sent = GroupStatus.model_validate(document)
        operations = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": fact.resource_version},
            {"op": "add", "path": "/status", "value": document},
        ]
        try:
            answer = await self._kube.patch(GROUPS, fact.name, operations, fact.namespace, "status", "json")
        except ApiError as error:
            result = error.result
            await self._recover(group, fact, error, queue)
        else:
            queue.forget(group.key)
            self._resting.set(group.key, time.monotonic() + STATUS_INTERVAL)
            self._planner.statuses.stored(group, fact, sent, answer["metadata"]["resourceVersion"])
            self._announce(fact, fact.status or GroupStatus(), sent)
        (WRITES.labels("podgroups", result) if decides else STATUS_WRITES.labels(str(GROUPS), result)).inc()

    async def _recover(self, group: Group, fact: GroupFact, error: ApiError, queue: WorkQueue) -> None:
        """A write whose outcome is unknown is sent again: the guard makes that safe."""
        if error.conflict:
            try:
                current = project_group(await self._kube.get(GROUPS, fact.name, fact.namespace))
            except ApiError as again:
                error = again
            else:
                if group.fact is fact:
                    self._planner.world.set_group(group.key, current, certain=True)
                self._planner.outbox.to_report.add(group.key)
                return
        if error.not_found:
            if group.fact is fact:
                self._planner.world.set_group(group.key, None)
            return
        wait = queue.back_off(group.key, at_least=error.retry_after)
        log.warning("cannot write a group's status", group=group.key, cause=error.message)
        if not (error.outcome_unknown or error.retry_after) and group.fact is fact:
            self._planner.statuses.refused(group, time.time() + wait)

    def _announce(self, fact: GroupFact, before: GroupStatus, after: GroupStatus) -> None:
        if (change := after.last_change) and change != before.last_change:
            is_called_off = change.action.endswith("CalledOff")
            is_bad = is_called_off or change.action in ("Expired", "Recreated", "StagesGivenUp", "Moving")
            self._events.record(GROUPS, fact, change.action, change.reason, is_bad, change.time, is_routine=not is_bad)
            metrics.DECISIONS.labels(change.action).inc()
            log.info("decided", group=fact.key, action=change.action, reason=change.reason)
        if after.reason != before.reason and after.reason not in (None, *UNREMARKABLE):
            once = (after.generation, after.waiting_since, after.short_since)
            is_bad = after.reason in WARNINGS
            self._events.record(GROUPS, fact, after.reason or "", after.message or "", is_bad, once, not is_bad)
        if (gaps := _gaps_to_announce(after)) and gaps != _gaps_to_announce(before):
            message = f"members need what the planner cannot check, so they may not bind where it put them: {gaps}"
            self._events.record(GROUPS, fact, "Unmodelled", message, warning=True, once=(after.generation, gaps))
        if after.bad_nodes and not set(after.bad_nodes) <= set(before.bad_nodes or ()):
            message = next(each.message for each in after.conditions if each.type == Reason.MEMBER_ON_BAD_NODE)
            episode = (after.generation, after.bad_since, after.bad_nodes)
            self._events.record(GROUPS, fact, Reason.MEMBER_ON_BAD_NODE, message, True, episode)
        if (stop := after.stop) and stop.state != (before.stop and before.stop.state):
            if stop.state == "Refused":
                self._events.record(GROUPS, fact, "EvictionRefused", stop.obstacle or "", True, stop.generation)
            elif stop.state == "Done" and stop.cause != StopCause.REGROUPED:
                metrics.EVICTIONS.inc(stop.members)
        asked, was_asked = after.provisioning, before.provisioning
        if asked and asked.failures > (was_asked.failures if was_asked else 0):
            self._events.record(GROUPS, fact, "ProvisioningFailed", autoscalers_answer(asked), warning=True)
        if after.released_at and not before.released_at:
            metrics.WAIT.observe(max(after.released_at - wait_began(after, fact), 0.0))


def _gaps_to_announce(status: GroupStatus) -> str:
    return ", ".join(bearing_on_binding(status.unmodelled)) if status.placement or status.released_at else ""
