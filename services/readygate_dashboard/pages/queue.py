"""The waiting workloads, in the order of `readygate queue`."""

from readygate.explain import QueueFilter
from readygate.explain.queues import WaitingWorkload
from readygate_dashboard.question import Question, matching
from readygate_dashboard.rows import queue_row, reasons_in
from readygate_dashboard.snapshot import Json
from readygate_dashboard.survey import Survey


def queue_page(survey: Survey, question: Question) -> Json:
    everything = survey.queue.workloads
    only = QueueFilter(namespace=question["namespace"], pool=question["pool"], tenant=question["tenant"])
    found = matching(question.words, filter(only.selects, everything), _text_of)
    if question["policy"]:
        policy = survey.world.policies.get(question["policy"])
        found = [each for each in found if policy and any(policy.gate in pod.gates for pod in each.pods)]
    if question["starts"]:
        dated = (each for each in found if each.wait.cause.estimated_start)
        found = sorted(dated, key=lambda each: each.wait.cause.estimated_start or 0.0)
    chosen = list(filter(QueueFilter(reason=question["reason"]).selects, found)) if question["reason"] else found
    return {
        "queue": question.page_of(chosen, lambda each: queue_row(survey, each)),
        "reasons": reasons_in(found),
        "pools": sorted(survey.world.pools),
        "tenants": sorted({each.tenant for each in everything}),
        "stale": survey.queue.stale,
    }


def _text_of(waiting: WaitingWorkload) -> str:
    owner = waiting.pods[0].owner if waiting.pods else None
    return " ".join((str(waiting.about), *((owner.kind, owner.name) if owner else ())))
