"""What the page shows besides the map: `overview`, with what only the page adds, and every list cut short."""

import heapq
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from readygate.api.group import GroupStatus
from readygate.events.audit import AuditRecord
from readygate.events.facts import PodFact
from readygate.events.watermark import is_fresh
from readygate.explain import World, overview
from readygate.explain.inquiry import Inquiry
from readygate.explain.summary import GroupRow, TenantRow
from readygate.scheduling.quantity import parse_millis

R = TypeVar("R")
Json = dict[str, Any]

MOST_ROWS = 100
OLDEST_PODS = 5
RATE_WINDOW = 30  # seconds
AGE_BANDS = {"<10s": 10, "<1m": 60, "<5m": 300, "<15m": 900, "<1h": 3600, "<6h": 21600, "6h+": float("inf")}


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """All that one answer is made from. Nothing changes it, so it can be read on another thread."""

    now: float
    world: World
    complete_at: Mapping[str, float]  # by topic: its last watermark, or 0 if it has had none
    releases: Mapping[str, int] = field(default_factory=dict)  # by namespace, within the RATE_WINDOW
    audit: Sequence[AuditRecord] = ()
    audit_problem: str = ""


def freshness_of(snapshot: Snapshot) -> Json:
    behind = sorted(name for name, time in snapshot.complete_at.items() if not is_fresh(time, snapshot.now))
    oldest = min(snapshot.complete_at.values())
    return {"behind": behind, "age": snapshot.now - oldest if oldest else None}


def view_of(snapshot: Snapshot) -> Json:
    world, now = snapshot.world, snapshot.now
    held, inquiry = overview(world, now), Inquiry(world, now)
    gated = _gated_pods(inquiry)
    releases: Counter[str] = Counter()
    for namespace, count in snapshot.releases.items():
        if tenancy := inquiry.tenancy(namespace):
            releases[tenancy.name] += count
    oldest = heapq.nsmallest(OLDEST_PODS, gated, key=lambda pod: pod.created)
    return {
        "now": now,
        "freshness": freshness_of(snapshot),
        "pods": held.pods,
        "oldest_pods": [{"key": pod.key, "since": pod.created} for pod in oldest],
        "ages": _ages(gated, now),
        "rules": _cut(held.rules, lambda row: -row.held.count),
        "policies": _cut(held.policies, lambda row: -row.held.count),
        "tenants": _cut(held.tenants, lambda row: -row.held.count, lambda row: _tenant(row, releases[row.name])),
        "groups": _cut(held.groups, lambda row: (not _waits(row), row.since), lambda row: _group(row, world)),
        "waiting_groups": sum(map(_waits, held.groups)),
        "audit": [_audit_entry(record) for record in reversed(snapshot.audit[-MOST_ROWS:])],
        "audit_problem": snapshot.audit_problem,
        "health": held.health,
        "health_problem": world.unseen.get("health", ""),
    }


def _cut(rows: Sequence[R], order: Callable[[R], Any], shown: Callable[[R], object] = lambda row: row) -> Json:
    return {"rows": [shown(row) for row in heapq.nsmallest(MOST_ROWS, rows, key=order)], "total": len(rows)}


def _gated_pods(inquiry: Inquiry) -> list[PodFact]:
    pods = [pod for pod in inquiry.world.pods.values() if pod.gates and pod.deleted_at is None and not pod.finished]
    ours = {gates for gates, pod in {pod.gates: pod for pod in pods}.items() if inquiry.policies.our_gates(pod)}
    return [pod for pod in pods if pod.gates in ours]


def _ages(pods: Sequence[PodFact], now: float) -> dict[str, int]:
    bounds = list(AGE_BANDS.values())
    counts = Counter(bisect_right(bounds, now - pod.created) for pod in pods)
    return {band: counts[index] for index, band in enumerate(AGE_BANDS)}


def _tenant(row: TenantRow, releases: int) -> Json:
    limits = [
        {"name": name, "used": used, "allowed": allowed, "share": _share(used, allowed)}
        for name, (used, allowed) in row.limits.items()
    ]
    return asdict(row) | {"limits": limits, "rate": releases / RATE_WINDOW}


def _share(used: str, allowed: str) -> float:
    return parse_millis(used) / whole if (whole := parse_millis(allowed)) else 1.0


def _waits(row: GroupRow) -> bool:
    return row.phase in ("Waiting", "Expired")


def _group(row: GroupRow, world: World) -> Json:
    candidates = (world.groups[row.key].status or GroupStatus()).candidates or ()
    return asdict(row) | {"candidates": [candidate.model_dump() for candidate in candidates]}


def _audit_entry(record: AuditRecord) -> Json:
    key = f"{record.namespace}/{record.name}" if record.namespace else record.name
    change = record.change
    return {
        "subject": f"{record.kind.lower()}/{key}",
        "rule": record.rule,
        "time": change.time,
        "action": change.action,
        "actor": change.actor,
        "reason": change.reason or ", ".join(f"{each.kind} {each.name}" for each in change.evidence[:3]),
    }
