"""A pod, a group or an owner: why it waits, where it is or would go, its pods, and what was decided about it."""

from readygate.events.facts import GroupFact, PodFact
from readygate.explain import Ref
from readygate.explain.queues import requests_of
from readygate.explain.reports import NATIVE_GROUP, name_of
from readygate.owners import kind_named
from readygate_dashboard import rows
from readygate_dashboard.answers import KINDS, answer_for
from readygate_dashboard.owners import owners_of
from readygate_dashboard.placement import places_of
from readygate_dashboard.question import BadQuestion, Question
from readygate_dashboard.snapshot import Json
from readygate_dashboard.survey import Survey, subject_of

MOST_RELATED = 6
_HOW_TO_ASK = "Ask about node/NAME, or KIND/NAMESPACE/NAME for a pod, a podgroup or an owner such as a job."


def why_page(survey: Survey, question: Question) -> Json:
    about = _asked_about(question)
    if about.kind not in (*KINDS, NATIVE_GROUP) and not kind_named(about.kind):
        raise BadQuestion(_HOW_TO_ASK)
    return {"answer": answer_for(survey, about)}


def workload_page(survey: Survey, question: Question) -> Json:
    """One that has finished or is gone still has its decisions."""
    about = _asked_about(question)
    pods, groups = _parts_of(survey, about)
    own_groups = [] if about.kind == "pod" else [f"podgroup/{group.key}" for group in groups]
    live = [pod for pod in pods if not pod.finished]
    names = {name_of(pod) for pod in live if pod.gates} | {("PodGroup", each.namespace, each.name) for each in groups}
    waiting = [each for each in survey.queue.workloads if each.name in names] if names else []
    pools = {each.pool for each in waiting} | {pool.name for pod in live if (pool := survey.pools.of_pod(pod))}
    group_rows = [survey.group_rows[group.key] for group in groups]
    return {
        "subject": subject_of(about),
        "answer": answer_for(survey, about),
        "tenant": survey.tenant_of(about.key.partition("/")[0]),
        "pools": sorted(filter(None, pools)),
        "related": _related(survey, about, pods, groups),
        "node": pods[0].node_name if pods and about.kind == "pod" else "",
        "gates": pods[0].gates if pods and about.kind == "pod" else (),
        "requests": requests_of(live),
        "priority": max((pod.priority for pod in live), default=0),
        "groups": question.page_of(group_rows, lambda row: rows.group_row(survey, row), "groups", rows.SHORT_PAGE),
        "queue": rows.queue_table(survey, question, waiting),
        "places": places_of(survey, question, groups, _with_their_groups(survey, about, pods, groups)),
        "pods": rows.pods_table(survey, question, pods),
        "decisions": rows.decisions_table(survey, question, [subject_of(about), *own_groups]),
    }


def _asked_about(question: Question) -> Ref:
    kind, _, key = question["subject"].partition("/")
    if not (kind and key):
        raise BadQuestion(_HOW_TO_ASK)
    known = kind_named(kind)
    return Ref((known.kind if known else kind).lower(), key)


def _parts_of(survey: Survey, about: Ref) -> tuple[list[PodFact], list[GroupFact]]:
    world = survey.world
    if about.kind == "pod":
        pods = [world.pods[about.key]] if about.key in world.pods else []
        return pods, [group for pod in pods if (group := world.groups.get(f"{pod.namespace}/{pod.group}"))]
    if about.kind == "podgroup":
        return survey.inquiry.members(about.key), [world.groups[about.key]] if about.key in world.groups else []
    if (subject := subject_of(about)) in survey.owners.pods:
        return survey.owners.pods[subject], survey.owners.groups_of(subject)
    return [], []


def _with_their_groups(survey: Survey, about: Ref, pods: list[PodFact], groups: list[GroupFact]) -> list[PodFact]:
    """A member's map is its group's."""
    return survey.inquiry.members(groups[0].key) if about.kind == "pod" and groups else pods


def _related(survey: Survey, about: Ref, pods: list[PodFact], groups: list[GroupFact]) -> list[str]:
    """Its owners and groups. Of a pod that is gone, the audit trail still tells them."""
    subject = subject_of(about)
    one_of_each_owner = list({pod.owner.uid: pod for pod in pods if pod.owner}.values())[:MOST_RELATED]
    found = [each for pod in one_of_each_owner for each in reversed(owners_of(pod, survey.world))]
    found[1:1] = [f"podgroup/{group.key}" for group in groups]
    found += {rows.group_of(pod): None for pod in pods if pod.native_group}
    if not pods:
        found += next((each.parts_of for each in survey.snapshot.trail.decisions if each.subject == subject), ())
    return [each for each in dict.fromkeys(found) if each != subject][:MOST_RELATED]
