"""Why a pod is not running."""

from readygate.api import names
from readygate.decisions.holds import is_down
from readygate.events.facts import PodFact
from readygate.explain import decided, gates, groups, limits, nodes, pipeline
from readygate.explain.answer import Cause, Explanation, Ref, advise, by_hand
from readygate.explain.inquiry import Inquiry
from readygate.explain.unbound import unbound_causes
from readygate.explain.waits import Source, refusal_of
from readygate.explain.world import ContainerProblem, PodProgress, World

_IMAGE_REASONS = ("ImagePullBackOff", "ErrImagePull", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
_NO_PROGRESS = PodProgress()


def state_of(pod: PodFact, world: World) -> str:
    """Without the kubelet's word in `world.progress`, a bound pod counts as Running."""
    if pod.finished:
        return "Finished"
    if pod.gates:
        return "Expired" if pod.expired else "SchedulingGated"
    if pod.node_name:
        progress = world.progress.get(pod.key)
        return "Starting" if progress and not progress.ready else "Running"
    return "Unschedulable" if pod.unschedulable else "ReadyToSchedule" if pod.released_at else "Created"


def explain_pod(inquiry: Inquiry, pod: PodFact) -> Explanation:
    about, state = Ref("pod", pod.key), state_of(pod, inquiry.world)
    progress = inquiry.world.progress.get(pod.key, _NO_PROGRESS)
    if pod.finished:
        message = f"it has {pod.finished.lower()}" + (f": {progress.message}" if progress.message else "")
        return Explanation(about, state, (Cause(pod.finished, message),))
    preempted = decided.being_preempted(inquiry, pod) if pod.node_name else ()
    if pod.deleted_at is not None:
        return Explanation(about, state, (Cause("Terminating", "it is being deleted", causes=preempted),))
    if preempted or state == "Running":
        return Explanation(about, state, preempted)
    if pod.gates:
        causes = _gated(inquiry, pod)
    elif pod.node_name:
        causes = _starting(inquiry, pod, progress)
    else:
        causes = unbound_causes(inquiry, pod)
        if pod.group and not pod.released_at:
            causes += gates.unmanaged(inquiry, pod.namespace, f"it was not held for its group {pod.group}")
    return Explanation(about, state, causes, pod.created)


def _gated(inquiry: Inquiry, pod: PodFact) -> tuple[Cause, ...]:
    about, own = Ref("pod", pod.key), gates.gate_causes(inquiry, pod)
    if not inquiry.policies.our_gates(pod) or (own and own[0].reason == "NamespaceNotManaged"):
        return own
    if any(cause.reason != "ForeignGate" for cause in own):
        return (*own, *pipeline.stall(inquiry, pipeline.FOR_PODS))
    if names.GANG_GATE in pod.gates:
        return own or _write_failure(inquiry, pod) or groups.member_causes(inquiry, pod)
    if sibling := _gated_sibling(inquiry, pod):
        return (*sibling, *own)
    return (*_in_the_queue(inquiry, pod, about), *own)


def _in_the_queue(inquiry: Inquiry, pod: PodFact, about: Ref) -> tuple[Cause, ...]:
    wait, limit = limits.wait_of(inquiry, pod), limits.limit_causes(inquiry, [pod], about)
    tenancy = inquiry.tenancy(pod.namespace)
    needs_grant = tenancy is not None and inquiry.pools.call_for_a_grant(pod, tenancy)
    services = pipeline.FOR_GROUPS if needs_grant else pipeline.FOR_PODS
    if not limit:
        stall = pipeline.stall(inquiry, services, by_hand("Or release the pod by hand", "release", about))
        return stall or _write_failure(inquiry, pod) or (limits.turn(inquiry, [pod]),)
    if wait and wait.source is Source.PLANNER and pipeline.stall(inquiry, pipeline.FOR_LANE_REPORTS):
        force = by_hand("Or release the pod by hand, past any limit", "release", about, "--force")
        return (*pipeline.stall(inquiry, services, force), *pipeline.as_last_reported(limit))
    return (*limit, *pipeline.stall(inquiry, services))


def _gated_sibling(inquiry: Inquiry, pod: PodFact) -> tuple[Cause, ...]:
    """The members of one of Kubernetes' own PodGroups are released together."""
    if pod.native_group and inquiry.sees(f"pods/{pod.namespace}", "policies"):
        for other in inquiry.world.pods.values():
            is_sibling = (other.namespace, other.native_group) == (pod.namespace, pod.native_group)
            if is_sibling and other.is_live(inquiry.now) and inquiry.standing(other).reason:
                message = f"it goes with {other.name}, of the same group {pod.native_group}"
                return (Cause("MembersGated", message, Ref("pod", other.key), gates.gate_causes(inquiry, other)),)
    return ()


def _write_failure(inquiry: Inquiry, pod: PodFact) -> tuple[Cause, ...]:
    about = Ref("pod", pod.key)
    inquiry.sees(f"refusals/{pod.namespace}")
    tenancy = inquiry.tenancy(pod.namespace) if inquiry.sees("tenants") else None
    refusal = refusal_of(inquiry, pod, inquiry.world.tenant_statuses.get(tenancy.name) if tenancy else None)
    if not refusal:
        return ()
    advice = decided.advice_for("ReleaseFailed")
    return (
        Cause("ReleaseFailed", "it may go, but its release was refused", about, (Cause("Refused", refusal),), advice),
    )


def _starting(inquiry: Inquiry, pod: PodFact, progress: PodProgress) -> tuple[Cause, ...]:
    about = Ref("pod", pod.key)
    node = inquiry.world.nodes.get(pod.node_name) if inquiry.sees(f"nodes/{pod.node_name}") else None
    if node and is_down(node):
        down = tuple(cause for cause in nodes.other_obstacles(inquiry, node) if cause.reason == "NodeNotReady")
        return (Cause("NodeNotReady", f"it is bound to {node.name}", Ref("node", node.name), down),)
    if progress.problems:
        return tuple(_container(inquiry, about, problem) for problem in progress.problems[:3])
    look = advise("Read its Events", "kubectl", "describe", *about.arguments)
    if progress.message:
        return (Cause("NotReady", f"it is on {pod.node_name}, and not ready: {progress.message}", advice=(look,)),)
    return (
        Cause("AwaitingKubelet", f"it is bound to {pod.node_name}, whose kubelet has not started it", advice=(look,)),
    )


def _container(inquiry: Inquiry, about: Ref, problem: ContainerProblem) -> Cause:
    name, reason = problem.container, problem.reason
    describe = ("kubectl", "describe", *about.arguments)
    logs = ("kubectl", "logs", *about.arguments, "-c", name)
    if reason in _IMAGE_REASONS:
        message, said = f"container {name} cannot pull its image {problem.image}", problem.message
        advice = advise("Check the image's name, the registry and the pull secret", *describe)
    elif reason == "NotReady":
        message, said = f"container {name} runs, and is not ready", inquiry.warning(about, "Unhealthy")
        advice = advise("This is the application's own doing: read its log", *logs)
    elif reason == "CrashLoopBackOff":
        message, said = f"container {name} keeps exiting", problem.message
        advice = advise("Read the log of its last run", *logs, "--previous")
    elif reason == "Initializing":
        message, said, advice = f"init container {name} has not finished", "", advise("Read its log", *logs)
    else:
        message, advice = f"container {name} has not started: {reason}", advise("Read its Events", *describe)
        said = (
            problem.message or inquiry.warning(about, "FailedMount") or inquiry.warning(about, "FailedCreatePodSandBox")
        )
    return Cause(
        reason, message, about, (Cause("KubeletSays", f"the kubelet says: {said}"),) if said else (), (advice,)
    )
