"""Keeps each group up to date: its lifecycle, its place in the queue, its placement and its members' room."""

import math
from collections.abc import Mapping
from dataclasses import replace

from readygate.api.group import GroupSpec
from readygate.api.reasons import Obstacle, Reason
from readygate.decisions.groups import RoomRequest, Roster, awaits_group, request_of, roster_of
from readygate.decisions.roster import follow_owners
from readygate.events.facts import GroupFact, PodFact
from readygate.quota import Account, Allowance, demand_of, rank_of
from readygate.scheduling.domain import Domain
from readygate.timers import Timers
from readygate_group_planner.deciding import avoidance, derived, lifecycle, provisioning, vacancies
from readygate_group_planner.deciding.assignments import BIND_TIMEOUT, node_to_keep, room_is_kept_until
from readygate_group_planner.deciding.fences import Fences
from readygate_group_planner.deciding.joiners import Joiners
from readygate_group_planner.deciding.outbox import Outbox
from readygate_group_planner.deciding.placement import OpenPlacement, inherit, propose
from readygate_group_planner.deciding.results import Fits
from readygate_group_planner.deciding.stages import Signs, Stage, next_stage
from readygate_group_planner.deciding.staging import Staging, beside_slots, without_stand_ins
from readygate_group_planner.deciding.waiting import WaitingWork
from readygate_group_planner.knowledge.group import Group
from readygate_group_planner.knowledge.keys import VACANCY
from readygate_group_planner.knowledge.room import RoomChanges
from readygate_group_planner.knowledge.terms import OPEN_ENDED, term_of
from readygate_group_planner.knowledge.workload import Workload, hopeful_first
from readygate_group_planner.knowledge.world import World
from readygate_group_planner.stopping.orders import GroupStops

SCHEDULER_PROOF_LASTS = 5.0
# How long a gang that has begun keeps room for members whose release is refused.
GIVES_UP_AFTER = 60.0
GIVES_UP_AFTER_WHILE_OTHERS_WAIT = 10.0  # a group has one placement at a time, so they hold up its replacements

_NOT_MANAGED = Obstacle(Reason.NAMESPACE_NOT_MANAGED, "the namespace lacks the label readygate.dev/managed")
_TAKING_OVER = Obstacle(Reason.QUEUED, "its room is kept, and group-planner has only just started")


class Groups:
    def __init__(self, world: World, waiting: WaitingWork, fences: Fences, outbox: Outbox, stops: GroupStops) -> None:
        self.timers = Timers()  # when time alone calls for a review
        self.placements: dict[str, OpenPlacement] = {}
        self.working_since = 0.0  # when the last outage ended
        self.closed_at = -math.inf  # when a placement last came to its end
        self.staging = Staging(world)
        self._world = world
        self._waiting = waiting
        self._fences = fences
        self._outbox = outbox
        self._stops = stops
        self._joiners = Joiners(world.room)
        self._scheduler_seen_at = -math.inf

    @property
    def has_withdrawals(self) -> bool:
        return any(each.stage in (Stage.WITHDRAWN, Stage.ABANDONED) for each in self.placements.values())

    def scheduler_seen(self, now: float) -> None:
        self._scheduler_seen_at = now
        self._world.dirty |= dict.fromkeys(sorted(self._outbox.awaiting_scheduler))

    def take_stock(self, group: Group, now: float) -> None:
        """Counts the members of its placement toward their tenant, and keeps room for them and for released ones."""
        world = self._world
        if group.key not in self.placements and group.fact and (record := group.status.placement):
            account = world.ledger.account_of(group.namespace)
            tenant = account.name if account else ""
            fence = self._fences.withdraw(tenant, now)
            self._open(group, inherit(group.fact, group.status, record, group.members, tenant, fence), now)
        if world.pools:
            world.ledger.protect([*group.members.values(), *(pod for pod, _ in self.staging.stand_ins_of(group.key))])
        self._outbox.awaiting_scheduler.discard(group.key)
        self.timers.clear(group.key)
        placement = self.placements.get(group.key)
        has_begun = placement is not None and placement.has_begun(group.members.values())
        for pod in group.members.values():
            if pod.node_name or pod.finished:
                continue
            node = placement.nodes.get(pod.uid) if placement and awaits_group(pod) else None
            if node and placement and has_begun:  # before that, a placement whose room is taken is withdrawn
                node = node_to_keep(pod, node, placement.domain, world.room)
            if node := node or self._assigned_node(group, pod, now):
                world.room.put(pod, node)
            elif not (pod.gates and not awaits_group(pod)):  # one that lacks the gang gate is a lone pod
                world.room.remove(pod.uid)
        group.unassigned &= group.members.keys()

    def note_changes(self, changes: RoomChanges, overdrawn: set[Account]) -> None:
        """Marks the placements that the changes may harm or mend, and the groups whose domain may be lost."""
        world = self._world
        self.staging.note_changes(changes)
        for key, placement in self.placements.items():
            workload = world.groups[key].workload
            if placement.stage is Stage.BEGUN or workload is None:
                continue
            stages = world.groups[key].status.stages
            is_crowded = not changes.narrowed.isdisjoint((*placement.record.nodes, *(stages.nodes if stages else ())))
            may_mend = placement.stage is Stage.WITHDRAWN and changes.freed
            if is_crowded or may_mend or workload.query().interests.is_moved_by(changes.cluster):
                placement.needs_check = True
            if placement.needs_check or workload.account in overdrawn:
                world.dirty[key] = None
        if changes.cluster.nodes:
            for key, group in world.groups.items():
                if group.status.domain and changes.node_labels.issuperset(group.status.domain.items()):
                    self._outbox.to_report.add(key)

    def due_for_review(self) -> list[str]:
        """Groups whose withdrawal has become final, and deferred ones whose room others now need."""
        return [key for key, placement in self.placements.items() if self._is_due(key, placement)]

    def review(self, group: Group, now: float) -> None:
        """Brings one group up to date with its members, its spec and the clock. Call `take_stock` first."""
        world, fact, key = self._world, group.fact, group.key
        account, had_placement = world.ledger.account_of(group.namespace), key in self.placements
        world.follow_verdicts(key, group.members.values())
        group.reviewed_fact, group.roster, group.not_stopped_because = fact, Roster(), ""
        wanted: Workload | Obstacle | None = None
        if fact and fact.spec and account:
            request = self._advance(group, fact, fact.spec, now)
            wanted = (
                self._workload_of(group, fact, request, account, now) if isinstance(request, RoomRequest) else request
            )
        elif fact:
            wanted = Obstacle(Reason.INVALID_SPEC, fact.error) if fact.error else _NOT_MANAGED
        wanted = self._stops.review(group, account, wanted, had_placement, self.working_since, now)
        # The evictor may yet refuse, so a victim that asks for nothing is not told before it has agreed.
        if (claimant := world.preempted_for.get(key)) and (key in world.given_notice or isinstance(wanted, Workload)):
            wanted = Obstacle(Reason.PREEMPTED, f"it is to be stopped, because its room is needed for {claimant}")
        group.obstacle = wanted if isinstance(wanted, Obstacle) else None
        workload = wanted if isinstance(wanted, Workload) else None
        if not (workload and group.workload and group.workload.is_like(workload)):
            group.workload = workload
        world.families.readers.set(key, group.roster.expected.reads)
        arrivals = self.staging.settle(group, now)
        if placement := self.placements.get(key):
            self._judge(group, placement, now)
        if had_placement and key not in self.placements:
            world.dirty[key] = None  # now it may be planned, expire or regroup
        is_served = not had_placement and self._serve_arrivals(group, arrivals, now)
        self._waiting.set(key, None if had_placement or is_served else group.workload)
        self._keep_lone_pods_off(group)
        self._note_vacancies(group, account, now)
        self._outbox.reviewed.add(key)
        self._outbox.to_report.add(key)
        if not (fact or group.members or key in self.placements or key in world.dirty):
            del world.groups[key]

    def place(self, group: Group, fact: GroupFact, workload: Workload, fits: Fits, now: float) -> None:
        placement = propose(
            fact, group.status.generation, workload, fits, self._world.room, self.placements.values(), now
        )
        self._open(group, placement, now)
        placement.is_first = not group.roster.expected.has_run
        held = self._waiting.reservations.held.get(group.key)
        placement.had_victims = bool(held and held.slot and held.is_firm)
        group.status = lifecycle.placed(
            lifecycle.running_for(group.status, group.roster.expected), fact, placement, now
        )
        group.status = lifecycle.sliced(group.status, workload.request, placement)
        self.staging.reserve(group, fits, now)
        for pod in without_stand_ins(fits).members:
            self._world.room.put(pod, fits.nodes[pod.uid])
        self._waiting.reservations.keep_until_bound(workload, fits.domain, fits.nodes)
        self._waiting.set(group.key, None)
        self._outbox.to_report.add(group.key)

    def _keep_lone_pods_off(self, group: Group) -> None:
        """The scheduler places those, and does not know of the room that is kept for members."""
        reservations = self._waiting.reservations
        if later := self.staging.stand_ins_of(group.key):
            rank, domain = rank_of(group.key, [later[0][0]], replaces=True), Domain.of(group.status.domain or {})
            reservations.keep_for_stand_ins(group.key, rank, domain, {pod.uid: node for pod, node in later})
        elif self._world.room.assigned.keys().isdisjoint(group.members):
            reservations.note_bound(group.key)

    def _serve_arrivals(self, group: Group, arrivals: Mapping[str, str], now: float) -> bool:
        """Members whose room was kept for them do not queue. False if the group's workload is to queue."""
        workload, fact = group.workload, group.fact
        if not (arrivals and workload and fact) or workload.request.whole:
            return False
        if not any(pod.uid in arrivals for pod in workload.request.members):
            return False
        if workload.deferral or not self._may_grant(workload.account):
            group.obstacle = workload.deferral or _TAKING_OVER
            self._review_at(group, now, now + 1.0)
            return True
        if fits := self.staging.admit(group, workload, arrivals, now):
            self.place(group, fact, workload, fits, now)
        return fits is not None

    def _may_grant(self, account: Account) -> bool:
        """Not while our predecessor may have given its quota, or its room in a pool, to lone pods."""
        if self._world.pools:
            return self._fences.has_taken_over
        return not account.tenancy.has_ceilings or self._fences.is_final(self._fences.takeover(account.name))

    def _open(self, group: Group, placement: OpenPlacement, now: float) -> None:
        self.placements[group.key] = placement
        placement.assumed = placement.pending(group.members)
        for pod in placement.assumed:
            self._world.ledger.assume(pod, now, placement.nodes[pod.uid])

    def _review_at(self, group: Group, now: float, *times: float) -> None:
        soonest = min((time for time in times if time > now), default=math.inf)
        self.timers.set(group.key, min(soonest, self.timers.due_at(group.key)))

    def _is_due(self, key: str, placement: OpenPlacement) -> bool:
        if placement.stage in (Stage.WITHDRAWN, Stage.ABANDONED):
            return self._fences.is_final(placement.fence)
        workload = self._world.groups[key].workload
        return placement.stage is Stage.OFFERED and workload is not None and self._must_give_way(placement, workload)

    def _must_give_way(self, placement: OpenPlacement, workload: Workload) -> bool:
        if workload.deferral is None or placement.had_victims:
            return False
        return self._waiting.lacks_room_besides(workload.account)

    def _is_scheduler_alive(self, group: Group, now: float) -> bool:
        """If that is not known, it is looked into."""
        is_proven = now - self._scheduler_seen_at <= SCHEDULER_PROOF_LASTS
        if not is_proven:
            self._outbox.awaiting_scheduler.add(group.key)
        return is_proven

    def _assigned_node(self, group: Group, pod: PodFact, now: float) -> str:
        """The node that is kept for a released member. One that cannot bind loses it, unless the scheduler is down."""
        fact, assignment = group.fact, pod.assignment
        if not assignment or pod.uid in group.unassigned or not self._world.serves(group.namespace):
            return ""
        until = room_is_kept_until(pod, fact.spec.bind_timeout if fact and fact.spec else BIND_TIMEOUT)
        if now >= until and (math.isinf(until) or pod.unschedulable or self._is_scheduler_alive(group, now)):
            if not pod.gates:
                group.unassigned.add(pod.uid)
            return ""
        self._review_at(group, now, until)
        return node_to_keep(pod, assignment.node, Domain.of(assignment.domain), self._world.room)

    def _advance(self, group: Group, fact: GroupFact, spec: GroupSpec, now: float) -> RoomRequest | Obstacle | None:
        nodes, placement = self._world.room.nodes, self.placements.get(group.key)
        may_decide = placement is None and now >= group.paused_until
        group.status = lifecycle.after_decisions(group.status, fact, placement is not None, now)
        roster = self._take_roll(group, fact, now)
        was_released, last_run_until = group.status.released_at, group.status.last_run_until
        begun = placement if placement and placement.has_begun(group.members.values()) else None
        group.status = lifecycle.after_releases(
            group.status, fact, spec, roster, placement is not None, begun, nodes, now
        )
        if (was_released and not group.status.released_at) or last_run_until != group.status.last_run_until:
            roster = self._take_roll(group, fact, now)
        group.status = lifecycle.after_owners(group.status, roster)
        group.status = lifecycle.after_stages(group.status, spec, roster, placement is not None, now)
        stages_end_at = lifecycle.stages_end_at(group.status, spec, self.working_since)
        if now >= stages_end_at and may_decide:
            group.status = lifecycle.stages_given_up(group.status, fact, spec, now)
        self._review_at(group, now, stages_end_at)
        group.status = lifecycle.after_binding(group.status, spec, roster, now)
        group.status = avoidance.after_binding(group.status, spec, roster)

        recreates_at = lifecycle.recreates_at(group.status, spec, roster, self.working_since)
        if (
            now >= recreates_at
            and may_decide
            and self._stops.may_recreate(group)
            and self._is_scheduler_alive(group, now)
        ):
            group.status = lifecycle.recreated(group.status, fact, spec, now)
            roster = self._take_roll(group, fact, now)
        expires_at = lifecycle.expires_at(group.status, fact, spec, self.working_since)
        if now >= expires_at and may_decide:
            group.status = lifecycle.expired(group.status, fact, spec, now)
        overdue_at = lifecycle.partially_bound_at(group.status, spec)
        self._review_at(group, now, roster.changes_at, recreates_at, expires_at, overdue_at, group.paused_until)

        if group.status.expired_at or now >= expires_at:
            advice = f"run `readygate retry podgroup/{fact.name} -n {fact.namespace} --reason 'say why'`, or `release`"
            return Obstacle(Reason.EXPIRED, f"its timeout has passed: {advice}")
        if fact.asked_generation > group.status.generation:
            return Obstacle(Reason.REGROUPING, "a new generation was asked for")
        if now < group.paused_until:
            return Obstacle(Reason.QUEUED, "the API server refused a write of this status; see group-planner's log")
        if roster.gated and now < (until := lifecycle.left_to_a_person_until(fact, spec, roster)):
            self._review_at(group, now, until)
            return Obstacle(Reason.QUEUED, "a person is releasing it")
        if now < (until := lifecycle.awaits_owner_until(spec, group.status, roster)):
            self._review_at(group, now, until)
            return Obstacle(Reason.QUEUED, "its owner, which tells the members that it requires, has not been seen yet")
        return self._request_of(group, fact, spec)

    def _take_roll(self, group: Group, fact: GroupFact, now: float) -> Roster:
        world, members = self._world, group.members.values()
        group.roster = roster_of(members, fact.uid, group.status, world.policies, world.verdicts, now, world.hindrance)
        if fact.spec:
            follow_owners(group.roster, fact.spec, group.status, world.owners.facts.get, world.families.pods_of)
        if not group.roster.gated and (group.status.queued_since or group.status.no_room_since):
            group.status = group.status.but(queued_since=None, no_room_since=None)
        return group.roster

    def _request_of(self, group: Group, fact: GroupFact, spec: GroupSpec) -> RoomRequest | Obstacle | None:
        world = self._world
        if derived.is_out_of_date(group, fact):
            return Obstacle(Reason.QUEUED, "its spec is being brought up to date with its newest member's annotations")
        request = request_of(spec, group.status, group.roster, world.room.nodes, fact.tie)
        if isinstance(request, Obstacle) and request.reason is Reason.MEMBERS_GATED:
            is_refused = world.setback_of(group.roster.blocked[0][0]) is not None
            return replace(request, reason=Reason.WRITE_FAILED) if is_refused else request
        return request

    def _workload_of(
        self, group: Group, fact: GroupFact, request: RoomRequest, account: Account, now: float
    ) -> Workload | Obstacle:
        world, limits = self._world, account.tenancy.limits
        if hold := next(filter(None, (world.ledger.tenancies.hold_of(pod, now) for pod in request.members)), None):
            self._review_at(group, now, hold.until)
            return hold.obstacle
        if (world.pools or account.tenancy.has_ceilings) and group.key not in self.placements:
            request, ask_again_at = self._joiners.placeable_first(request, group.roster.staying, now)
            self._review_at(group, now, ask_again_at)
        request = hopeful_first(request, limits)
        quorum = request.members[: request.need]
        if group.status.queued_since is None:
            group.status = group.status.but(queued_since=group.status.no_room_since or lifecycle.stamp(now))
        deferral = world.deferral_of(fact)
        return Workload(
            key=group.key,
            request=request,
            rank=world.ages.rank_of(group.key, quorum, bool(request.replaces)),
            account=account,
            demand=demand_of(quorum, limits),
            is_group=True,
            queued_since=group.status.queued_since or now,
            deferral=Obstacle(Reason.QUEUED, deferral.message) if deferral else None,
            expects_nodes=provisioning.expects_nodes(fact, group.status),
            running=tuple(group.roster.staying),
            term=term_of(request.members, world.owners) if world.pools else OPEN_ENDED,
        )

    def _note_vacancies(self, group: Group, account: Account | None, now: float) -> None:
        until = -math.inf if group.key in self._world.preempted_for else vacancies.kept_until(group)
        vacancy = vacancies.workload_of(group, account, self._world.room.nodes) if account and now < until else None
        if vacancy:
            self._review_at(group, now, until)
        self._waiting.set(VACANCY + group.key, vacancy)

    def _judge(self, group: Group, placement: OpenPlacement, now: float) -> None:
        pending, before = placement.pending(group.members), placement.stage
        has_begun, stored = placement.has_begun(group.members.values()), group.stored.placement
        use_by = placement.record.use_by or math.inf
        self._review_at(group, now, use_by)
        signs = Signs(
            has_pending=bool(pending),
            holds=bool(pending) and not has_begun and now < use_by and self._holds(group, placement, pending),
            is_final=self._fences.is_final(placement.fence),
            is_stored=stored is not None and stored.id == placement.record.id,
            has_begun=has_begun,
            is_hopeless=has_begun and self._is_hopeless(group, pending, now),
        )
        placement.stage, placement.needs_check = next_stage(before, signs), False
        is_on_the_bus = placement.stage in (Stage.OFFERED, Stage.BEGUN)
        if is_on_the_bus and (spec := placement.group.spec):
            placement.annotations = provisioning.member_annotations(spec, group.status.provisioning)
        self._outbox.placements.set(group.key, placement.event(group.members) if is_on_the_bus else None)
        if placement.stage is Stage.CLOSED:
            self._close(group, placement, now)
        elif placement.stage is not before and placement.stage in (Stage.WITHDRAWN, Stage.ABANDONED):
            placement.fence = self._fences.withdraw(placement.tenant, now)

    def _holds(self, group: Group, placement: OpenPlacement, pending: list[PodFact]) -> bool:
        workload, record, room = group.workload, group.status.placement, self._world.room
        if not (workload and record and record.id == placement.record.id):
            return False
        account = workload.account
        request = beside_slots(workload.request, group.status, placement.nodes)
        if account.name != placement.tenant or not placement.answers(request, pending):
            return False
        if not self._may_grant(account):
            return False
        later = self.staging.stand_ins_of(group.key) if placement.record.whole else []
        pending = [*pending, *(pod for pod, _ in later)]
        demand, pools = demand_of(pending, account.tenancy.limits), self._world.ledger.pools
        for pool in {pools.by_node[name] for name in placement.nodes.values() if name in pools.by_node}:
            demand += pool.demand_of(pending)
        if not Allowance(account).covers(demand) or self._must_give_way(placement, workload):
            return False
        if placement.needs_check or placement.stage is Stage.WITHDRAWN:
            nodes = placement.nodes | {pod.uid: node for pod, node in later}
            return room.takes(pending, nodes, placement.domain, room.cluster, placement.narrower)
        return True

    def _is_hopeless(self, group: Group, pending: list[PodFact], now: float) -> bool:
        since = self.working_since
        for pod in pending:
            if (setback := self._world.setback_of(pod)) is None:
                return False
            since = max(since, setback.since)
        due = since + (GIVES_UP_AFTER_WHILE_OTHERS_WAIT if group.roster.ready else GIVES_UP_AFTER)
        self._review_at(group, now, due)
        return now >= due

    def _close(self, group: Group, placement: OpenPlacement, now: float) -> None:
        group.status = lifecycle.closed(group.status, placement, placement.has_begun(group.members.values()))
        del self.placements[group.key]
        self.closed_at = now
        for pod in placement.assumed:
            self._world.ledger.forget(pod)
