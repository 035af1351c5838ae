"""The status that each group should have, and what follows when it is stored or refused."""

from dataclasses import replace

from readygate.api.group import GroupStatus
from readygate.events.facts import GroupFact
from readygate.timers import Timers
from readygate_group_planner.deciding import provisioning
from readygate_group_planner.deciding.attempts import Attempts
from readygate_group_planner.deciding.diagnosis import Diagnoses, Diagnosis
from readygate_group_planner.deciding.groups import Groups
from readygate_group_planner.deciding.report import Situation, report
from readygate_group_planner.deciding.results import Never, NoRoom, Result, Undecided, lacks_room
from readygate_group_planner.deciding.waiting import WaitingWork
from readygate_group_planner.knowledge.group import Group
from readygate_group_planner.knowledge.world import World
from readygate_group_planner.reporting.causes import Causes
from readygate_group_planner.sharing.prospects import NO_PROSPECT, prospect_of

DIAGNOSES_PER_SECOND = 20  # with many groups waiting, each one's candidates are refreshed less often


class Statuses:
    def __init__(
        self, world: World, groups: Groups, waiting: WaitingWork, attempts: Attempts, provisioning_backoff: float
    ) -> None:
        self.timers = Timers()  # when a diagnosis is to be refreshed
        self.causes = Causes(world, waiting, attempts.outlook)
        self._world = world
        self._groups = groups
        self._waiting = waiting
        self._attempts = attempts
        self._diagnoses = Diagnoses(world.room, attempts)
        self._provisioning_backoff = provisioning_backoff

    def wanted(self, key: str, now: float) -> GroupStatus | None:
        """The whole status. None until the group has been reviewed and tried, which brings it up for a report again.

        For a group that lacks room this takes time.
        """
        group, result = self._world.groups.get(key), self._waiting.result_of(key)
        if not lacks_room(result):
            self._diagnoses.latest.pop(key, None)
            self.timers.clear(key)
        if group is None or (fact := group.fact) is None or fact is not group.reviewed_fact:
            return None
        if (workload := self._waiting.queue.waiting.get(key)) and result is None:
            if workload.query().is_costly:
                result = Undecided()
            elif not group.has_decision_to_store:
                return None
        diagnosis = self._look_into(key, result, now) if lacks_room(result) else None
        held = self._attempts.reservations.held.get(key)
        prospect = (
            prospect_of(self._world, self._attempts.reservations, workload, result, now) if workload else NO_PROSPECT
        )
        cause = self.causes.of(workload, result, prospect, diagnosis) if workload and result else None
        if cause and cause.holders:  # they can change while its result does not
            self._refresh_later(key, now)
        situation = Situation(self._groups.placements.get(key), result, held, diagnosis, prospect, cause)
        state = provisioning.next_state(group, fact, situation, self._provisioning_backoff, now)
        if state != group.status.provisioning:
            group.status = group.status.but(provisioning=state)
        change, account = group.status.last_change, self._world.ledger.account_of(group.namespace)
        if change and account and not change.tenant and group.has_decision_to_store:  # for `audit --tenant`
            group.status = group.status.but(last_change=change.but(tenant=account.name))
        group.status = report(group, fact, situation, self._world.room, now)
        return group.status

    def stored(self, group: Group, fact: GroupFact, status: GroupStatus, version: str) -> None:
        """Our write on top of `fact` has gone through. The bus will say so too, but later."""
        if group.fact and group.fact.uid == fact.uid:
            self._world.set_group(group.key, replace(fact, status=status, resource_version=version), written=True)

    def refused(self, group: Group, retry_at: float) -> None:
        """The API server will not store the working status, so what was decided in it did not happen."""
        group.status, group.paused_until = group.stored, retry_at
        self._world.dirty[group.key] = None

    def _refresh_later(self, key: str, now: float) -> None:
        self.timers.set(key, now + max(2.0, len(self._waiting.queue.waiting) / DIAGNOSES_PER_SECOND))

    def _look_into(self, key: str, result: Result | None, now: float) -> Diagnosis | None:
        queue = self._waiting.queue
        self._refresh_later(key, now)
        pool = result.pool if isinstance(result, NoRoom | Never) else None
        diagnosis = self._diagnoses.refresh(queue.waiting[key].query(None, pool), now)
        is_kept_out = pool is not None and any(each.slot for each in self._attempts.reservations.held.values())
        if (
            diagnosis and diagnosis.cause is None and not is_kept_out
        ):  # should a wake-up ever be missed, it costs seconds and not for ever
            for query in queue.lane_of(queue.waiting[key]).head.queries:
                self._attempts.search.forget_miss(query)
            self._waiting.wake(key)
        return diagnosis
