"""The planning cycle. It does no I/O: it takes the time as an argument, and leaves what it wants in its outbox."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from readygate.api.group import GroupSpec, GroupStatus
from readygate.decisions.groups import Ask, Cause, Roster, ask_of, awaits_group, roster_of
from readygate.decisions.tenants import DEFAULT_LIMITS, demand_of
from readygate.events.facts import GroupFact
from readygate.timers import Timers
from readygate_group_planner import lifecycle, provisioning
from readygate_group_planner.group import Group
from readygate_group_planner.outbox import Outbox
from readygate_group_planner.placement import OpenPlacement, open_inherited
from readygate_group_planner.queue import News, Queue, place_in_line
from readygate_group_planner.report import report
from readygate_group_planner.search import Query
from readygate_group_planner.stalls import PATIENCE, stall_cause
from readygate_group_planner.world import World

SCHEDULER_PROOF_LASTS = 5.0
BUSY_FOR = 0.5
DIAGNOSES_PER_SECOND = 20  # with many groups waiting, each one's candidates are refreshed less often


@dataclass(frozen=True, slots=True)
class Patience:
    earmark_after: float
    provisioning_backoff: float


class Planner:
    def __init__(self, world: World, patience: Patience) -> None:
        self.world = world
        self.outbox = Outbox()
        self.queue = Queue(world, self.outbox, patience.earmark_after)
        self.working_since = 0.0  # when the last outage ended
        self._closed_at = -math.inf  # when a placement last came to its end
        self._patience = patience
        self._scheduler_seen_at = -math.inf
        self._open: dict[str, OpenPlacement] = {}
        self._reviews = Timers()
        self._reports = Timers()
        self._stalls = Timers()  # when a placement stalls, or may be tried again

    def step(self, now: float, pods_complete_at: float, may_go_on: Callable[[], bool] = lambda: True) -> None:
        """Afterwards the outbox holds nothing that the facts contradict. `may_go_on` bounds only new planning."""
        world = self.world
        world.settle(now)
        world.dirty.update(self._reviews.pop_due(now), self._stalls.pop_due(now))
        world.dirty.update(key for key, placement in self._open.items() if placement.is_void(pods_complete_at))
        self.outbox.to_report.update(self._reports.pop_due(now))
        for key in world.dirty:  # all room is reserved before any placement is judged
            self._reserve(world.groups[key])
        self._pass_on_changes()
        while world.dirty:
            self._review(world.groups[world.dirty.pop()], now, pods_complete_at)
        self._pass_on_changes()
        for group in self.queue.in_order():
            self._plan(group, now)
            if not may_go_on():
                break

    @property
    def has_work(self) -> bool:
        return bool(self.queue.awake or self.world.dirty or self.world.ledger.changed or self.world.room.has_freed)

    def is_busy(self, now: float) -> bool:
        """Gangs are going one after another, and more are to come."""
        return bool(self._open) and now - self._closed_at < BUSY_FOR

    def next_due(self) -> float:
        return min(self._reviews.next_due(), self._reports.next_due(), self._stalls.next_due())

    def scheduler_seen(self, now: float) -> None:
        self._scheduler_seen_at = now
        self.world.dirty.update(self.outbox.to_recreate)

    def refused(self, group: Group, retry_at: float) -> None:
        """The API server will not store the working status, so what was decided in it did not happen."""
        group.status, group.paused_until = group.stored, retry_at
        self.world.dirty.add(group.key)

    def report(self, group: Group, fact: GroupFact, now: float) -> GroupStatus | None:
        """The whole status, or None until the group has been tried. For one that lacks room, this takes time."""
        if group.key in self.queue.awake and not (group.lacks_room or group.obstacle):
            return None
        if group.lacks_room:
            self.queue.look_into(group, now)
            self._reports.set(group.key, now + max(2.0, len(self.queue.waiting) / DIAGNOSES_PER_SECOND))
        earmark = self.queue.search.earmarks.get(group.key)
        group.status = group.status.but(
            earmark=earmark and earmark.domain,
            provisioning=provisioning.next_state(group, fact, self._patience.provisioning_backoff, now),
        )
        group.status = report(group, fact, self.world.room, now)
        return group.status

    def _reserve(self, group: Group) -> None:
        """Room is kept for the members of an open placement, and for released members until they bind."""
        if group.placement is None and group.fact and (record := group.status.placement):
            self._set_open(group, open_inherited(group.fact, group.status, record, group.members.values()))
        placement, room = group.placement, self.world.room
        for pod in group.members.values():
            if pod.node_name or pod.finished:
                continue
            planned = placement.nodes.get(pod.uid) if placement and awaits_group(pod) else None
            if node := planned or (pod.seat and not pod.gates and not pod.deleted_at and pod.seat.node):
                room.put(pod, node)
            else:
                room.remove(pod.uid)
        self.world.ledger.promise(group.key, group.namespace, placement.pending(group.members) if placement else ())

    def _pass_on_changes(self) -> None:
        """Wakes the waiting groups that a change may help, and marks the placements that it may harm."""
        world = self.world
        changes = world.room.take_changes()
        news = News(changes, world.ledger.changed, world.volumes.changed)
        world.ledger.changed, world.volumes.changed = set(), set()
        self.queue.wake(news)
        for key, placement in self._open.items():
            if not placement.begun and (asked := world.groups[key].query):
                crowded = changes.narrowed and not changes.narrowed.isdisjoint(placement.record.nodes)
                if crowded or news.reaches(asked) or (placement.withdrawn_at is not None and changes.freed):
                    placement.needs_check = True
                if placement.needs_check or (
                    asked.account in news.accounts and not _is_within_limits(asked, placement)
                ):
                    world.dirty.add(key)
        if changes.nodes_changed:
            for key, group in world.groups.items():
                if group.status.domain and changes.node_labels.issuperset(group.status.domain.items()):
                    self.outbox.to_report.add(key)

    def _review(self, group: Group, now: float, pods_complete_at: float) -> None:
        """Brings one group up to date with its members, its spec and the clock."""
        world, fact = self.world, group.fact
        spec = fact.spec if fact and world.serves(group) else None
        was_placing = group.placement is not None
        world.follow_verdicts(group)
        if group.placement:
            group.placement.note_progress(group.members.values())
        self.outbox.to_recreate.discard(group.key)
        group.roster = Roster()
        wish: Ask | Cause | None = None
        if fact and spec:
            wish = self._advance(group, fact, spec, now)
        elif fact:
            unmanaged = Cause("NamespaceNotManaged", "the namespace lacks the label readygate.dev/managed")
            wish = Cause("InvalidSpec", fact.error) if fact.error else unmanaged
        self._set_wish(group, wish, now)
        if group.placement:
            self._judge_placement(group, group.placement, now, pods_complete_at)
        if not group.placement and now < group.stalls.retry_at:
            self._stalls.set(group.key, group.stalls.retry_at)
        if was_placing and not group.placement:
            world.dirty.add(group.key)  # now it may be planned, expire or regroup
        self.queue.update(group)
        self.outbox.reviewed.add(group.key)
        self.outbox.to_report.add(group.key)
        if not (fact or group.members or group.placement or group.key in world.dirty):
            self._reviews.clear(group.key)
            self._stalls.clear(group.key)
            del world.groups[group.key]

    def _advance(self, group: Group, fact: GroupFact, spec: GroupSpec, now: float) -> Ask | Cause | None:
        nodes, is_placing = self.world.room.nodes, group.placement is not None
        group.status = lifecycle.after_decisions(group.status, fact, is_placing, now)
        roster = self._take_roll(group, fact, now)
        was_released = group.status.released_at
        group.status = lifecycle.after_releases(group.status, fact, spec, roster, group.placement, nodes, now)
        if was_released and not group.status.released_at:
            roster = self._take_roll(group, fact, now)
        group.status = lifecycle.after_binding(group.status, spec, roster, now)

        recreates_at = lifecycle.recreates_at(group.status, spec, roster, self.working_since)
        if now >= recreates_at and not is_placing and now >= group.paused_until:
            if now - self._scheduler_seen_at > SCHEDULER_PROOF_LASTS:
                self.outbox.to_recreate.add(group.key)
            else:
                group.status = lifecycle.recreated(group.status, fact, spec, now)
                roster = self._take_roll(group, fact, now)
        expires_at = lifecycle.expires_at(group.status, fact, spec, self.working_since)
        if now >= expires_at and not is_placing and now >= group.paused_until:
            group.status = lifecycle.expired(group.status, fact, spec, now)
        overdue_at = lifecycle.partially_bound_at(group.status, spec)
        times = (roster.changes_at, recreates_at, expires_at, overdue_at, group.paused_until)
        self._reviews.set(group.key, min((time for time in times if time > now), default=math.inf))

        if group.status.expired_at or now >= expires_at:
            return Cause("Expired", f"its timeout has passed: run `readygate retry podgroup/{fact.name}`, or `release`")
        if fact.asked_generation > group.status.generation:
            return Cause("Regrouping", "a new generation was asked for")
        if now < group.paused_until:
            return Cause("Queued", "the API server refused a write of this status; see group-planner's log")
        return ask_of(spec, group.status, roster, nodes, fact.tie)

    def _take_roll(self, group: Group, fact: GroupFact, now: float) -> Roster:
        world = self.world
        group.roster = roster_of(group.members.values(), fact.uid, group.status, world.policies, world.verdicts, now)
        return group.roster

    def _set_wish(self, group: Group, wish: Ask | Cause | None, now: float) -> None:
        if not isinstance(wish, Ask) or not group.fact:
            group.query, group.obstacle = None, wish if isinstance(wish, Cause) else None
            return
        rank = (-wish.members[0].priority, group.fact.created, group.key)
        wish = group.stalls.put_last(wish, now)
        account, old = self.world.ledger.account(group.namespace), group.query
        if old is None or (old.ask, old.rank, old.account) != (wish, rank, account):
            group.query, group.obstacle = Query(group.key, wish, rank, account), None

    def _judge_placement(self, group: Group, placement: OpenPlacement, now: float, pods_complete_at: float) -> None:
        pending = placement.pending(group.members)
        is_stored = bool(group.stored.placement and group.stored.placement.id == placement.record.id)
        self._watch_for_a_stall(group, placement, len(pending), now)
        if placement.begun or (pending and not placement.stalled and self._holds(group, placement)):
            placement.withdrawn_at = None
        elif placement.withdrawn_at is None:
            placement.withdrawn_at = now
        placement.needs_check = False
        if not pending or placement.is_void(pods_complete_at):
            if placement.stalled and pending:
                group.stalls.note(pending, group.members, now)
            group.status = lifecycle.closed(group.status, placement)
            self._set_open(group, None)
            self._closed_at = now
            self._reserve(group)
            self.outbox.publish(group.key, None)
        elif placement.withdrawn_at is None and (is_stored or placement.begun):
            placement.exposed = True
            if spec := placement.group.spec:
                placement.annotations = provisioning.member_annotations(spec, group.status.provisioning)
            self.outbox.publish(group.key, placement.event(group.members))
        elif placement.stalled and group.fact and (query := group.query):
            group.obstacle = stall_cause(query.account)
            self.outbox.publish(group.key, place_in_line(group.fact, query.head(query.ask.need)))
        elif placement.withdrawn_at is not None:
            self.outbox.publish(group.key, None)

    def _watch_for_a_stall(self, group: Group, placement: OpenPlacement, pending: int, now: float) -> None:
        if pending < placement.left:
            placement.moved_at, group.stalls.count = now, 0
        placement.left = pending
        if placement.begun or placement.stalled:
            return
        account = self.world.ledger.account(group.namespace)
        limits = account.limits if account else DEFAULT_LIMITS
        placement.moved_at = max(placement.moved_at or now, self.working_since)
        due = placement.moved_at + group.stalls.patience(placement, group.roster.ready, limits)
        if now >= due:  # only now, since this looks at every group
            due += self._debt(group, placement.moved_at, limits.releases_per_second)
        placement.stalled = now >= due
        if not placement.stalled:
            self._stalls.set(group.key, due)

    def _debt(self, group: Group, at: float, rate: float) -> float:
        """At most how many seconds of its rate the tenant then owed for a gang that had gone whole."""
        account_of = self.world.ledger.account
        account, paid_at = account_of(group.namespace), at
        for other in self.world.groups.values():
            is_same_tenant = account_of(other.namespace) is account if account else other.namespace == group.namespace
            if is_same_tenant and (went_at := other.status.released_at) and went_at <= at + PATIENCE:
                paid_at = max(paid_at, went_at + len(other.members) / rate)
        return paid_at - at

    def _holds(self, group: Group, placement: OpenPlacement) -> bool:
        query, pending, record = group.query, placement.pending(group.members), group.status.placement
        if not (query and record and record.id == placement.record.id and placement.answers(query.ask, pending)):
            return False
        if account := query.account:
            over = account.refusal(group.key, query.rank, demand_of(pending, account.limits), promised=True)
            group.obstacle = over.cause if over else None
            if over:
                return False
        if placement.needs_check or placement.withdrawn_at is not None:
            return placement.still_fits(pending, self.world.room)
        return True

    def _plan(self, group: Group, now: float) -> None:
        if group.fact and (placement := self.queue.try_to_place(group, group.fact, now)):
            group.status = lifecycle.placed(group.status, group.fact, placement, now)
            self._set_open(group, placement)
            self._reserve(group)
            self.queue.update(group)
            self.outbox.to_report.add(group.key)

    def _set_open(self, group: Group, placement: OpenPlacement | None) -> None:
        group.placement = placement
        self._open.pop(group.key, None)
        if placement:
            self._open[group.key] = placement


def _is_within_limits(query: Query, placement: OpenPlacement) -> bool:
    """Each release changes its tenant's account. This spares the tenant's other placements a whole review."""
    account = query.account
    if account is None or placement.withdrawn_at is not None or query.key not in account.promised:
        return False
    return account.refusal(query.key, query.rank, account.promised[query.key], promised=True) is None
