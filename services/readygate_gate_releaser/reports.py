"""What people see of the tenants and their gated pods: status, metrics and Events."""

import math
from collections import Counter
from collections.abc import Callable, Mapping

from readygate.api.base import Condition
from readygate.api.policy import RESERVED_GATES
from readygate.api.tenant import TenantStatus
from readygate.decisions.tenants import ACTIVE, QUOTA
from readygate.events.facts import TenantFact
from readygate.kube.resources import PODS
from readygate.runtime.metrics import Labels, StateGauge
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.status import StatusWriter
from readygate.scheduling.quantity import format_amount
from readygate_gate_releaser.dispatcher import LONGEST_BACKOFF
from readygate_gate_releaser.ledger import Entry, Ledger
from readygate_gate_releaser.sender import EXPIRIES, GATE_AGE, RELEASES
from readygate_gate_releaser.tenant_queue import TenantQueue

GATED = StateGauge(
    "readygate_gated_pods", "Gated pods. One with two gates counts under each.", ["gate", "tenant", "reason"]
)
OLDEST = StateGauge("readygate_oldest_gate_age_seconds", "The age of the oldest gated pod.", ["gate", "tenant"])
UNSCHEDULABLE = StateGauge("readygate_unschedulable_pods", "Released pods that found no node.", ["tenant"])
QUEUE_DEPTH = StateGauge("readygate_tenant_queue_depth", "Pods that wait for their tenant's limits alone.", ["tenant"])
USAGE = StateGauge("readygate_tenant_usage", "What counts toward a limit; CPU in millicores.", ["tenant", "limit"])
LIMIT = StateGauge("readygate_tenant_limit", "A limit that is set; CPU in millicores.", ["tenant", "limit"])

STUCK_FOR_GOOD = ("Orphaned", "PolicyInvalid", "NeverFits")  # nothing but a person's change will move these


def tenant_status(queue: TenantQueue, gated: int, now: float) -> TenantStatus:
    queued, never_fit = queue.queued_pods()
    is_failing = now < queue.last_error_at + 1.5 * LONGEST_BACKOFF and gated > 0
    return TenantStatus(
        conditions=(
            Condition.of("Ready", True, "Enforcing"),
            Condition.of(
                "Limited",
                bool(queue.limited_by),
                "LimitReached" if queue.limited_by else "AsExpected",
                queue.limited_by,
            ),
            Condition.of(
                "WritesFailing", is_failing, "Refused" if is_failing else "AsExpected", queue.last_error * is_failing
            ),
        ),
        active=queue.usage.amounts.get(ACTIVE, 0),
        in_flight=queue.in_flight,
        gated=gated,
        queued=queued,
        never_fit=never_fit,
        usage={
            resource: format_amount(resource, queue.usage.amounts.get(QUOTA + resource, 0))
            for resource in queue.tenancy.limits.quota_amounts
        },
        limited_by=queue.limited_by or None,
        last_release_time=queue.last_release,
    )


def _against_limits(queue: TenantQueue, gated: int) -> dict[str, tuple[int, int | None]]:
    limits, used = queue.tenancy.limits, queue.usage.amounts
    return {
        ACTIVE: (used.get(ACTIVE, 0), limits.max_active),
        "maxInFlight": (queue.in_flight, limits.max_in_flight),
        "maxGated": (gated, limits.max_gated),
        **{QUOTA + name: (used.get(QUOTA + name, 0), amount) for name, amount in limits.quota_amounts.items()},
    }


class Reports:
    def __init__(
        self,
        ledger: Ledger,
        tenants: Mapping[str, TenantFact],
        statuses: StatusWriter,
        events: EventRecorder,
        serves: Callable[[str], bool],
    ) -> None:
        self._ledger = ledger
        self._tenants = tenants
        self._statuses = statuses
        self._events = events
        self._serves = serves
        self._stuck: dict[tuple[str, str], bool] = {}  # by pod and reason: whether we have warned of it
        self._known_tenants: set[str] = set()

    def refresh(self, now: float) -> None:
        queues = {name: queue for name, queue in self._ledger.queues.items() if self._serves(name)}
        gated = [entry for entry in self._ledger.gated.values() if entry.queue.tenancy.name in queues]
        per_tenant = Counter(entry.queue.tenancy.name for entry in gated)
        self._measure_pods(gated, queues, now)
        self._measure_tenants(queues, per_tenant)
        self._forget_gates()
        self._warn_of_stuck(gated)
        served = [tenant for name, tenant in self._tenants.items() if self._serves(name)]
        for tenant in served:
            if queue := queues.get(tenant.name):
                self._statuses.submit(tenant, tenant_status(queue, per_tenant[tenant.name], now))
            else:
                message = tenant.error or "it selects no managed namespace that an older Tenant doesn't"
                idle = Condition.of("Ready", False, "Invalid" if tenant.error else "NoNamespaces", message)
                self._statuses.submit(tenant, TenantStatus(conditions=(idle,)))
        self._statuses.keep_only({tenant.uid for tenant in served})

    def _measure_pods(self, gated: list[Entry], queues: Mapping[str, TenantQueue], now: float) -> None:
        counts: Counter[Labels] = Counter()
        oldest: dict[Labels, float] = {}
        unserved = (
            (pod, f"namespace/{pod.namespace}", "NamespaceNotManaged") for pod in self._ledger.unserved.values()
        )
        waiting = [(entry.pod, entry.queue.tenancy.name, entry.reason) for entry in gated]
        for pod, tenant, reason in (*waiting, *(each for each in unserved if self._serves(each[1]))):
            for gate in self._ledger.policies.our_gates(pod):
                counts[gate, tenant, reason] += 1
                oldest[gate, tenant] = min(oldest.get((gate, tenant), math.inf), pod.created)
        GATED.replace(counts)
        OLDEST.replace({labels: now - created for labels, created in oldest.items()})
        UNSCHEDULABLE.replace({(name,): queue.unschedulable for name, queue in queues.items()})

    def _measure_tenants(self, queues: Mapping[str, TenantQueue], gated: Counter[str]) -> None:
        rows = {
            (name, limit): row
            for name, queue in queues.items()
            for limit, row in _against_limits(queue, gated[name]).items()
        }
        QUEUE_DEPTH.replace({(name,): queue.queued_pods()[0] for name, queue in queues.items()})
        USAGE.replace({labels: used for labels, (used, _) in rows.items()})
        LIMIT.replace({labels: limit for labels, (_, limit) in rows.items() if limit is not None})
        for name in self._known_tenants - self._ledger.queues.keys():
            RELEASES.remove_by_labels({"tenant": name})
        self._known_tenants = set(self._ledger.queues)

    def _forget_gates(self) -> None:
        """Or a series would stay for every policy that there has ever been."""
        for metric in (GATE_AGE, EXPIRIES):
            shown = {sample.labels["gate"] for family in metric.collect() for sample in family.samples}
            for gate in shown.difference(self._ledger.policies.by_gate, RESERVED_GATES):
                metric.remove_by_labels({"gate": gate})

    def _warn_of_stuck(self, gated: list[Entry]) -> None:
        """Only the second time we see it so: a pod can be ahead of its policy's fact for a moment."""
        before, self._stuck = self._stuck, {}
        for entry in gated:
            if entry.reason in STUCK_FOR_GOOD:
                key = entry.pod.uid, entry.reason
                self._stuck[key] = key in before
                if before.get(key) is False:
                    too_large = f"it asks for more than the limits of tenant {entry.queue.tenancy.name} will ever allow"
                    message = (entry.standing and entry.standing.message) or too_large
                    self._events.record(PODS, entry.pod, entry.reason, message, warning=True, once=entry.reason)
