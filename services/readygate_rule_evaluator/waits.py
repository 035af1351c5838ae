"""What gated pods wait for. Pods that wait for the same thing are one wait, with one verdict."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from readygate.decisions.gates import Policies, wait_key
from readygate.decisions.pod_verdict import Read, judge_pod
from readygate.decisions.requirements.base import EVERY_KEY, Facts
from readygate.events.facts import PodFact, PolicyFact
from readygate.events.verdicts import PodVerdict
from readygate.timers import Timers


@dataclass
class Wait:
    policy: PolicyFact
    pods: dict[str, PodFact] = field(default_factory=dict)
    verdict: PodVerdict | None = None
    reads: set[Read] = field(default_factory=set)


class Waits:
    def __init__(
        self, pods: Mapping[str, PodFact], policies: Mapping[str, PolicyFact], facts: Facts, prefixes: tuple[str, ...]
    ) -> None:
        self.policies = Policies((), prefixes)
        self.waits: dict[str, Wait] = {}
        self.progressed_at: dict[str, float] = {}  # by policy
        self.changed = True  # since the statuses were last made
        self._pods = pods
        self._policy_facts = policies
        self._policies_changed = True
        self._facts = facts
        self._keys_of: dict[str, list[str]] = {}
        self._readers: dict[Read, set[str]] = defaultdict(set)
        self._dirty: dict[str, None] = {}
        self._changed_reads: set[Read] = set()
        self._expiries = Timers()

    @property
    def settled(self) -> bool:
        return not (self._dirty or self._changed_reads or self._policies_changed)

    def next_expiry(self) -> float:
        return self._expiries.next_due()

    def policy_changed(self) -> None:
        self._policies_changed = self.changed = True

    def fact_changed(self, topic: str, key: str) -> None:
        self._changed_reads.update(read for read in ((topic, key), (topic, EVERY_KEY)) if read in self._readers)

    def pod_changed(self, key: str) -> None:
        for old in self._keys_of.pop(key, ()):
            del self.waits[old].pods[key]
            self.changed = True
            if not self.waits[old].pods:
                self._dirty[old] = None
        pod = self._pods.get(key)
        for policy in self.policies.of(pod) if pod and pod.gates and not pod.finished else ():
            if pod and policy.spec:
                new = wait_key(policy, policy.spec, pod)
                wait = self.waits.setdefault(new, Wait(policy))
                if wait.verdict is None or wait.policy is not policy:
                    self._dirty[new] = None
                wait.policy, wait.pods[key], self.changed = policy, pod, True
                self._keys_of.setdefault(key, []).append(new)

    def judge(self, now: float, at_most: int) -> Iterator[tuple[str, PodVerdict | None]]:
        """The verdicts that may have changed. None: nobody waits for that any more."""
        if self._policies_changed:
            self._policies_changed = False
            self.policies = Policies(self._policy_facts.values(), self.policies.prefixes)
            self.progressed_at = {name: at for name, at in self.progressed_at.items() if name in self._policy_facts}
            for key in [key for key, pod in self._pods.items() if pod.gates]:
                self.pod_changed(key)
        while self._changed_reads:
            self._dirty |= dict.fromkeys(self._readers.get(self._changed_reads.pop(), ()))
        self._dirty |= dict.fromkeys(self._expiries.pop_due(now))
        for key in list(islice(self._dirty, at_most)):
            del self._dirty[key]
            yield key, self._judge(key, now)

    def _judge(self, key: str, now: float) -> PodVerdict | None:
        wait, self.changed = self.waits[key], True
        for read in wait.reads:
            self._readers[read].discard(key)
            if not self._readers[read]:
                del self._readers[read]
        if not wait.pods or wait.policy.spec is None:
            del self.waits[key]
            self._expiries.clear(key)
            return None
        sample = next(iter(wait.pods.values()))
        wait.verdict, wait.reads = judge_pod(wait.policy, wait.policy.spec, sample, self._facts, now, wait.verdict)
        for read in wait.reads:
            self._readers[read].add(key)
        self._expiries.set(key, wait.verdict.valid_until or math.inf)
        if wait.verdict.progressed_at > self.progressed_at.get(wait.policy.name, 0.0):
            self.progressed_at[wait.policy.name] = wait.verdict.progressed_at
        return wait.verdict
