"""What is held, by rule, policy, tenant and group. Pods that are alike are judged once."""

from collections import Counter
from dataclasses import dataclass, field

from readygate.api.group import GroupStatus
from readygate.api.reasons import Reason
from readygate.decisions.conditions import Clock
from readygate.decisions.holds import judge, record_of, selects
from readygate.events.facts import GroupFact, PodFact, RuleFact
from readygate.explain.inquiry import Inquiry
from readygate.explain.nodes import is_held_by
from readygate.explain.pool_rows import PoolRow, pool_limits, pool_row
from readygate.explain.reports import listed_since, spelt
from readygate.explain.waits import Source, Wait, Waits, write_error
from readygate.explain.world import ServiceHealth, World
from readygate.quota import (
    ACTIVE,
    IN_FLIGHT,
    QUOTA,
    Account,
    Tenancy,
    ceiling_of,
    demand_of,
    describe_amount,
    never_fits,
)


@dataclass(slots=True, kw_only=True)
class Held:
    """Some held nodes or pods."""

    count: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    oldest: str = ""  # its key, for `why`
    since: float | None = None

    def add(self, count: int, reason: str, key: str, since: float) -> None:
        self.count += count
        self.reasons[reason] = self.reasons.get(reason, 0) + count
        if self.since is None or since < self.since:
            self.oldest, self.since = key, since


@dataclass(slots=True, kw_only=True)
class RuleRow:
    name: str
    mode: str  # continuous or bootstrap-only; or else dry-run, paused or invalid
    matched: int = 0
    overdue: int = 0
    held: Held = field(default_factory=Held)


@dataclass(slots=True, kw_only=True)
class PolicyRow:
    name: str
    owner: str
    gated: int = 0  # pods with its gate
    held: Held = field(default_factory=Held)  # those of them that it stops


@dataclass(slots=True, kw_only=True)
class TenantRow:
    name: str
    active: int
    in_flight: int
    queued: int = 0  # gated pods that wait for the tenant alone
    releases_per_second: float
    limited_by: str = ""
    limits: dict[str, tuple[str, str]]  # used and allowed: of maxActive, maxInFlight and each resource in the quota
    write_error: str = ""
    held: Held = field(default_factory=Held)


@dataclass(slots=True, kw_only=True)
class GroupRow:
    key: str
    phase: str
    reason: str
    message: str
    min_count: int | None
    gated: int
    bound: int
    domain: dict[str, str]
    since: float


@dataclass(slots=True, kw_only=True)
class Overview:
    nodes: int
    held_nodes: int
    pods: Held  # all that have one of our gates
    rules: list[RuleRow]
    policies: list[PolicyRow]
    tenants: list[TenantRow]  # every Tenant that has a namespace, and the other namespaces that have gated pods
    groups: list[GroupRow]
    health: dict[str, ServiceHealth]
    unseen: dict[str, str]
    pools: list[PoolRow] = field(default_factory=list)


def overview(world: World, now: float, namespace: str = "") -> Overview:
    """With a namespace, only its gated pods and groups are counted."""
    inquiry, scope = Inquiry(world, now), f"/{namespace}" * bool(namespace)
    inquiry.sees("nodes", "rules", "tenants", "pools", "namespaces", "health", f"pods{scope}", f"groups{scope}")
    spaces = inquiry.namespaces_with(namespace) if namespace else None  # a tenant's usage is that of all of them
    inquiry.sees(*(f"pods/{name}" for name in spaces or ()))
    inquiry.may_see(f"refusals{scope}")
    return overview_of(Waits(inquiry, spaces), namespace)


def overview_of(waits: Waits, namespace: str = "") -> Overview:
    inquiry, world, held_nodes = waits.inquiry, waits.inquiry.world, set[str]()
    rules = [_rule_row(inquiry, rule, held_nodes) for _, rule in sorted(world.rules.items())]
    alike = [pods for pods in waits.alike if namespace in ("", pods[0].namespace)]
    policies = {name: PolicyRow(name=name, owner=p.spec.owner if p.spec else "") for name, p in world.policies.items()}
    tenant_rows = {name: tenant_row(world, account) for name, account in waits.ledger.accounts.items()}
    total, members = Held(), Counter[str]()
    for wait, pods in (each for some in alike for each in waits.of_pods(some)):
        pod, count, reason = min(pods, key=lambda pod: pod.created), len(pods), wait.cause.reason
        tenancy = inquiry.tenancy(pod.namespace)
        total.add(count, reason, pod.key, pod.created)
        members[f"{pod.namespace}/{pod.group}"] += count
        _count_for_policies(inquiry, pod, count, policies)
        if tenancy:
            row = tenant_rows[tenancy.name]
            row.held.add(count, reason, pod.key, pod.created)
            row.queued += count * _is_queued(waits, wait, pod, tenancy)
    if not namespace or inquiry.namespaces_with(namespace) == {namespace}:
        for name in tenant_rows.keys() & world.tenant_statuses.keys():
            tenant_rows[name].queued = world.tenant_statuses[name].queued
    groups = (group for _, group in sorted(world.groups.items()) if namespace in ("", group.namespace))
    return Overview(
        nodes=len(world.nodes),
        held_nodes=len(held_nodes),
        pods=total,
        rules=rules,
        policies=[row for _, row in sorted(policies.items())],
        tenants=[row for name, row in sorted(tenant_rows.items()) if row.held.count or name in world.tenants],
        groups=[_group_row(group, members[group.key]) for group in groups],
        health=dict(world.health),
        unseen=inquiry.unseen,
        pools=[pool_row(pool) for _, pool in sorted(world.pools.items())],
    )


def _is_queued(waits: Waits, wait: Wait, pod: PodFact, tenancy: Tenancy) -> bool:
    """As gate-releaser counts it. No status covers a namespace without a Tenant, or one of a Tenant's several."""
    if wait.cause.reason == Reason.GANG:
        group = waits.group_of(pod)
        return bool(group and group.status and group.status.placement)
    is_held = wait.source is Source.GATES or wait.cause.reason == spelt(Reason.WRITE_FAILED)
    return not (is_held or never_fits(demand_of([pod], tenancy.limits), tenancy.limits))


def _rule_row(inquiry: Inquiry, rule: RuleFact, held_nodes: set[str]) -> RuleRow:
    spec, now = rule.spec, inquiry.now
    if spec is None:
        return RuleRow(name=rule.name, mode="invalid")
    mode = "dry-run" if spec.dry_run else "paused" if spec.safeguards.paused else spec.enforcement_mode
    row, deadline = RuleRow(name=rule.name, mode=mode), spec.safeguards.deadline
    for node in inquiry.world.nodes.values():
        row.matched += selects(rule, node)
        if is_held_by(rule, spec, node):
            judgement, since = judge(rule, spec, node, Clock(now, now)), record_of(rule, node).since or node.created
            failing = next((each.state for each in judgement.assessment.findings if not each.passes), "")
            reason = f"Condition{failing.title()}" if judgement.reason == "Unready" else judgement.reason
            row.held.add(1, reason if judgement.hold else "ReleaseDue", node.name, since)
            row.overdue += deadline is not None and now > since + deadline
            held_nodes.add(node.name)
    return row


def _count_for_policies(inquiry: Inquiry, pod: PodFact, count: int, rows: dict[str, PolicyRow]) -> None:
    inquiry.sees("policies")
    for policy in inquiry.policies.of(pod):
        spec, row = policy.spec, rows[policy.name]
        row.gated += count
        if spec is None or spec.paused:
            reason = "Paused" if spec else "PolicyInvalid"
        elif (verdict := inquiry.verdict(policy, spec, pod)) is None:
            reason = "NotVisible"
        else:
            reason = "Expired" if pod.expired else verdict.unmet[0].reason if verdict.unmet else ""
        if reason:
            row.held.add(count, reason, pod.key, pod.created)


def tenant_row(world: World, account: Account) -> TenantRow:
    name, limits, used = account.tenancy.name, account.tenancy.limits, account.used.amounts
    against = {
        ceiling.removeprefix(QUOTA): (describe_amount(ceiling, used.get(ceiling, 0)), describe_amount(ceiling, allowed))
        for ceiling in (ACTIVE, *(QUOTA + resource for resource in limits.quota_amounts))
        if (allowed := ceiling_of(ceiling, limits)) is not None
    }
    against.update(pool_limits(world, account.tenancy))
    if limits.max_in_flight is not None:
        against[IN_FLIGHT] = str(len(account.in_flight)), str(limits.max_in_flight)
    status = world.tenant_statuses.get(name)
    return TenantRow(
        name=name,
        active=used.get(ACTIVE, 0),
        in_flight=len(account.in_flight),
        releases_per_second=limits.releases_per_second,
        limited_by=(status and status.limited_by) or "",
        limits=against,
        write_error=write_error(status) if status else "",
    )


def _group_row(group: GroupFact, gated: int) -> GroupRow:
    status = group.status or GroupStatus()
    return GroupRow(
        key=group.key,
        phase=status.phase or "Waiting",
        reason=status.reason or "",
        message=status.message or group.error,
        min_count=group.spec.min_count if group.spec else None,
        gated=gated,
        bound=status.members.bound if status.members else 0,
        domain=status.domain or {},
        since=listed_since(group),
    )
