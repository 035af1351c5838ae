"""The first page: `overview`, with what only the page adds, and every list cut short."""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from readygate.explain.queues import WaitingWorkload
from readygate_dashboard import rows
from readygate_dashboard.fleet import map_of
from readygate_dashboard.pool_rows import pool_rows
from readygate_dashboard.question import Question
from readygate_dashboard.snapshot import Json, Snapshot, freshness_of
from readygate_dashboard.survey import Survey
from readygate_dashboard.tenant_rows import tenant_rows

R = TypeVar("R")

MOST_ROWS = 100
OLDEST = 5
AGE_BANDS = {"<10s": 10, "<1m": 60, "<5m": 300, "<15m": 900, "<1h": 3600, "<6h": 21600, "6h+": float("inf")}


def overview_page(survey: Survey, question: Question) -> Json:
    nodes = survey.world.nodes
    fleet = map_of(survey.cells(nodes), nodes, question["rack"] or survey.rack_label, survey.labels)
    return {"view": _view(survey), "fleet": fleet}


def view_of(snapshot: Snapshot) -> Json:
    return _view(Survey(snapshot))


def _view(survey: Survey) -> Json:
    held, trail, waiting = survey.overview, survey.snapshot.trail, survey.waiting
    gated = [pod for alike in survey.waits.alike for pod in alike]
    oldest = heapq.nsmallest(OLDEST, gated, key=lambda pod: pod.created)
    return {
        "now": survey.now,
        "freshness": freshness_of(survey.snapshot),
        "pods": held.pods,
        "oldest_pods": [{"key": pod.key, "since": pod.created} for pod in oldest],
        "ages": _ages([survey.now - pod.created for pod in gated]),
        "queue": {
            "total": len(waiting),
            "reasons": rows.reasons_in(waiting),
            "rows": [_without_its_place(rows.queue_row(survey, each)) for each in _longest(waiting)],
        },
        "rules": _cut(held.rules, lambda row: -row.held.count),
        "policies": _cut(held.policies, lambda row: -row.held.count),
        "tenants": _cut(tenant_rows(survey), lambda row: -row["gated"]),
        "pools": pool_rows(survey),
        "groups": _cut(held.groups, lambda row: rows.group_order(survey, row), lambda row: rows.group_row(survey, row)),
        "waiting_groups": sum(map(rows.group_waits, held.groups)),
        "troubled_groups": sum(bool(rows.trouble_of(group)) for group in survey.world.groups.values()),
        "audit": [rows.decision_row(each) for each in trail.decisions[:MOST_ROWS]],
        "audit_problem": trail.problem and f"The audit stream cannot be read: {trail.problem}",
        "health": held.health,
        "health_problem": survey.world.unseen.get("health", ""),
    }


def _longest(waiting: Sequence[WaitingWorkload]) -> list[WaitingWorkload]:
    """One of each owner, so that a sweep does not fill the list."""
    of_owners: dict[object, WaitingWorkload] = {}
    for each in sorted(waiting, key=attrgetter("since")):
        of_owners.setdefault((each.pods and each.pods[0].owner) or each.name, each)
        if len(of_owners) == OLDEST:
            break
    return list(of_owners.values())


def _without_its_place(row: Json) -> Json:
    return {name: value for name, value in row.items() if name not in ("position", "holders")}


def _cut(rows: Sequence[R], order: Callable[[R], Any], shown: Callable[[R], object] = lambda row: row) -> Json:
    return {"rows": [shown(row) for row in heapq.nsmallest(MOST_ROWS, rows, key=order)], "total": len(rows)}


def _ages(ages: Sequence[float]) -> dict[str, int]:
    bounds, counts = list(AGE_BANDS.values()), [0] * len(AGE_BANDS)
    for age in ages:
        counts[bisect_right(bounds, age)] += 1
    return dict(zip(AGE_BANDS, counts, strict=True))
