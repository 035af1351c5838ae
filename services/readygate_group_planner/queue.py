"""The groups that wait for room or quota: by priority, then age. One that cannot go blocks nobody but by an earmark."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from readygate.events.facts import GroupFact
from readygate.events.verdicts import PlacedMember, Placement
from readygate_group_planner.diagnosis import Diagnosis, choose_earmark, diagnose
from readygate_group_planner.group import Group
from readygate_group_planner.ledger import Account, OverQuota
from readygate_group_planner.lifecycle import stamp
from readygate_group_planner.outbox import Outbox
from readygate_group_planner.placement import OpenPlacement, open_new
from readygate_group_planner.room import Changes
from readygate_group_planner.search import Query, Search
from readygate_group_planner.stalls import stall_cause
from readygate_group_planner.world import World

DIAGNOSIS_IS_SHARED_FOR = 1.0


@dataclass(frozen=True, slots=True)
class News:
    room: Changes
    accounts: set[Account]
    claims: set[str]

    def reaches(self, query: Query) -> bool:
        """Whether it may change where the members fit, apart from room on the nodes that it names."""
        return query.is_moved_by(self.room) or not self.claims.isdisjoint(query.claims)


def place_in_line(fact: GroupFact, quorum: Query) -> Placement:
    members = tuple(PlacedMember(pod.name, pod.uid) for pod in quorum.ask.members)
    return Placement(
        namespace=fact.namespace, name=fact.name, group_uid=fact.uid, id="", members=members, committed=False
    )


class Queue:
    def __init__(self, world: World, outbox: Outbox, earmark_after: float) -> None:
        self.search = Search(world.room)
        self.waiting: dict[str, Query] = {}
        self.awake: set[str] = set()  # those that are worth a try
        self._world = world
        self._outbox = outbox
        self._earmark_after = earmark_after
        self._diagnoses: dict[Hashable, Diagnosis] = {}  # recent ones, by what was asked
        self._diagnoses_since = 0.0

    def update(self, group: Group) -> None:
        if group.query and not group.placement:
            self.waiting[group.key] = group.query
            self.awake.add(group.key)
            return
        self.waiting.pop(group.key, None)
        self.awake.discard(group.key)
        self._note_room(group, None)
        self._world.ledger.keep_place(group.key, group.namespace, None)
        if not group.placement:
            self._outbox.publish(group.key, None)

    def wake(self, news: News) -> None:
        if news.room.freed:
            self.awake.update(self.waiting)
        if news.accounts or news.claims or news.room.nodes_changed or news.room.pod_labels:
            for key, query in self.waiting.items():
                if (query.selectors or news.room.repulsions or news.claims) and news.reaches(query):
                    query.forget_miss()
                    self.awake.add(key)
                elif query.account in news.accounts:
                    self.awake.add(key)

    def in_order(self) -> list[Group]:
        return [self._world.groups[key] for key in sorted(self.awake, key=lambda key: self.waiting[key].rank)]

    def try_to_place(self, group: Group, fact: GroupFact, now: float) -> OpenPlacement | None:
        key, query = group.key, self.waiting[group.key]
        self.awake.discard(key)
        account, allowed = query.account, query
        if account:
            quorum = query.head(query.ask.need)
            if over := account.refusal(key, query.rank, quorum.quota_demand):
                self._wait_for_tenant(group, fact, quorum, over)
                return None
            if account.refusal(key, query.rank, query.quota_demand):
                allowed = query.head(account.most_allowed(key, query.rank, query.ask.members))
        if group.stalls.hold_back(query.ask, now):
            self._wait_for_tenant(group, fact, query.head(query.ask.need), OverQuota(stall_cause(account), True))
            return None
        if group.obstacle:
            group.obstacle = None
            self._outbox.to_report.add(key)
        if packing := self.search.find(allowed):
            # If it kept a place in its tenant's queue, that stays on the bus until the placement replaces it.
            return open_new(fact, group.status.generation, query.ask, packing, self._world.room, now)
        self._world.ledger.keep_place(key, group.namespace, None)
        self._outbox.publish(key, None)
        self._note_room(group, now)
        if group.status.earmark is not None and group.diagnosis is None:
            self.look_into(group, now)  # a predecessor's earmark must be back before the next group is tried
        return None

    def look_into(self, group: Group, now: float) -> None:
        """For a group that lacks room: why, and after a long wait an earmark."""
        room, query, diagnosis = self._world.room, self.waiting[group.key], group.diagnosis
        if diagnosis is None or diagnosis.query is not query or diagnosis.version != room.version:
            diagnosis = group.diagnosis = self._diagnose(query, now)
            group.sought_earmark = False
            if diagnosis.cause is None:
                self.search.forget_miss(query)
                self.awake.add(group.key)
        has_waited = now >= (group.status.no_room_since or now) + self._earmark_after
        if has_waited and not group.sought_earmark:
            group.sought_earmark, earmark = True, None
            if query.ask.whole or query.ask.mends:
                preferred = [group.status.earmark] if group.status.earmark else []
                preferred += [candidate.domain for candidate in diagnosis.candidates]
                earmark = choose_earmark(query, preferred, self._world.members_of_groups(), room, self.search)
            self.search.set_earmark(group.key, earmark)

    def _diagnose(self, query: Query, now: float) -> Diagnosis:
        """Groups that ask for the same share an answer for a moment, however busy the cluster is."""
        if now - self._diagnoses_since > DIAGNOSIS_IS_SHARED_FOR:
            self._diagnoses, self._diagnoses_since = {}, now
        asked = (query.signature, query.ask.whole) if self.search.is_ordinary(query) else None
        if shared := self._diagnoses.get(asked):
            return replace(shared, query=query)
        diagnosis = diagnose(query, self._world.room, self.search)
        if asked and diagnosis.shortfall:  # otherwise it fits, and its own place in the queue decides
            self._diagnoses[asked] = diagnosis
        return diagnosis

    def _wait_for_tenant(self, group: Group, fact: GroupFact, quorum: Query, over: OverQuota) -> None:
        """It reserves nothing. If it would fit, it keeps a place in its tenant's queue."""
        if group.obstacle != over.cause:
            group.obstacle = over.cause
            self._outbox.to_report.add(group.key)
        self._note_room(group, None)
        place = None
        if over.keeps_place:
            place = place_in_line(fact, quorum)
            # A place that is held is not checked against the room again: that would cost a plan for each pod that ends.
            if self._outbox.placements.get(group.key) != place and not self.search.find(quorum):
                place = None
        self._outbox.publish(group.key, place)
        self._world.ledger.keep_place(group.key, group.namespace, (quorum.rank, quorum.quota_demand) if place else None)

    def _note_room(self, group: Group, missed_at: float | None) -> None:
        """With None, room is not what the group waits for."""
        lacks_room = missed_at is not None
        if lacks_room != group.lacks_room or (not lacks_room and group.status.no_room_since):
            since = missed_at and (group.status.no_room_since or stamp(missed_at))
            group.lacks_room, group.diagnosis = lacks_room, None
            group.status = group.status.but(no_room_since=since)
            self.search.set_earmark(group.key, None)
            self._outbox.to_report.add(group.key)
