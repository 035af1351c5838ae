"""Takes in facts, and notes which workloads they concern."""

from collections.abc import Collection, Iterable

from readygate.api import names
from readygate.api.pool import WorkloadName
from readygate.backlog import Backlog
from readygate.decisions.gates import Policies, Standing, wait_keys
from readygate.decisions.holds import is_down
from readygate.decisions.stops import Unstoppable, target_of
from readygate.events.facts import GroupFact, NamespaceFact, NodeFact, PodFact, PolicyFact, PoolFact
from readygate.events.stops import StopReport, StopTarget
from readygate.events.verdicts import PodVerdict, Setback, group_subject, pod_subject
from readygate.events.watermark import Times, is_fresh
from readygate.owners import OwnerFact, OwnerIndex
from readygate.quota import Account, Ledger
from readygate.subscriptions import Subscriptions
from readygate_group_planner.knowledge.ages import KeptAges
from readygate_group_planner.knowledge.families import Families
from readygate_group_planner.knowledge.group import Group
from readygate_group_planner.knowledge.keys import LONE, NATIVE, namespace_of
from readygate_group_planner.knowledge.pools import PoolRooms
from readygate_group_planner.knowledge.room import Room
from readygate_group_planner.knowledge.suspendable import SuspendablePods


class World:
    """Facts may come in any order. Each setter takes None for an object that is gone."""

    def __init__(self, gate_prefixes: tuple[str, ...], now: float) -> None:
        self.room = Room()
        self.ledger = Ledger(gate_prefixes, now)
        self.groups: dict[str, Group] = {}
        self.owners = OwnerIndex()
        self.families = Families()
        self.pools = PoolRooms(self.room, self.ledger, self.owners)
        self.ages = KeptAges()
        self.preempted_for: dict[str, WorkloadName] = {}  # the claimant of each victim
        self.given_notice: set[str] = set()  # the victims that the evictor has agreed to stop
        self.pool_news: dict[str, None] = {}  # for the planner to empty: pools that have a new fact
        self.policies = Policies((), gate_prefixes)
        self.verdicts: dict[str, PodVerdict] = {}
        self.stop_reports: dict[str, StopReport] = {}  # by the key of the order
        self.dirty: dict[str, None] = {}  # workloads to review in the next cycle
        self.backlog = Backlog[Account | None]()  # those that one change concerns among many, for a few at a time
        self._suspendable = SuspendablePods(self.ledger)
        self._namespaces: dict[str, NamespaceFact] = {}
        self._policies: dict[str, PolicyFact] = {}
        self._policies_changed = False
        self._fresh_inputs: frozenset[str] = frozenset()
        self._waits = Subscriptions()  # workloads follow verdicts
        self._lone_pods = Subscriptions()  # gated pods outside our groups follow their workloads
        self._jobs = Subscriptions()  # while there are pools, pods follow the UIDs of their Jobs
        self._setbacks: dict[str, dict[int, Setback]] = {}  # by subject, then by the shard that told of it

    def set_pod(self, key: str, pod: PodFact | None) -> None:
        old = self.ledger.pod(key)
        self.ledger.set_pod(key, pod)
        self._suspendable.replace(old, pod)
        if old:
            if group := self._mark_group_of(old):
                del group.members[old.uid]
            if pod is None or pod.finished or (pod.uid, pod.group) != (old.uid, old.group):
                self.room.remove(old.uid)
                self.ages.forget(old)
            if old.nominated_node:
                self.room.set_nomination(old.uid, None)
        if pod:
            if group := self._mark_group_of(pod):
                group.members[pod.uid] = pod
            self._put_if_bound(pod)
            if pod.assignment and pod.node_name not in ("", pod.assignment.node) and not (old and old.node_name):
                self._note_displaced(pod.node_name)
            if pod.nominated_node:
                self.room.set_nomination(pod.uid, pod)
        for concerned in self.families.replace(old, pod):
            self.dirty[concerned] = None
        if self.pools:
            self._follow_job(key, pod)
        before, after = self._lone_key_of(old) if old else "", self._lone_key_of(pod) if pod else ""
        if before or after:
            self._lone_pods.set(key, (after,) if after else ())
            self.dirty |= dict.fromkeys(filter(None, (before, after)))

    def set_group(self, key: str, fact: GroupFact | None, certain: bool = False, written: bool = False) -> None:
        if self._group(key).learn(fact, certain, written):
            self.dirty[key] = None

    def set_owner(self, key: str, fact: OwnerFact | None) -> None:
        old = self.owners.facts.get(key)
        self.owners.set(key, fact)
        if _deadline_of(old) != _deadline_of(fact):
            self._note_deadline_changed({each.uid for each in (old, fact) if each})
        self.dirty |= dict.fromkeys(self.families.readers.followers(key))

    def set_node(self, name: str, node: NodeFact | None) -> None:
        self.room.set_node(name, node)
        self.ledger.set_node(name, node.labels if node else None)

    def set_pool(self, name: str, fact: PoolFact | None) -> None:
        self.pool_news[name] = None
        if not self.ledger.set_pool(name, fact):
            return
        self.pools.reset()
        self._jobs = Subscriptions()
        for namespace in self._namespaces if self.pools else ():
            for key, pod in self.ledger.pods_in(namespace).items():
                self._follow_job(key, pod)
        self._review_later((*self.groups, *self._lone_pods.names()))

    def set_namespace(self, name: str, namespace: NamespaceFact | None) -> None:
        was_served = self.serves(name)
        self._namespaces.pop(name, None)
        if namespace:
            self._namespaces[name] = namespace
        self.room.set_namespace(name, namespace.labels if namespace else None)
        self.ledger.tenancies.set_namespace(name, namespace)
        if self.serves(name) != was_served:
            for pod in self.ledger.pods_in(name).values():
                self._put_if_bound(pod)

    def set_policy(self, name: str, policy: PolicyFact | None) -> None:
        self._policies.pop(name, None)
        if policy:
            self._policies[name] = policy
        self._policies_changed = True

    def set_verdict(self, key: str, verdict: PodVerdict | None) -> None:
        self.verdicts.pop(key, None)
        if verdict:
            self.verdicts[key] = verdict
        self._review_later(self._waits.followers(key))

    def set_setback(self, shard: int, subject: str, setback: Setback | None) -> None:
        told = self._setbacks.setdefault(subject, {})
        told.pop(shard, None)
        if setback:
            told[shard] = setback
        if not told:
            del self._setbacks[subject]
        key = subject.partition("/")[2]
        if subject == group_subject(key):
            if key in self.groups:
                self.dirty[key] = None
        elif pod := self.ledger.pod(key):
            self._mark_group_of(pod)
            if lone := self._lone_key_of(pod):
                self.dirty[lone] = None

    def set_stop_report(self, key: str, report: StopReport | None) -> None:
        """The workload with the order's key, if there is one, is reviewed."""
        self.stop_reports.pop(key, None)
        if report:
            self.stop_reports[key] = report
        if key in self.groups or key.startswith((LONE, NATIVE)):
            self.dirty[key] = None

    def stop_target(self, pods: Collection[PodFact]) -> StopTarget | Unstoppable:
        """For members of one group, or lone pods of one namespace."""
        first = next(iter(pods))
        group, account = self.groups.get(f"{first.namespace}/{first.group}"), self.ledger.account_of(first.namespace)
        group_uid, tenant = group.fact.uid if group and group.fact else "", account.name if account else ""
        return target_of(
            pods, self.owners, self._suspendable.beside(first.namespace, pods), self.is_dead, group_uid, tenant
        )

    def is_dead(self, node: str) -> bool:
        return node in self.room.nodes and is_down(self.room.nodes[node])

    def settle(self, now: float, verdict_times: Times) -> None:
        """Works out what follows from a batch of facts."""
        self.room.judge_nodes(now)
        moved = set(self.ledger.settle(now))
        self.pools.settle(tenancies_changed=bool(moved))
        if self._policies_changed:
            self._policies_changed = False
            self.policies = Policies(self._policies.values(), self.policies.prefixes)
            self._review_later(key for key, group in self.groups.items() if group.roster.gated)
            self._review_later(self._lone_pods.names())
        if moved:
            self._review_later(key for key in (*self.groups, *self._lone_pods.names()) if namespace_of(key) in moved)
        fresh = frozenset(name for name, at in verdict_times.items() if is_fresh(at, now))
        if flipped := fresh ^ self._fresh_inputs:
            self._fresh_inputs = fresh
            for key, verdict in self.verdicts.items():
                if not flipped.isdisjoint(verdict.inputs):
                    self._review_later(self._waits.followers(key))

    def serves(self, namespace: str) -> bool:
        return namespace in self._namespaces and self._namespaces[namespace].served

    def lone_pods(self, key: str) -> list[PodFact]:
        return [pod for each in self._lone_pods.followers(key) if (pod := self.ledger.pod(each))]

    def follow_verdicts(self, key: str, pods: Iterable[PodFact]) -> None:
        self._waits.set(key, {each for pod in pods if pod.gates for each in wait_keys(pod, self.policies)})

    def setback_of(self, pod: PodFact) -> Setback | None:
        return self._setback(pod_subject(pod.key), pod.uid) if self._setbacks else None

    def deferral_of(self, group: GroupFact) -> Setback | None:
        return self._setback(group_subject(group.key), group.uid)

    def hindrance(self, pod: PodFact, standing: Standing) -> str:
        """Why the releaser would not let a pod go although its requirements hold."""
        if setback := self.setback_of(pod):
            return f"its release fails: {setback.message}"
        if stale := standing.inputs - self._fresh_inputs:
            return f"what is known of {min(stale)} is too old to release it on"
        return ""

    def _setback(self, subject: str, uid: str) -> Setback | None:
        return next((each for each in self._setbacks.get(subject, {}).values() if each.uid == uid), None)

    def _review_later(self, keys: Iterable[str]) -> None:
        for key in keys:
            size = len(self.groups[key].members) if key in self.groups else 1
            self.backlog.add(self.ledger.account_of(namespace_of(key)), key, size)

    def _follow_job(self, key: str, pod: PodFact | None) -> None:
        self._jobs.set(key, (pod.owner.uid,) if pod and pod.owner and pod.owner.kind == "Job" else ())

    def _note_deadline_changed(self, jobs: Iterable[str]) -> None:
        for pod in [self.ledger.pod(key) for uid in jobs for key in self._jobs.followers(uid)]:
            if pod and pod.gates and not self._mark_group_of(pod) and (lone := self._lone_key_of(pod)):
                self.dirty[lone] = None
            elif pod and (node := self.room.cluster.node_of(pod.uid)):
                self.room.note_freed([node])

    def _put_if_bound(self, pod: PodFact) -> None:
        if pod.node_name and not pod.finished:
            self.room.put(pod, pod.node_name, lasts=pod.daemon or not self.serves(pod.namespace))

    def _note_displaced(self, node: str) -> None:
        """A pod that was planned for another node has come to this one, and may have taken room that was kept."""
        for pod in self.room.pods_on(node):
            if pod.node_name:
                continue
            group = self._mark_group_of(pod)
            if group is None and (key := self._lone_key_of(pod)):
                self.dirty[key] = None

    def _lone_key_of(self, pod: PodFact) -> str:
        """For a pod that may need a grant, or was released to a node and is not bound yet. Otherwise empty."""
        if pod.node_name or pod.finished or pod.deleted_at or names.GANG_GATE in pod.gates:
            return ""
        if pod.gates and self.policies.our_gates(pod):
            return f"{NATIVE}{pod.namespace}/{pod.native_group}" if pod.native_group else LONE + pod.key
        return LONE + pod.key if pod.assignment and pod.assignment.node and not pod.assignment.group_uid else ""

    def _mark_group_of(self, pod: PodFact) -> Group | None:
        """Marks its group for a review, and returns it."""
        if not pod.group or pod.native_group:
            return None
        key = f"{pod.namespace}/{pod.group}"
        self.dirty[key] = None
        return self._group(key)

    def _group(self, key: str) -> Group:
        return self.groups.get(key) or self.groups.setdefault(key, Group(key))


def _deadline_of(job: OwnerFact | None) -> object:
    return (job.uid, job.active_deadline, job.started_at, job.suspended) if job and job.active_deadline else None
