"""Follows each preemption from its decision to its end. The evictor hears of one only once its pool's status has it."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from readygate.api.pool import PreemptionRecord, Reclaim
from readygate.decisions.stops import Unstoppable
from readygate.events.digest import digest
from readygate.events.facts import PodFact
from readygate.events.stops import StopCause, StopOrder, StopReport, StopState, StopTarget
from readygate.events.watermark import CLOCK_SKEW
from readygate_group_planner.deciding import lifecycle
from readygate_group_planner.deciding.outbox import Outbox, Preempted
from readygate_group_planner.deciding.results import Preempts
from readygate_group_planner.deciding.waiting import WaitingWork
from readygate_group_planner.knowledge.keys import LONE, key_named, key_of, name_of
from readygate_group_planner.knowledge.pool_room import PoolRoom
from readygate_group_planner.knowledge.workload import Workload
from readygate_group_planner.knowledge.world import World
from readygate_group_planner.sharing.claims import Claims

ORDER = "preemption:"
STOPPING_TAKES = 5.0  # from the end of the notice until the victims are terminating
FOLLOWED_EVERY = 2.0


class Progress(Enum):
    WANTED = auto()
    WITHDRAWN = auto()  # its order is dropped, and the evictor may have begun all the same
    BEGUN = auto()


@dataclass(eq=False)
class Preemption:
    pool: str
    record: PreemptionRecord
    progress: Progress = Progress.WANTED
    withdrawn_at: float = math.inf
    pods: dict[str, list[PodFact]] = field(default_factory=dict)  # by victim, as they are now

    @property
    def key(self) -> str:
        return ORDER + self.record.id

    @property
    def claimant(self) -> str:
        return key_named(self.record.claimant)

    @property
    def running(self) -> list[PodFact]:
        return [pod for pods in self.pods.values() for pod in pods if not pod.deleted_at]


class Preemptions:
    def __init__(self, world: World, waiting: WaitingWork, claims: Claims, outbox: Outbox) -> None:
        self.open: dict[str, Preemption] = {}
        self.due_at = math.inf
        self._world = world
        self._waiting = waiting
        self._claims = claims
        self._outbox = outbox

    def begin(self, claimant: Workload, result: Preempts, now: float) -> None:
        assert result.pool
        pods = [pod for each in result.victims for pod in each]
        is_own = all(self._world.ledger.account_of(pod.namespace) is claimant.account for pod in pods)
        record = PreemptionRecord(
            id=digest(claimant.key, now, [pod.uid for pod in pods]),
            claimant=name_of(claimant.key),
            reason="LowerPriority" if is_own else "Reclaim",
            victims=tuple(map(name_of, dict.fromkeys(map(key_of, pods)))),
            decided_at=lifecycle.stamp(now),
        )
        for earlier in self.open.values():
            if earlier.claimant == claimant.key and earlier.progress is Progress.WANTED:
                self._withdraw(earlier, now)
        self._world.ages.keep(result.pool.name, pods, now)
        self.restore(result.pool, record, now)
        self._outbox.pools_to_report.add(result.pool.name)
        self._mark_victims()

    def restore(self, pool: PoolRoom, record: PreemptionRecord, now: float) -> None:
        preemption = self.open[ORDER + record.id] = Preemption(pool.name, record)
        preemption.pods, self.due_at = self._pods_of(preemption), 0.0
        if record.is_withdrawn:
            self._withdraw(preemption, now)

    def follow(self, facts_are_fresh: bool, reports_complete_at: float, now: float) -> None:
        for key, preemption in list(self.open.items()):
            report = self._world.stop_reports.get(key)
            preemption.pods = (
                self._pods_of(preemption) if preemption.progress is not Progress.BEGUN else self._left_of(preemption)
            )
            if facts_are_fresh and not self._advance(preemption, report, reports_complete_at, now):
                self._outbox.stops.set(key, None)
                self._outbox.pools_to_report.add(preemption.pool)
                del self.open[key]
        self._mark_victims()
        self.due_at = now + FOLLOWED_EVERY if self.open else math.inf

    def _advance(
        self, preemption: Preemption, report: StopReport | None, reports_complete_at: float, now: float
    ) -> bool:
        """False once it is over."""
        state = report.state if report else None
        if state in (StopState.BEGUN, StopState.DONE) and preemption.progress is not Progress.BEGUN:
            self._note_begun(preemption, now)
        if preemption.progress is Progress.BEGUN:
            if preemption.running and preemption.key not in self._outbox.stops.current:
                self._order(preemption)  # a predecessor's, or one that was withdrawn too late
            return bool(preemption.running) or state is StopState.BEGUN
        if preemption.progress is Progress.WITHDRAWN:
            may_yet_begin = report is not None or reports_complete_at < preemption.withdrawn_at + CLOCK_SKEW
            if not may_yet_begin:
                self._world.ages.let_off(preemption.running)
            return may_yet_begin
        held = self._waiting.reservations.held.get(preemption.claimant)
        is_wanted = held is not None and held.is_firm and preemption.pool in self._world.pools.by_name
        refused: dict[str, str] = {}
        if report and state is StopState.REFUSED:
            refused = dict.fromkeys(report.refused or (pod.uid for pod in preemption.running), report.message)
        if is_wanted and preemption.running and not refused and self._is_stored(preemption):
            refused = self._order(preemption)
        for uid, because in refused.items():
            self._claims.spare(uid, because, now)
        if refused or not (is_wanted and preemption.running):
            self._withdraw(preemption, now)
        return True

    def _is_stored(self, preemption: Preemption) -> bool:
        status = self._world.pools.by_name[preemption.pool].pool.fact.status
        return status is not None and any(each.id == preemption.record.id for each in status.preemptions)

    def _order(self, preemption: Preemption) -> dict[str, str]:
        """Returns, by UID, why some pods turn out not to be stoppable, and then there is no order."""
        targets: list[StopTarget] = []
        for pods in preemption.pods.values():
            running = [pod for pod in pods if not pod.deleted_at]
            if not running or any(each.uid == running[0].uid for target in targets for each in target.pods):
                continue  # suspending an owner stops all its lone pods
            if isinstance(target := self._world.stop_target(running), Unstoppable):
                return {pod.uid: target.message for pod in running}
            targets.append(target)
        record, pool = preemption.record, self._world.pools.by_name.get(preemption.pool)
        grounds = "is more urgent" if record.reason == "LowerPriority" else "is within its tenant's guarantee"
        message = f"its room in pool {preemption.pool} is needed for {record.claimant}, which {grounds}"
        notice = ((pool and pool.pool.spec.reclaim) or Reclaim()).notice
        order = StopOrder(
            id=record.id, cause=StopCause.PREEMPTED, message=message, targets=tuple(targets), notice=notice
        )
        self._outbox.stops.set(preemption.key, order)
        return {}

    def _withdraw(self, preemption: Preemption, now: float) -> None:
        preemption.progress, preemption.withdrawn_at = Progress.WITHDRAWN, now
        self._outbox.stops.set(preemption.key, None)
        self._outbox.pools_to_report.add(preemption.pool)

    def _note_begun(self, preemption: Preemption, now: float) -> None:
        """A group starts a new generation, so that its new members queue as a whole and not as replacements."""
        world, preemption.progress = self._world, Progress.BEGUN
        for key, pods in preemption.pods.items():
            group = world.groups.get(key)
            if (
                group
                and group.fact
                and any(pod.assignment and pod.assignment.generation == group.status.generation for pod in pods)
            ):
                status = lifecycle.afresh(group.status, now).but(generation=group.status.generation + 1, recreated=None)
                reason = f"its room is needed for {preemption.record.claimant}"
                group.status = lifecycle.decided(status, group.fact, "Preempted", reason, now)
                world.dirty[key] = None
        self._outbox.pool_happenings.append(Preempted(preemption.pool, preemption.record))
        self._outbox.pools_to_report.add(preemption.pool)

    def _pods_of(self, preemption: Preemption) -> dict[str, list[PodFact]]:
        world, found, decided_at = self._world, {}, preemption.record.decided_at
        for key in map(key_named, preemption.record.victims):
            if key.startswith(LONE):
                pod = world.ledger.pod(key.removeprefix(LONE))
                pods = [pod] if pod and pod.created <= decided_at and not pod.gates and not pod.finished else []
            else:
                members = world.groups[key].members.values() if key in world.groups else ()
                pods = [pod for pod in members if not (pod.gates or pod.finished)]
                if all((pod.released_at or pod.created) > decided_at for pod in pods):
                    pods = []  # it has started again, and is not the run that was chosen
            if pods:
                found[key] = pods
        return found

    def _left_of(self, preemption: Preemption) -> dict[str, list[PodFact]]:
        def current(pod: PodFact) -> PodFact | None:
            now = self._world.ledger.pod(pod.key)
            return now if now and now.uid == pod.uid and not now.finished else None

        return {key: list(filter(None, map(current, pods))) for key, pods in preemption.pods.items()}

    def _mark_victims(self) -> None:
        world, victims, unbegun, given_notice = self._world, dict[str, float](), {}, set[str]()
        for preemption in self.open.values():
            if preemption.progress is Progress.WITHDRAWN:
                continue
            report = world.stop_reports.get(preemption.key)
            stops_at = (
                (report.stops_at or report.since) if report and report.state is not StopState.REFUSED else math.inf
            )
            victims |= dict.fromkeys((pod.uid for pod in preemption.running), stops_at + STOPPING_TAKES)
            if preemption.progress is Progress.WANTED:
                unbegun[preemption.claimant] = preemption.running
            if preemption.progress is Progress.BEGUN or math.isfinite(stops_at):
                given_notice.update(map(key_named, preemption.record.victims))
        claimants = {
            key_named(name): each.record.claimant for each in self.open.values() for name in each.record.victims
        }
        news = (claimants.keys() ^ world.preempted_for.keys()) | (given_notice ^ world.given_notice)
        world.dirty |= {key: None for key in sorted(news) if key in world.groups}
        world.preempted_for, world.given_notice = claimants, given_notice
        timetable, self._claims.unbegun = world.pools.timetable, unbegun
        if victims != timetable.victims:
            changed = victims.keys() ^ timetable.victims.keys()
            timetable.victims = victims
            world.room.note_freed(filter(None, map(world.room.cluster.node_of, sorted(changed))))
