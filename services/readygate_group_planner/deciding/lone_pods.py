"""Pods outside our groups that need a grant. Their grants travel in batches, and are stored nowhere."""

import math
from collections import Counter, defaultdict
from collections.abc import Set
from dataclasses import dataclass

from readygate.decisions.gates import standing_of
from readygate.events.digest import digest
from readygate.events.facts import PodFact
from readygate.events.verdicts import PlacedMember, Placement, size_of
from readygate.quota import Account, Allowance, Shortage, Usage
from readygate.quota.devices import uncounted
from readygate.quota.shares import borrowed_in
from readygate.scheduling.domain import Domain
from readygate.timers import Timers
from readygate_group_planner.deciding.assignments import BIND_TIMEOUT, node_to_keep, room_is_kept_until
from readygate_group_planner.deciding.fences import Fence, Fences
from readygate_group_planner.deciding.outbox import Outbox
from readygate_group_planner.deciding.results import Confinement, Fits, NoQuota
from readygate_group_planner.deciding.stages import Signs, Stage, next_stage
from readygate_group_planner.deciding.waiting import WaitingWork
from readygate_group_planner.knowledge.keys import namespace_of
from readygate_group_planner.knowledge.terms import OPEN_ENDED, term_of
from readygate_group_planner.knowledge.workload import Workload
from readygate_group_planner.knowledge.world import World

PODS_PER_BATCH = 250
GIVES_WAY_AFTER = 5.0  # a grant that is still unused by then is taken back for more urgent work
HOLDS_ROOM_FOR = 30.0  # in a pool, while its tenant's pace holds it and other tenants lack room


@dataclass(eq=False, slots=True)
class LoneGrant:
    workload: Workload
    fits: Fits
    made_at: float
    stage: Stage = Stage.OFFERED
    fence: Fence | None = None  # of its last withdrawal
    batch: "Batch | None" = None
    gives_way: bool = False


@dataclass(eq=False, slots=True)
class Batch:
    """Pods that have gone stay listed, so that a release causes no new event."""

    id: str
    namespace: str
    grants: dict[str, LoneGrant]  # those that are still offered

    @property
    def key(self) -> str:
        return f"{self.namespace}/@{self.id}"  # no group has such a name

    def event(self) -> Placement | None:
        if not self.grants:
            return None
        first = next(iter(self.grants.values()))
        members = tuple(
            PlacedMember(pod.name, pod.uid, grant.fits.nodes.get(pod.uid, ""), size_of(pod.shape.requests))
            for grant in self.grants.values()
            for pod in grant.fits.members
        )
        confinement = first.fits.confinement
        return Placement(
            namespace=self.namespace,
            name="",
            group_uid="",
            id=self.id,
            tenant=first.workload.account.name,
            members=members,
            whole=False,
            pinned=confinement.is_pinned,
            pool="" if first.fits.nodes else confinement.pool,
            selector=dict(confinement.selector),
            avoid=confinement.avoid,
        )


class LonePods:
    def __init__(self, world: World, waiting: WaitingWork, fences: Fences, outbox: Outbox) -> None:
        self.timers = Timers()  # when time alone calls for a review
        self.grants: dict[str, LoneGrant] = {}
        self.withdrawn: dict[str, LoneGrant] = {}
        self._world = world
        self._waiting = waiting
        self._fences = fences
        self._outbox = outbox
        self._grants_of: dict[Account, dict[str, LoneGrant]] = {}
        self._urgencies: dict[Account, Counter[tuple[int, int]]] = {}  # of those grants
        self._unused: dict[Account, dict[str, LoneGrant]] = {}  # those that have held room in a pool for long
        self._unbatched: dict[str, LoneGrant] = {}
        self._changed_batches: dict[Batch, None] = {}
        self._batches_made = 0

    def review(self, key: str, now: float) -> None:
        """Brings one workload up to date with its pods, its tenant and the clock."""
        self.timers.clear(key)
        pods = self._world.lone_pods(key)
        workload = self._workload_of(key, pods, now)
        if grant := self.grants.get(key):
            self._advance(key, grant, workload, now)
            if now < grant.fits.use_by:
                self.timers.set_earlier(key, grant.fits.use_by)
            if key in self.grants:
                self._note_if_unused(key, grant, now)
        if key not in self.grants:
            self._waiting.set(key, workload)
            for pod in pods:
                self._keep_room(key, pod, now)

    def grant(self, workload: Workload, fits: Fits, now: float) -> None:
        key, account = workload.key, workload.account
        self._waiting.set(key, None)
        grant = self.grants[key] = self._unbatched[key] = LoneGrant(workload, fits, now)
        self._grants_of.setdefault(account, {})[key] = grant
        self._urgencies.setdefault(account, Counter())[workload.rank[:2]] += 1
        self.timers.set_earlier(key, fits.use_by)
        self._note_if_unused(key, grant, now)
        for pod in fits.members:
            node = fits.nodes.get(pod.uid, "")
            self._world.ledger.assume(pod, now, node, fits.confinement.pool)
            if node:
                self._world.room.put(pod, node)

    def note_nodes_changed(self, names: Set[str]) -> None:
        planned = (key for key, grant in self.grants.items() if not names.isdisjoint(grant.fits.nodes.values()))
        self._world.dirty |= dict.fromkeys(planned)

    def note_overdrawn(self, account: Account) -> None:
        self._world.dirty |= dict.fromkeys(self._grants_of.get(account, ()))

    def make_way_for(self, workload: Workload, shortage: Shortage, now: float) -> float:
        """Takes back grants of less urgent pods that still wait for their tenant's pace, if that lets it go.

        Returns when to ask again.
        """
        account, urgency = workload.account, workload.rank[:2]
        if max(self._urgencies.get(account) or [urgency]) <= urgency:
            return math.inf
        lesser = (grant for grant in self._grants_of[account].values() if grant.workload.rank[:2] > urgency)
        used, yielding, result = Usage(dict(account.used.amounts)), [], self._waiting.result_of(workload.key)
        wanted, pools = workload.demand_in(result.pool if isinstance(result, NoQuota) else None), self._world.pools
        for grant in sorted(lesser, key=lambda grant: (grant.gives_way, grant.workload.rank), reverse=True):
            demand = grant.workload.demand_in(pools.by_name.get(grant.fits.confinement.pool))
            if any(name in shortage.ceilings for name, _ in demand):
                used.remove(demand)
                yielding.append(grant)
            if not used.exceeded_by(wanted, account.tenancy.limits):
                break
        else:
            return math.inf
        if now < (due := max((grant.made_at for grant in yielding), default=-math.inf) + GIVES_WAY_AFTER):
            return due
        for grant in yielding:
            self._take_back(grant)
        return math.inf

    def give_up_unused_room(self) -> None:
        """Takes back grants that idle borrowed room while other tenants lack it. They queue again, in fair order.

        The first of each tenant stays, so that the tenant keeps its pace.
        """
        for account, unused in self._unused.items():
            if len(unused) < 2 or not self._waiting.lacks_room_besides(account):
                continue
            pools = self._world.ledger.pools.by_name
            borrowed = {name: Counter(borrowed_in(pool, account)) for name, pool in pools.items()}
            for grant in sorted(unused.values(), key=lambda grant: grant.workload.rank, reverse=True)[:-1]:
                if (name := grant.fits.confinement.pool) not in pools:
                    continue
                amounts = pools[name].total_of(grant.fits.members)
                if amounts <= borrowed[name]:
                    borrowed[name] -= amounts
                    self._take_back(grant)

    def publish(self) -> None:
        alike: dict[tuple[str, Account, Confinement, bool], list[LoneGrant]] = defaultdict(list)
        for key, grant in self._unbatched.items():
            alike[namespace_of(key), grant.workload.account, grant.fits.confinement, bool(grant.fits.nodes)].append(
                grant
            )
        self._unbatched = {}
        for (namespace, *_), grants in alike.items():
            for start in range(0, len(grants), PODS_PER_BATCH):
                self._batches_made += 1
                some = {grant.workload.key: grant for grant in grants[start : start + PODS_PER_BATCH]}
                batch = Batch(digest(self._fences.number, self._batches_made), namespace, some)
                self._changed_batches[batch] = None
                for grant in some.values():
                    grant.batch = batch
        changed, self._changed_batches = self._changed_batches, {}
        for batch in changed:
            self._outbox.placements.set(batch.key, batch.event())

    def _take_back(self, grant: LoneGrant) -> None:
        if not grant.gives_way:
            grant.gives_way = True
            self._world.dirty[grant.workload.key] = None

    def _note_if_unused(self, key: str, grant: LoneGrant, now: float) -> None:
        """A pod that has had a reservation keeps its room: it may have been promised a start, or have had victims."""
        if not (grant.fits.confinement.pool and grant.fits.nodes) or grant.workload.is_singled_out:
            return
        if now < grant.made_at + HOLDS_ROOM_FOR:
            self.timers.set_earlier(key, grant.made_at + HOLDS_ROOM_FOR)
        else:
            self._unused.setdefault(grant.workload.account, {})[key] = grant

    def _workload_of(self, key: str, pods: list[PodFact], now: float) -> Workload | None:
        """None unless all its pods could go but for their tenant's ceilings and a pool's room."""
        world, account = self._world, self._world.ledger.account_of(namespace_of(key))
        gated = tuple(pod for pod in pods if world.policies.our_gates(pod))
        if not (account and any(world.ledger.pools.call_for_a_grant(pod, account.tenancy) for pod in gated)):
            world.follow_verdicts(key, ())
            return None
        world.follow_verdicts(key, gated)
        changes_at = math.inf
        for pod in gated:
            standing = standing_of(pod, world.policies, world.verdicts)
            if standing.reason or standing.valid_until <= now or world.hindrance(pod, standing) or account.tenancy.hold:
                return None
            if uncounted(pod, account.tenancy.limits):
                return None
            changes_at = min(changes_at, standing.valid_until)
        self.timers.set(key, changes_at)
        term = term_of(gated, world.owners) if world.pools else OPEN_ENDED
        return Workload.of_pods(key, gated, world.ages.rank_of(key, gated), account, term)

    def _advance(self, key: str, grant: LoneGrant, workload: Workload | None, now: float) -> None:
        ledger, before = self._world.ledger, grant.stage
        current = (ledger.pod(pod.key) for pod in grant.fits.members)
        granted = {pod.uid for pod in grant.fits.members}
        pending = [pod for pod in current if pod and pod.uid in granted and self._is_gated(pod)]
        signs = Signs(bool(pending), self._holds(grant, workload, now), self._fences.is_final(grant.fence))
        grant.stage = next_stage(before, signs)
        if grant.stage is before:
            return
        self.withdrawn.pop(key, None)
        if grant.stage is Stage.OFFERED:
            self._unbatched[key] = grant
            return
        self._unlist(key, grant)
        if grant.stage is Stage.WITHDRAWN:
            grant.fence = self._fences.withdraw(grant.workload.account.name, now)
            self.withdrawn[key] = grant
        else:
            self._close(key, grant)

    def _is_gated(self, pod: PodFact) -> bool:
        return bool(self._world.policies.our_gates(pod)) and not pod.finished and pod.deleted_at is None

    def _holds(self, grant: LoneGrant, workload: Workload | None, now: float) -> bool:
        if workload is None or grant.gives_way or workload.account is not grant.workload.account:
            return False
        if workload.demand != grant.workload.demand and any(pod.device_claims for pod in workload.request.members):
            return False
        sizes = {(pod.uid, pod.shape.requests) for pod in grant.fits.members}
        if not sizes.issuperset((pod.uid, pod.shape.requests) for pod in workload.request.members):
            return False
        fits, world = grant.fits, self._world
        if now >= fits.use_by or not all(name in world.room.nodes for name in fits.nodes.values()):
            return False
        pool = world.pools.by_name.get(fits.confinement.pool)
        if pool is None and world.pools and workload.pools(world.pools):
            return False  # its pool is newer than its grant
        if pool and not world.room.unfit.isdisjoint(fits.nodes.values()):
            return False
        return Allowance(workload.account).covers(workload.demand_in(pool))

    def _unlist(self, key: str, grant: LoneGrant) -> None:
        self._unbatched.pop(key, None)
        if batch := grant.batch:
            grant.batch = None
            del batch.grants[key]
            if grant.stage is Stage.WITHDRAWN or not batch.grants:
                self._changed_batches[batch] = None

    def _close(self, key: str, grant: LoneGrant) -> None:
        account = grant.workload.account
        del self.grants[key], self._grants_of[account][key]
        self._urgencies[account] -= Counter([grant.workload.rank[:2]])
        if self._unused.get(account, {}).pop(key, None) and not self._unused[account]:
            del self._unused[account]
        if not self._grants_of[account]:
            del self._grants_of[account], self._urgencies[account]
        for pod in grant.fits.members:
            self._world.ledger.forget(pod)
            current = self._world.ledger.pod(pod.key)
            if pod.uid in self._world.room.assigned and not (current and current.assignment and not current.deleted_at):
                self._world.room.remove(pod.uid)

    def _keep_room(self, key: str, pod: PodFact, now: float) -> None:
        room, until = self._world.room, room_is_kept_until(pod, BIND_TIMEOUT)
        if pod.assignment and now < until and self._world.serves(pod.namespace):
            room.put(pod, node_to_keep(pod, pod.assignment.node, Domain(), room))
            self.timers.set(key, until)
        else:
            room.remove(pod.uid)
