"""Picks the next write, fairly among tenants, and books how it ended. Pure: the caller brings the time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from readygate.backoff import backoff
from readygate.events.topics import PODS, POLICIES
from readygate.events.watermark import CLOCK_SKEW, Times, complete_at, is_fresh
from readygate.kube.client import WRITE_TIMEOUT
from readygate.rate import TokenBucket
from readygate.timers import Timers
from readygate_gate_releaser.expiry import judge_expiry
from readygate_gate_releaser.ledger import Ledger
from readygate_gate_releaser.tenant_queue import TenantQueue
from readygate_gate_releaser.writes import Expiry, Outcome, Release, Write

LONGEST_BACKOFF = 20.0
FAILURES_BEFORE_SLOWING = 16
PAUSE_WHILE_FAILING = 0.05
EXPIRY_RETRY = 5.0


@dataclass(frozen=True, slots=True)
class Proof:
    """How far our inputs are complete."""

    facts: float = 0.0  # pods, namespaces, tenants and policies
    verdicts: Times = field(default_factory=dict)  # by input, and the planner's

    def covers(self, inputs: frozenset[str], now: float) -> bool:
        return is_fresh(self.facts, now) and all(is_fresh(self.verdicts.get(name, 0.0), now) for name in inputs)

    def fresh(self, now: float) -> set[str]:
        return {name for name, at in {**self.verdicts, "facts": self.facts}.items() if is_fresh(at, now)}


class Dispatcher:
    def __init__(self, ledger: Ledger, serving_since: Callable[[str], float | None]) -> None:
        """`serving_since` tells since when this replica has held a tenant's shard, or None if it may not write."""
        self.ledger = ledger
        self._serving_since = serving_since
        self._proof = Proof()
        self._steady_since: float | None = None
        self._virtual_time = 0.0
        self._queue_timers = Timers()
        self._retries = Timers()  # members of gangs that must finish
        self._doubts = Timers()  # on the facts' time
        self._due_deadlines: dict[str, None] = {}

    def prove(self, proof: Proof, now: float) -> None:
        """Call it on each watermark."""
        needed = frozenset((PODS.name, POLICIES.name))
        if not (self._proof.covers(needed, now) and proof.covers(needed, now)):
            self._steady_since = now if proof.covers(needed, now) else None
        if self._proof.fresh(now) != proof.fresh(now):
            self.stir()
        self._proof = proof
        for key in self._doubts.pop_due(proof.facts):
            if (claim := self.ledger.claims.get(key)) and claim.in_doubt:
                self._give_back(claim, now, first_wait=1.0)

    def stir(self) -> None:
        """Looks at every queue again. Call it when a shard is gained."""
        self.ledger.stirred.update(queue for queue in self.ledger.queues.values() if queue.has_work)

    def next_write(self, now: float) -> Write | None:
        ledger = self.ledger
        for key in self._retries.pop_due(now):
            if claim := ledger.claims.get(key):
                ledger.finish(claim)
        ledger.refresh(now, self._proof.facts)
        ledger.stirred.update(filter(None, map(ledger.queues.get, self._queue_timers.pop_due(now))))
        while ledger.stirred:
            queue = min(ledger.stirred, key=lambda queue: queue.virtual_time)
            if release := self._take(queue, now):
                # Weighted fair queueing. A tenant that was idle starts level with the others, with no credit saved up.
                self._virtual_time = max(self._virtual_time, queue.virtual_time)
                queue.virtual_time = self._virtual_time + 1 / queue.tenancy.limits.weight
                return release
            ledger.stirred.discard(queue)
        return self._next_expiry(now)

    def next_change(self, now: float) -> float:
        deadline = self.ledger.deadlines.next_due() if self._is_steady(now) else math.inf
        return min(self.ledger.next_change(), self._queue_timers.next_due(), self._retries.next_due(), deadline)

    def may_write(self, write: Write, now: float) -> bool:
        """Asked again before each attempt."""
        if self._serving_since(write.tenant) is None:
            return False
        if isinstance(write, Expiry):
            return self._is_steady(now)
        if write.must_finish:
            return True
        is_valid = all(now < each.valid_until for each in (write, *write.followers))
        return is_valid and self._proof.covers(write.inputs, now) and self.ledger.still_stands(write)

    def book(self, write: Write, outcome: Outcome, now: float, error: str = "", retry_after: float = 0.0) -> None:
        if queue := self.ledger.queues.get(write.tenant):
            self._note_health(queue, outcome, now, error, retry_after)
        if isinstance(write, Expiry):
            return
        if outcome is Outcome.WRITTEN:
            self.ledger.failed.pop(write.unit, None)
            for follower in write.followers:
                self.ledger.finish(follower)
            if queue:
                queue.last_release = now
        elif write.must_finish:
            write.failures += 1
            self._retries.set(write.pod.key, now + backoff(write.failures, longest=5.0))
        elif outcome is Outcome.UNKNOWN and self.ledger.claims.get(write.pod.key) is write:
            # It stays counted until facts from after the server's own timeout show what became of it.
            write.in_doubt = True
            self._doubts.set(write.pod.key, now + WRITE_TIMEOUT + CLOCK_SKEW)
        else:
            if queue and outcome is not Outcome.UNKNOWN:
                # Less what has come in since: a full bucket would have had no room for it.
                refilled = (now - write.taken_at) * queue.tenancy.limits.releases_per_second
                queue.bucket.tokens += max(1 + len(write.followers) - refilled, 0.0)
            self._give_back(write, now, first_wait=0.1 if outcome is Outcome.SUPERSEDED else 1.0)

    def _give_back(self, release: Release, now: float, first_wait: float) -> None:
        if self.ledger.claims.get(release.pod.key) is release:
            failures = self.ledger.failed.get(release.unit, (0, 0.0))[0] + 1
            self.ledger.failed[release.unit] = failures, now + backoff(failures, first_wait, LONGEST_BACKOFF)
        for each in (release, *release.followers):
            self.ledger.unclaim(each)

    def _note_health(self, queue: TenantQueue, outcome: Outcome, now: float, error: str, retry_after: float) -> None:
        if outcome is Outcome.WRITTEN:
            queue.failures_in_a_row = 0
        elif outcome is not Outcome.SUPERSEDED:
            queue.failures_in_a_row += 1
            queue.last_error, queue.last_error_at = error, now
            queue.not_before = max(queue.not_before, now + retry_after)

    def _take(self, queue: TenantQueue, now: float) -> Release | None:
        name = queue.tenancy.name
        since = self._serving_since(name)
        if since is None or not queue.has_work or self.ledger.queues.get(name) is not queue:
            return None
        if queue.served_since != since:  # whoever served it before may have just spent a full bucket
            queue.served_since, queue.bucket = since, TokenBucket(since)
        if now < queue.not_before:
            self._queue_timers.set(name, queue.not_before)
            return None
        if queue.failures_in_a_row >= FAILURES_BEFORE_SLOWING:
            queue.not_before = now + PAUSE_WHILE_FAILING
        if queue.finishing:
            follower = queue.finishing.pop(next(iter(queue.finishing)))
            follower.is_due = False
            return follower
        if self.ledger.backlog.is_sorting(queue):
            return None
        unit = queue.take(now, lambda inputs: self._proof.covers(inputs, now))
        if unit is None:
            self._queue_timers.set(name, queue.ready_at)
            return None
        # The first goes alone: if it is refused, nothing has begun.
        first = unit.releases[0]
        first.taken_at = now
        first.unit, first.followers, first.inputs = unit.key, unit.releases[1:], unit.inputs
        for release in unit.releases:
            self.ledger.claim(release)
        return first

    def _is_steady(self, now: float) -> bool:
        return self._steady_since is not None and is_fresh(complete_at(self._proof.verdicts, [PODS.name]), now)

    def _next_expiry(self, now: float) -> Expiry | None:
        if self._steady_since is None or not self._is_steady(now):
            return None
        self._due_deadlines |= dict.fromkeys(self.ledger.deadlines.pop_due(now))
        while self._due_deadlines:
            key = self._due_deadlines.popitem()[0]
            if (entry := self.ledger.gated.get(key)) is None or entry.standing is None:
                continue
            if self.ledger.backlog.has(entry.queue, key):
                continue  # its standing is out of date, and its timer is set again with the new one
            tenant = entry.queue.tenancy.name
            since = self._serving_since(tenant)
            if since is None or now < entry.queue.not_before:
                self.ledger.deadlines.set(key, now + EXPIRY_RETRY)
                continue
            due = judge_expiry(
                entry.pod, tenant, entry.standing, self._proof.verdicts, max(since, self._steady_since), now
            )
            self.ledger.deadlines.set(key, now + EXPIRY_RETRY if isinstance(due, Expiry) else due)
            if isinstance(due, Expiry):
                if entry.queue.failures_in_a_row >= FAILURES_BEFORE_SLOWING:
                    entry.queue.not_before = now + PAUSE_WHILE_FAILING
                return due
        return None
