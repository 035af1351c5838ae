"""Stores groups' statuses: decisions at once, and the rest at leisure.

Every write names the resourceVersion that it follows, so none can overwrite a decision that we have not seen.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

import structlog

from readygate.api.group import GroupStatus
from readygate.backoff import backoff
from readygate.events.facts import GroupFact
from readygate.events.project import project_group
from readygate.kube import ApiError, Kube
from readygate.kube.client import Json
from readygate.kube.resources import GROUPS
from readygate.runtime.metrics import WRITES
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.status import (
    GIVES_WAY_FOR,
    PAUSE_WHILE_BUSY,
    STATUS_INTERVAL,
    STATUS_WRITES,
    with_transition_times,
)
from readygate.timers import Timers
from readygate_group_planner import metrics
from readygate_group_planner.group import Group
from readygate_group_planner.lifecycle import wait_began
from readygate_group_planner.planner import Planner

log = structlog.get_logger()

REPORTS_IN_FLIGHT = 2
REPORTING_SHARE = 0.2  # of the processor, over time
REPORTING_BURST = 0.25  # seconds of it that may be used at once
WARNINGS = ("PartiallyBound", "DomainLost", "ConflictingConstraints", "TooManyMembers", "InvalidSpec")


class GroupWriter:
    def __init__(
        self,
        kube: Kube,
        planner: Planner,
        events: EventRecorder,
        tasks: asyncio.TaskGroup,
        most_in_flight: int,
        may_write: Callable[[], bool],
        wake: Callable[[], None],
    ) -> None:
        self._kube = kube
        self._planner = planner
        self._events = events
        self._tasks = tasks
        self._most_in_flight = most_in_flight
        self._may_write = may_write
        self._wake = wake
        self._decisions: dict[str, float] = {}  # both with the time since when each has waited
        self._reports: dict[str, float] = {}
        self._resting = Timers()  # written lately, or backing off
        self._wanted_after_rest: set[str] = set()
        self._in_flight: set[str] = set()
        self._failures: dict[str, int] = {}
        self._report_again_at = 0.0

    def next_due(self) -> float:
        return min(self._resting.next_due(), self._report_again_at if self._may_report() else float("inf"))

    def send(self, now: float) -> None:
        """Call it right after a step, while the planner is up to date."""
        planner, outbox = self._planner, self._planner.outbox
        rested = self._wanted_after_rest.intersection(self._resting.pop_due(now))
        self._wanted_after_rest -= rested
        keys, outbox.to_report = (outbox.to_report | rested) - self._in_flight, outbox.to_report & self._in_flight
        for key in keys:
            group = planner.world.groups.get(key)
            if group and group.has_decision_to_store and not (key in self._failures and key in self._resting):
                self._reports.pop(key, None)
                self._decisions.setdefault(key, now)
            elif key in self._resting:
                self._wanted_after_rest.add(key)
            elif key not in self._decisions:
                self._reports.setdefault(key, now)
        while self._decisions and len(self._in_flight) < self._most_in_flight:
            self._start(self._decisions, now)
        while self._may_report() and self._report_again_at <= now:
            started, writing = time.perf_counter(), len(self._in_flight)
            may_give_way = now < next(iter(self._reports.values())) + GIVES_WAY_FOR
            self._start(self._reports, now)
            spent = time.perf_counter() - started
            earliest = now - REPORTING_BURST / REPORTING_SHARE
            self._report_again_at = max(self._report_again_at, earliest) + spent / REPORTING_SHARE
            if len(self._in_flight) > writing and may_give_way and planner.is_busy(now):
                self._report_again_at = max(self._report_again_at, now + PAUSE_WHILE_BUSY)

    def _may_report(self) -> bool:
        return bool(self._reports) and len(self._in_flight) < REPORTS_IN_FLIGHT

    def _start(self, queue: dict[str, float], now: float) -> None:
        key = next(iter(queue))
        del queue[key]
        group = self._planner.world.groups.get(key)
        if group is None or (fact := group.fact) is None:
            self._failures.pop(key, None)
            return
        if (status := self._planner.report(group, fact, now)) is None:
            return
        stored = fact.status.to_json() if fact.status else {}
        document = with_transition_times(status.to_json(), stored, now)
        if document != stored:
            group.sent = GroupStatus.model_validate(document)
            self._in_flight.add(key)
            self._tasks.create_task(self._write(group, fact, document, group.sent, group.has_decision_to_store))

    async def _write(self, group: Group, fact: GroupFact, document: Json, sent: GroupStatus, decides: bool) -> None:
        key, result, rest = group.key, "written", STATUS_INTERVAL
        if not self._may_write():
            self._in_flight.discard(key)
            self._planner.outbox.to_report.add(key)
            return
        try:
            await self._patch(group, fact, document, sent)
            self._failures.pop(key, None)
        except ApiError as error:
            result = error.result
            rest = await self._recover(group, fact, error)
            self._planner.outbox.to_report.add(key)
        (WRITES.labels("podgroups", result) if decides else STATUS_WRITES.labels(str(GROUPS), result)).inc()
        self._in_flight.discard(key)
        self._resting.set(key, time.time() + rest)
        self._wake()

    async def _patch(self, group: Group, fact: GroupFact, document: Json, sent: GroupStatus) -> None:
        operations = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": fact.resource_version},
            {"op": "add", "path": "/status", "value": document},
        ]
        answer = await self._kube.patch(GROUPS, fact.name, operations, fact.namespace, "status", "json")
        if group.fact and group.fact.uid == fact.uid:
            version = answer["metadata"]["resourceVersion"]
            self._planner.world.set_group(group.key, replace(fact, status=sent, resource_version=version))
        self._announce(fact, fact.status or GroupStatus(), sent)

    async def _recover(self, group: Group, fact: GroupFact, error: ApiError) -> float:
        """Returns how long to wait. A write whose outcome is unknown is sent again: the guard makes that safe."""
        if error.conflict:
            try:
                current = project_group(await self._kube.get(GROUPS, fact.name, fact.namespace))
            except ApiError as again:
                error = again
            else:
                if group.fact is fact:
                    self._planner.world.set_group(group.key, current, certain=True)
                return 0.0
        if error.not_found:
            if group.fact is fact:
                self._planner.world.set_group(group.key, None)
            return 0.0
        failures = self._failures[group.key] = self._failures.get(group.key, 0) + 1
        wait = max(error.retry_after, backoff(failures, first=0.5, longest=10.0))
        log.warning("cannot write a group's status", group=group.key, cause=error.message)
        if not (error.outcome_unknown or error.retry_after) and group.fact is fact:
            self._planner.refused(group, time.time() + wait)
        return wait

    def _announce(self, fact: GroupFact, before: GroupStatus, after: GroupStatus) -> None:
        if (change := after.last_change) and change != before.last_change:
            is_bad = change.action in ("Expired", "Recreated")
            self._events.record(GROUPS, fact, change.action, change.reason, is_bad, once=change.time)
            metrics.DECISIONS.labels(change.action).inc()
            log.info("decided", group=fact.key, action=change.action, reason=change.reason)
        if after.reason != before.reason and after.reason not in (None, "Queued", "Expired", "NotEnoughMembers"):
            once = (after.generation, after.waiting_since, after.short_since)
            self._events.record(GROUPS, fact, after.reason or "", after.message or "", after.reason in WARNINGS, once)
        asked, was_asked = after.provisioning, before.provisioning
        if asked and asked.failures > (was_asked.failures if was_asked else 0):
            self._events.record(GROUPS, fact, "ProvisioningFailed", f"{asked.state}: {asked.message}", warning=True)
        if after.released_at and not before.released_at:
            metrics.WAIT.observe(max(after.released_at - wait_began(after, fact), 0.0))
