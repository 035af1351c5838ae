"""Why an owner's pods are not running. Pods that are alike are explained once."""

from collections import defaultdict

from readygate.decisions.gates import wait_keys
from readygate.events.facts import PodFact
from readygate.explain import pipeline
from readygate.explain.answer import Cause, Explanation, Ref, advise
from readygate.explain.decided import being_preempted
from readygate.explain.inquiry import Inquiry
from readygate.explain.pods import explain_pod, state_of
from readygate.explain.stops import stop_causes
from readygate.explain.words import counted
from readygate.explain.world import Job
from readygate.owners import kind_named

MOST_KINDS_OF_POD = 3
_OUTCOMES = {"Complete": "it is complete", "Failed": "it has failed", "Ended": "it has ended, or is being deleted"}


def explain_job(inquiry: Inquiry, key: str, job: Job, kind: str = "job") -> Explanation:
    about = Ref(kind, key)
    if job.outcome:
        message = _OUTCOMES[job.outcome] + f": {job.message}" * bool(job.message)
        return Explanation(about, "Finished", (Cause(job.outcome, message),))
    if job.is_being_stopped:
        message, stall = (
            "Readygate has suspended it until its pods have stopped",
            pipeline.stall(inquiry, pipeline.FOR_STOPS),
        )
        left = (pod for name in job.pods if (pod := inquiry.world.pods.get(name)))
        grounds = next(filter(None, (being_preempted(inquiry, pod) for pod in left)), ())
        return Explanation(about, "Created", (Cause("BeingStopped", message, causes=grounds), *stall))
    if job.suspended:
        known, change = kind_named(kind), "false"
        for field in reversed(known.suspend_path if known else ()):
            change = f'{{"{field}":{change}}}'
        patch = ("kubectl", "patch", *about.arguments, "--type=merge", "-p", change)
        resume = advise("Unless a queue such as Kueue will resume it, do so", *patch)
        return Explanation(about, "Created", (Cause("Suspended", "it is suspended", advice=(resume,)),), job.created)
    live = [pod for name in job.pods if (pod := inquiry.world.pods.get(name)) and pod.is_live(inquiry.now)]
    state, causes = "Running" if live else "Created", list[Cause]()
    for pods in _waiting_alike(inquiry, live)[:MOST_KINDS_OF_POD]:
        first = explain_pod(inquiry, pods[0])
        state = state if causes else first.state
        message = f"{len(pods)} of its {counted(len(live), 'pod')}: {first.state}, like {pods[0].name}"
        causes.append(Cause(first.reason, message, first.about, first.causes, estimated_start=first.estimated_start))
    if preempted := next(filter(None, (being_preempted(inquiry, pod) for pod in live if pod.node_name)), ()):
        causes = [*preempted, *(cause for cause in causes if cause.reason != preempted[0].reason)]
    for name in sorted({f"{pod.namespace}/{pod.group}" for pod in live if pod.group and not pod.gates}):
        if len(causes) < MOST_KINDS_OF_POD and inquiry.sees(f"groups/{name}") and name in inquiry.world.groups:
            causes += stop_causes(inquiry, inquiry.world.groups[name])
    if len(live) < job.wanted:
        lacking = f"it has {len(live)} of its {counted(job.wanted, 'pod')}"
        look = advise("Read its Events", "kubectl", "describe", *about.arguments)
        if refusal := inquiry.warning(about, "FailedCreate"):
            causes.insert(0, Cause("FailedCreate", lacking, about, (Cause("Refused", refusal),), (look,)))
        else:
            causes.append(Cause("PodsMissing", f"{lacking}; its controller is yet to make more", about, advice=(look,)))
    waits = causes and (state != "Running" or len(live) < job.wanted)
    return Explanation(about, state, tuple(causes), job.created if waits else None)


def _waiting_alike(inquiry: Inquiry, pods: list[PodFact]) -> list[list[PodFact]]:
    """The largest set first, and in each the oldest pod first."""
    alike: dict[object, list[PodFact]] = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: (pod.created, pod.name)):
        if (state := state_of(pod, inquiry.world)) != "Running":
            progress = inquiry.world.progress.get(pod.key)
            problems = tuple(each.reason for each in progress.problems) if progress else ()
            alike[state, pod.gates, pod.group, wait_keys(pod, inquiry.policies), problems].append(pod)
    return sorted(alike.values(), key=len, reverse=True)
