"""The planning cycle. It does no I/O: it takes the time as an argument, and leaves what it wants in its fields."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from readygate.api.group import GroupSpec, GroupStatus
from readygate.decisions.groups import Ask, Cause, Roster, ask_of, awaits_group, roster_of
from readygate.decisions.tenants import demand_of
from readygate.events.facts import GroupFact
from readygate.events.verdicts import PlacedMember, Placement
from readygate.timers import Timers
from readygate_group_planner import lifecycle, provisioning
from readygate_group_planner.diagnosis import choose_earmark, diagnose
from readygate_group_planner.group import Group
from readygate_group_planner.ledger import OverQuota
from readygate_group_planner.placement import OpenPlacement, open_inherited, open_new
from readygate_group_planner.report import report
from readygate_group_planner.search import Query, Search
from readygate_group_planner.world import World

SCHEDULER_PROOF_LASTS = 5.0
DIAGNOSES_PER_SECOND = 20  # with many groups waiting, each one's candidates are refreshed less often


@dataclass(frozen=True, slots=True)
class Patience:
    earmark_after: float
    provisioning_backoff: float


class Planner:
    def __init__(self, world: World, patience: Patience) -> None:
        self.world = world
        self.search = Search(world.room)
        # What the planner wants done. The shell empties the sets as it works.
        self.placements: dict[str, Placement] = {}
        self.placements_changed: set[str] = set()
        self.to_report: set[str] = set()  # groups whose status may have changed
        self.reviewed: set[str] = set()  # groups that may need to be made, removed or evicted
        self.to_recreate: set[str] = set()  # they wait only for `scheduler_seen`
        self.working_since = 0.0  # when the last outage ended
        self._patience = patience
        self._scheduler_seen_at = -math.inf
        self._waiting: dict[str, Query] = {}  # groups that ask for room and have no placement
        self._awake: set[str] = set()  # those of them that are worth a try
        self._open: dict[str, OpenPlacement] = {}
        self._reviews = Timers()
        self._reports = Timers()

    def step(self, now: float, pods_complete_at: float, may_go_on: Callable[[], bool] = lambda: True) -> None:
        """Afterwards `placements` holds nothing that the facts contradict. `may_go_on` bounds only new planning."""
        world = self.world
        world.settle(now)
        world.dirty.update(self._reviews.pop_due(now))
        world.dirty.update(key for key, placement in self._open.items() if placement.is_void(pods_complete_at))
        self.to_report.update(self._reports.pop_due(now))
        for key in world.dirty:  # all room is reserved before any placement is judged
            self._reserve(world.groups[key])
        self._pass_on_changes()
        while world.dirty:
            self._review(world.groups[world.dirty.pop()], now, pods_complete_at)
        self._pass_on_changes()
        for query in sorted((self._waiting[key] for key in self._awake), key=lambda query: query.rank):
            self._awake.discard(query.key)
            self._plan(world.groups[query.key], query, now)
            if not may_go_on():
                break

    @property
    def has_work(self) -> bool:
        return bool(self._awake or self.world.dirty or self.world.ledger.changed or self.world.room.has_freed)

    def next_due(self) -> float:
        return min(self._reviews.next_due(), self._reports.next_due())

    def scheduler_seen(self, now: float) -> None:
        self._scheduler_seen_at = now
        self.world.dirty.update(self.to_recreate)

    def refused(self, group: Group, retry_at: float) -> None:
        """The API server will not store the working status, so what was decided in it did not happen."""
        group.status, group.paused_until = group.stored, retry_at
        self.world.dirty.add(group.key)

    def report(self, group: Group, fact: GroupFact, now: float) -> GroupStatus:
        """The whole status. For a group that lacks room this also looks into why, which takes time."""
        query = self._waiting.get(group.key) if group.lacks_room else None
        if query:
            self._look_into(group, query, now)
            self._reports.set(group.key, now + max(2.0, len(self._waiting) / DIAGNOSES_PER_SECOND))
        earmark = self.search.earmarks.get(group.key)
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
        changes, accounts, claims = world.room.take_changes(), world.ledger.changed, world.volumes.changed
        world.ledger.changed, world.volumes.changed = set(), set()
        if changes.freed:
            self._awake.update(self._waiting)
        if accounts or claims or changes.nodes_changed or changes.pod_labels:
            for key, query in self._waiting.items():
                reaches_far = (query.selectors or changes.repulsions) and query.is_moved_by(changes)
                if reaches_far or (claims and not claims.isdisjoint(query.claims)):
                    query.forget_miss()
                    world.groups[key].diagnosis = None if claims else world.groups[key].diagnosis
                    self._awake.add(key)
                elif query.account in accounts:
                    self._awake.add(key)
        for key, placement in self._open.items():
            if not placement.begun and (asked := world.groups[key].query):
                crowded = changes.narrowed and not changes.narrowed.isdisjoint(placement.record.nodes)
                is_touched = crowded or asked.is_moved_by(changes) or not claims.isdisjoint(asked.claims)
                if is_touched or (placement.withdrawn_at is not None and changes.freed):
                    placement.needs_check = True
                if placement.needs_check or asked.account in accounts:
                    world.dirty.add(key)
        if changes.nodes_changed:
            for key, group in world.groups.items():
                if group.status.domain and changes.node_labels.issuperset(group.status.domain.items()):
                    self.to_report.add(key)

    def _review(self, group: Group, now: float, pods_complete_at: float) -> None:
        """Brings one group up to date with its members, its spec and the clock."""
        world, fact = self.world, group.fact
        spec = fact.spec if fact and world.serves(group) else None
        was_placing = group.placement is not None
        world.follow_verdicts(group)
        if group.placement:
            group.placement.note_progress(group.members.values())
        wish: Ask | Cause | None = None
        if fact and spec:
            wish = self._advance(group, fact, spec, now)
        elif fact:
            group.roster = Roster()
            unmanaged = Cause("NamespaceNotManaged", "the namespace lacks the label readygate.dev/managed")
            wish = Cause("InvalidSpec", fact.error) if fact.error else unmanaged
        self._set_wish(group, wish)
        if group.placement:
            self._judge_placement(group, group.placement, now, pods_complete_at)
        if was_placing and not group.placement:
            world.dirty.add(group.key)  # now it may be planned, expire or regroup
        self._enqueue(group)
        self.reviewed.add(group.key)
        self.to_report.add(group.key)
        if not (fact or group.members or group.placement or group.key in world.dirty):
            self._reviews.clear(group.key)
            self.to_recreate.discard(group.key)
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
        self.to_recreate.discard(group.key)
        if now >= recreates_at and not is_placing and now >= group.paused_until:
            if now - self._scheduler_seen_at > SCHEDULER_PROOF_LASTS:
                self.to_recreate.add(group.key)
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
        return ask_of(spec, group.status, roster, nodes)

    def _take_roll(self, group: Group, fact: GroupFact, now: float) -> Roster:
        world = self.world
        group.roster = roster_of(group.members.values(), fact.uid, group.status, world.policies, world.verdicts, now)
        return group.roster

    def _set_wish(self, group: Group, wish: Ask | Cause | None) -> None:
        if not isinstance(wish, Ask) or not group.fact:
            group.query, group.obstacle = None, wish if isinstance(wish, Cause) else None
            return
        rank = (-wish.members[0].priority, group.fact.created, group.key)
        account, old = self.world.ledger.account(group.namespace), group.query
        if old is None or (old.ask, old.rank, old.account) != (wish, rank, account):
            group.query, group.obstacle = Query(group.key, wish, rank, account), None

    def _judge_placement(self, group: Group, placement: OpenPlacement, now: float, pods_complete_at: float) -> None:
        pending = placement.pending(group.members)
        is_stored = bool(group.stored.placement and group.stored.placement.id == placement.record.id)
        if placement.begun or (pending and self._holds(group, placement)):
            placement.withdrawn_at = None
        elif placement.withdrawn_at is None:
            placement.withdrawn_at = now
        if not pending or placement.is_void(pods_complete_at):
            group.status = lifecycle.closed(group.status, placement)
            self._set_open(group, None)
            self._reserve(group)
            self._publish(group.key, None)
        elif placement.withdrawn_at is None and (is_stored or placement.begun):
            placement.exposed = True
            if spec := placement.group.spec:
                placement.annotations = provisioning.member_annotations(spec, group.status.provisioning)
            self._publish(group.key, placement.event(group.members))
        else:
            self._publish(group.key, None)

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
            placement.needs_check = False
            return placement.still_fits(pending, self.world.room)
        return True

    def _enqueue(self, group: Group) -> None:
        if group.query and not group.placement:
            self._waiting[group.key] = group.query
            self._awake.add(group.key)
            return
        self._waiting.pop(group.key, None)
        self._awake.discard(group.key)
        self._reports.clear(group.key)
        self._note_room(group, None)
        self.world.ledger.keep_place(group.key, group.namespace, None)
        if not group.placement:
            self._publish(group.key, None)

    def _plan(self, group: Group, query: Query, now: float) -> None:
        assert group.fact
        ask, account = query.ask, query.account
        quorum = query.head(ask.need)
        if account and (over := account.refusal(group.key, query.rank, quorum.quota_demand)):
            self._wait_for_quota(group, group.fact, quorum, over)
            return
        if group.obstacle:
            group.obstacle = None
            self.to_report.add(group.key)
        self.world.ledger.keep_place(group.key, group.namespace, None)
        self._publish(group.key, None)
        if account and account.refusal(group.key, query.rank, query.quota_demand):
            query = query.head(account.most_allowed(group.key, query.rank, ask.members))
        if (packing := self.search.find(query)) is None:
            self._note_room(group, now)
            return
        placement = open_new(group.fact, group.status.generation, ask, packing, self.world.room, now)
        group.status = lifecycle.placed(group.status, group.fact, placement, now)
        self._set_open(group, placement)
        self._reserve(group)
        self._enqueue(group)
        self.to_report.add(group.key)

    def _wait_for_quota(self, group: Group, fact: GroupFact, quorum: Query, over: OverQuota) -> None:
        """It reserves nothing. While it would fit, it keeps a place in its tenant's queue."""
        if group.obstacle != over.cause:
            group.obstacle = over.cause
            self.to_report.add(group.key)
        self._note_room(group, None)
        members = tuple(PlacedMember(pod.name, pod.uid) for pod in quorum.ask.members)
        place = Placement(
            namespace=fact.namespace, name=fact.name, group_uid=fact.uid, id="", members=members, committed=False
        )
        # A place that is held is not checked against the room again: that would cost a plan for each pod that ends.
        fits = over.keeps_place and (self.placements.get(group.key) == place or self.search.find(quorum))
        self._publish(group.key, place if fits else None)
        self.world.ledger.keep_place(group.key, group.namespace, (quorum.rank, quorum.quota_demand) if fits else None)

    def _note_room(self, group: Group, missed_at: float | None) -> None:
        """With None, room is not what the group waits for."""
        lacks_room = missed_at is not None
        if lacks_room != group.lacks_room or (not lacks_room and group.status.no_room_since):
            since = missed_at and (group.status.no_room_since or lifecycle.stamp(missed_at))
            group.lacks_room, group.diagnosis = lacks_room, None
            group.status = group.status.but(no_room_since=since)
            self.search.set_earmark(group.key, None)
            self.to_report.add(group.key)

    def _look_into(self, group: Group, query: Query, now: float) -> None:
        room, old = self.world.room, group.diagnosis
        is_stale = old is None or old.query is not query or old.version != room.version
        diagnosis = group.diagnosis = diagnose(query, room, self.search) if is_stale or old is None else old
        if diagnosis.cause is None and is_stale:
            self.search.forget_miss(query)
            self._awake.add(group.key)
        is_due = now >= (group.status.no_room_since or now) + self._patience.earmark_after
        if is_due and (query.ask.whole or query.ask.mends) and (is_stale or not group.sought_earmark):
            preferred = [group.status.earmark] if group.status.earmark else []
            preferred += [candidate.domain for candidate in diagnosis.candidates]
            earmark = choose_earmark(query, preferred, self.world.members_of_groups(), room, self.search)
            self.search.set_earmark(group.key, earmark)
        group.sought_earmark = is_due

    def _set_open(self, group: Group, placement: OpenPlacement | None) -> None:
        group.placement = placement
        self._open.pop(group.key, None)
        if placement:
            self._open[group.key] = placement

    def _publish(self, key: str, placement: Placement | None) -> None:
        if self.placements.get(key) != placement:
            self.placements.pop(key, None)
            if placement:
                self.placements[key] = placement
            self.placements_changed.add(key)
