"""The kinds whose fact depends on nothing but the object."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from readygate.api.tenant import TenantStatus
from readygate.bus import Publisher
from readygate.events import project, topics
from readygate.events.facts import PodFact, TenantFact
from readygate.events.topics import Topic
from readygate.kube import Resource, resources
from readygate.kube.client import Json
from readygate.kube.listwatch import report_malformed
from readygate_condition_watcher.audit import AuditLog

E = TypeVar("E")


@dataclass(frozen=True, slots=True)
class Kind(Generic[E]):
    resource: Resource
    topic: Topic[E]
    project: Callable[[Json], E | None]  # None: no decision needs this object


def pod_that_matters(raw: Json) -> PodFact | None:
    pod = project.project_pod(raw)
    return None if pod.finished and not pod.group else pod


TENANTS = Kind(resources.TENANTS, topics.TENANTS, project.project_tenant)
TENANT_STATUSES = Kind(resources.TENANTS, topics.TENANT_STATUSES, project.project_tenant_status)
KINDS: tuple[Kind[Any], ...] = (
    Kind(resources.PODS, topics.PODS, pod_that_matters),
    Kind(resources.NAMESPACES, topics.NAMESPACES, project.project_namespace),
    Kind(resources.RULES, topics.RULES, project.project_rule),
    Kind(resources.POLICIES, topics.POLICIES, project.project_policy),
    Kind(resources.SIGNALS, topics.SIGNALS, project.project_signal),
    TENANTS,
    Kind(resources.POOLS, topics.POOLS, project.project_pool),
    Kind(resources.GROUPS, topics.GROUPS, project.project_group),
    Kind(resources.CLAIMS, topics.CLAIMS, project.project_claim),
    Kind(resources.VOLUMES, topics.VOLUMES, project.project_volume),
)


class Projector(Generic[E]):
    """Turns one watch into one topic."""

    def __init__(self, kind: Kind[E], facts: Publisher[E], audit: AuditLog | None = None) -> None:
        self._kind = kind
        self._facts = facts
        self._trail = audit and audit.trail(kind.resource)

    def seen(self, key: str, raw: Json, listed: bool) -> None:
        if (fact := self._kind.project(raw)) is None:
            self._facts.drop(key)
        else:
            self._facts.put(key, fact)
        if self._trail:
            self._trail.seen(key, raw, listed)

    def gone(self, key: str) -> None:
        self._facts.drop(key)
        if self._trail:
            self._trail.gone(key)

    def proven(self, complete_at: float, unbroken_since: float) -> None:
        self._facts.advance({self._kind.topic.name: complete_at})


class TenantProjector(Projector[TenantFact]):
    """Turns one watch into two topics."""

    def __init__(self, facts: Publisher[TenantFact], statuses: Publisher[TenantStatus]) -> None:
        super().__init__(TENANTS, facts)
        self._statuses = Projector(TENANT_STATUSES, statuses)

    def seen(self, key: str, raw: Json, listed: bool) -> None:
        super().seen(key, raw, listed)
        try:
            self._statuses.seen(key, raw, listed)
        except ValidationError as error:  # the Tenant's limits hold whatever its status says
            report_malformed(resources.TENANTS, key, error)
            self._statuses.gone(key)

    def gone(self, key: str) -> None:
        super().gone(key)
        self._statuses.gone(key)

    def proven(self, complete_at: float, unbroken_since: float) -> None:
        super().proven(complete_at, unbroken_since)
        self._statuses.proven(complete_at, unbroken_since)
