"""The rows of the tables that several pages have. A cause in them is the queue's, and none is worked out here."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from readygate.api.group import GroupStatus
from readygate.api.reasons import Reason
from readygate.events.facts import GroupFact, PodFact
from readygate.explain.pods import state_of
from readygate.explain.queues import WaitingWorkload, requests_of
from readygate.explain.reports import name_of, ref_to
from readygate.explain.summary import GroupRow
from readygate_dashboard.fleet import gpus_in
from readygate_dashboard.owners import owners_of
from readygate_dashboard.question import Question
from readygate_dashboard.snapshot import Json
from readygate_dashboard.survey import Survey, node_of, subject_of
from readygate_dashboard.trail import Decision

SHORT_PAGE = 10  # rows of a table that is one among several
_TROUBLES = (Reason.PARTIALLY_BOUND, Reason.MEMBER_ON_BAD_NODE)  # a group's conditions


def pod_row(survey: Survey, pod: PodFact) -> Json:
    return {
        "subject": f"pod/{pod.key}",
        "state": pod.finished or ("Terminating" if pod.deleted_at is not None else state_of(pod, survey.world)),
        "reason": survey.reason_of(pod),
        "part_of": whole_of(survey, pod),
        "node": pod.node_name,
        "planned_node": "" if pod.node_name else node_of(pod),
        "requests": requests_of([pod]),
        "created": pod.created,
    }


def pods_table(survey: Survey, question: Question, pods: Sequence[PodFact]) -> Json:
    """Those that are not bound come first, and DaemonSets' pods last."""
    unbound, bound, finished = list[PodFact](), list[PodFact](), list[PodFact]()
    for pod in pods:
        (finished if pod.finished else bound if pod.node_name else unbound).append(pod)
    parts = {"waiting": unbound, "bound": bound, "finished": finished}
    chosen = parts.get(question["pods"], pods)
    ordered = sorted(chosen, key=lambda pod: (pod.finished, bool(pod.node_name), pod.daemon, pod.created, pod.name))
    table = question.page_of(ordered, lambda pod: pod_row(survey, pod), size=2 * SHORT_PAGE)
    return table | {"counts": {name: len(part) for name, part in parts.items()}}


def whole_of(survey: Survey, pod: PodFact) -> str:
    """What people know it by: its top owner, or else its group."""
    if owners := owners_of(pod, survey.world):
        return owners[-1]
    return group_of(pod)


def group_of(pod: PodFact) -> str:
    """The subject of its PodGroup, which may be one of Kubernetes' own."""
    if pod.native_group:
        return subject_of(ref_to(name_of(pod)))
    return f"podgroup/{pod.namespace}/{pod.group}" if pod.group else ""


def occupants_table(survey: Survey, question: Question, pods: Iterable[PodFact], parameter: str = "running") -> Json:
    """The work that has nodes, by owner, with the largest first."""
    by_whole: dict[object, list[PodFact]] = defaultdict(list)
    for pod in pods:
        if node_of(pod) and not (pod.finished or pod.daemon):
            whole = pod.group or pod.native_group or (pod.owner.uid if pod.owner else pod.uid)
            by_whole[pod.namespace, whole].append(pod)

    def size(own: list[PodFact]) -> tuple[int, int, str]:
        return -sum(gpus_in(pod.shape.requests) for pod in own), -len(own), own[0].name

    def row(own: list[PodFact]) -> Json:
        limits = [pod.started_at + pod.time_limit for pod in own if pod.started_at and pod.time_limit]
        return {
            "subject": whole_of(survey, own[0]) or f"pod/{own[0].key}",
            "tenant": survey.tenant_of(own[0].namespace),
            "pods": len(own),
            "nodes": sorted(set(map(node_of, own))),
            "requests": requests_of(own),
            "since": min((pod.started_at or pod.created for pod in own if pod.node_name), default=None),
            "ends_by": max(limits) if len(limits) == len(own) else None,
        }

    return question.page_of(sorted(by_whole.values(), key=size), row, parameter, SHORT_PAGE)


def queue_row(survey: Survey, waiting: WaitingWorkload) -> Json:
    """As `readygate queue -o json` has it, with what the page adds."""
    subject = subject_of(waiting.about)
    whole = whole_of(survey, waiting.pods[0]) if waiting.pods else ""
    return waiting.to_json() | {
        "subject": subject,
        "part_of": "" if whole == subject else whole,
        "never": waiting.can_never_start,
    }


def queue_table(survey: Survey, question: Question, waiting: Sequence[WaitingWorkload]) -> Json:
    return question.page_of(waiting, lambda each: queue_row(survey, each), "queue", SHORT_PAGE)


def reasons_in(waiting: Iterable[WaitingWorkload]) -> dict[str, int]:
    return dict(Counter(str(each.wait.cause.reason) for each in waiting).most_common())


def trouble_of(group: GroupFact) -> str:
    """What is wrong with a group whose phase alone would look well."""
    conditions = group.status.conditions if group.status else ()
    return next((each.type for each in conditions if each.type in _TROUBLES and each.status == "True"), "")


def group_waits(row: GroupRow) -> bool:
    return row.phase in ("Waiting", "Expired")


def group_order(survey: Survey, row: GroupRow) -> tuple[bool, bool, bool, float]:
    return not trouble_of(survey.world.groups[row.key]), not group_waits(row), row.phase == "Finished", row.since


def group_row(survey: Survey, row: GroupRow) -> Json:
    """`reason` is the status's own word. `cause` is the queue's, which is also that of `why`."""
    group = survey.world.groups[row.key]
    status, waiting = group.status or GroupStatus(), survey.in_queue(("PodGroup", group.namespace, group.name))
    return asdict(row) | {
        "needs": status.size if status.size and group.spec and group.spec.is_auto else row.min_count,
        "state": trouble_of(group) or row.phase,
        "cause": waiting.wait.cause.reason if waiting else "",
        "tenant": survey.tenant_of(group.namespace),
        "candidates": [candidate.model_dump() for candidate in status.candidates or ()],
    }


def decision_row(decision: Decision) -> Json:
    fields = ("id", "subject", "rule", "time", "action", "actor", "reason", "tenant", "parts_of")
    return {name: getattr(decision, name) for name in fields} | {"by_hand": decision.is_by_hand}


def decisions_table(survey: Survey, question: Question, subjects: Iterable[str]) -> Json:
    """Of these objects, and of their pods."""
    wanted, trail = set(subjects), survey.snapshot.trail
    found = [each for each in trail.decisions if each.subject in wanted or not wanted.isdisjoint(each.parts_of)]
    return question.page_of(found, decision_row, "decisions", SHORT_PAGE) | coverage_of(survey)


def coverage_of(survey: Survey) -> Json:
    trail = survey.snapshot.trail
    return {"problem": trail.problem, "unread": trail.unread, "cut_at": trail.cut_at or None}
