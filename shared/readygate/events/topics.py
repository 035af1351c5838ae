"""The topics of the bus: what each carries, who alone publishes it, and who may read it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from readygate.api.tenant import TenantStatus
from readygate.events import facts, stops, verdicts
from readygate.events.audit import AuditRecord
from readygate.owners import OwnerFact
from readygate.services import (
    CONDITION_WATCHER,
    DASHBOARD,
    EVICTOR,
    GATE_RELEASER,
    GROUP_PLANNER,
    RULE_EVALUATOR,
    TAINT_WRITER,
)

E = TypeVar("E")
VERSION = "v1"
AUDITOR = "auditor"  # the bus user of `readygate audit`


@dataclass(frozen=True)
class Topic(Generic[E]):
    name: str  # for a fact, also its input's name in watermarks
    event: type[E]
    readers: tuple[str, ...]
    publisher: str = CONDITION_WATCHER

    @cached_property
    def subject(self) -> str:
        return f"readygate.{VERSION}.{self.name}"

    @cached_property
    def stream(self) -> str:
        return self.subject.replace(".", "_").replace("-", "_").upper()

    @cached_property
    def form(self) -> TypeAdapter[E]:
        return TypeAdapter(self.event)

    def encode(self, event: E) -> bytes:
        return self.form.dump_json(event, exclude_defaults=True)

    def decode(self, payload: bytes) -> E:
        return self.form.validate_json(payload)


NODES = Topic("nodes", facts.NodeFact, (RULE_EVALUATOR, GROUP_PLANNER, DASHBOARD))
IMAGES = Topic("images", facts.ImagesFact, (RULE_EVALUATOR, DASHBOARD))
PODS = Topic("pods", facts.PodFact, (RULE_EVALUATOR, GROUP_PLANNER, GATE_RELEASER, DASHBOARD))
NAMESPACES = Topic("namespaces", facts.NamespaceFact, (GROUP_PLANNER, GATE_RELEASER, DASHBOARD))
RULES = Topic("rules", facts.RuleFact, (RULE_EVALUATOR, TAINT_WRITER, GROUP_PLANNER, DASHBOARD))
POLICIES = Topic("policies", facts.PolicyFact, (RULE_EVALUATOR, GROUP_PLANNER, GATE_RELEASER, DASHBOARD))
SIGNALS = Topic("signals", facts.SignalFact, (RULE_EVALUATOR, DASHBOARD))
TENANTS = Topic("tenants", facts.TenantFact, (GROUP_PLANNER, GATE_RELEASER, DASHBOARD))
# Apart from the Tenants, since no decision rests on it and it changes all the time.
TENANT_STATUSES = Topic("tenant-statuses", TenantStatus, (DASHBOARD,))
POOLS = Topic("pools", facts.PoolFact, (GROUP_PLANNER, GATE_RELEASER, DASHBOARD))
GROUPS = Topic("groups", facts.GroupFact, (GROUP_PLANNER, DASHBOARD))
CLAIMS = Topic("claims", facts.ClaimFact, (GROUP_PLANNER, DASHBOARD))
VOLUMES = Topic("volumes", facts.VolumeFact, (GROUP_PLANNER, DASHBOARD))
OWNERS = Topic("owners", OwnerFact, (GROUP_PLANNER, DASHBOARD))
STORAGE = Topic("storage", facts.StorageFact, (GROUP_PLANNER, DASHBOARD))
DAEMON_SETS = Topic("daemon-sets", facts.DaemonSetFact, (GROUP_PLANNER, DASHBOARD))
DEVICE_CLAIMS = Topic("device-claims", facts.DeviceClaimFact, (GROUP_PLANNER, DASHBOARD))
DEVICE_SLICES = Topic("device-slices", facts.DeviceSliceFact, (GROUP_PLANNER, DASHBOARD))
OBJECTS = Topic("objects", facts.ObjectFact, (RULE_EVALUATOR, DASHBOARD))
KINDS = Topic("kinds", facts.KindFact, (RULE_EVALUATOR, DASHBOARD))
NODE_VERDICTS = Topic("node-verdicts", verdicts.NodeVerdict, (TAINT_WRITER,), RULE_EVALUATOR)
POD_VERDICTS = Topic("pod-verdicts", verdicts.PodVerdict, (GROUP_PLANNER, GATE_RELEASER, DASHBOARD), RULE_EVALUATOR)
PLACEMENTS = Topic("placements", verdicts.Placement, (GATE_RELEASER,), GROUP_PLANNER)
QUEUES = Topic("queues", verdicts.QueueState, (GATE_RELEASER,), GROUP_PLANNER)
# A topic has one publisher, so each of the releaser's shards has its own.
SETBACKS = tuple(
    Topic(f"setbacks-{shard}", verdicts.Setback, (GROUP_PLANNER, DASHBOARD), GATE_RELEASER) for shard in range(6)
)
STOP_ORDERS = Topic("stop-orders", stops.StopOrder, (EVICTOR,), GROUP_PLANNER)
STOP_REPORTS = Topic("stop-reports", stops.StopReport, (GROUP_PLANNER,), EVICTOR)
AUDIT = Topic("audit", AuditRecord, (AUDITOR, DASHBOARD))  # a log; all the others hold state

TOPICS: tuple[Topic[Any], ...] = (*(value for value in list(globals().values()) if isinstance(value, Topic)), *SETBACKS)
# Their readers start, and are healthy, without them.
ANSWERS: tuple[Topic[Any], ...] = (*SETBACKS, STOP_REPORTS, QUEUES)
# All that a lone pod's grant rests on, apart from the verdicts of its policies.
GRANT_INPUTS: tuple[Topic[Any], ...] = (PODS, NAMESPACES, TENANTS, POOLS, POLICIES)
