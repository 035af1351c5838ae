"""The gates and deadlines of a new pod. Given its own result, it changes nothing.

A new pod gets the tenant gate even while its Tenant cannot be read, and for 5 minutes after that is deleted, unless
the webhook restarts meanwhile.
"""

import orjson

from readygate.api import names, records
from readygate.api.policy import RESERVED_GATES
from readygate.api.records import Deadline
from readygate.decisions.gates import Policies
from readygate.events.facts import NamespaceFact, PolicyFact
from readygate.events.project import Raw, annotations_of, is_daemon, project_pod
from readygate.events.topics import PODS
from readygate.quota import Tenancy
from readygate_admission_webhook.answer import Answer
from readygate_admission_webhook.membership import membership_of

REINVOKED_WITHIN = 60.0
MAX_POD_FACT_BYTES = 256 * 2**10  # every service keeps it, and the bus shares its memory among all pods
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"


def admit_pod(
    pod: Raw,
    namespace: NamespaceFact,
    policies: Policies,
    tenancy: Tenancy,
    already_gated: int,
    now: float,
    by_kubelet: bool = False,
    is_in_native_gang: bool = False,
) -> Answer:
    labels = pod["metadata"].get("labels") or {}
    brought = [gate["name"] for gate in pod["spec"].get("schedulingGates") or ()]
    applicable = [
        policy
        for sharing in policies.by_gate.values()
        for policy in sharing
        if policy.spec and policy.spec.namespace_selector.compiled.matches(namespace.labels)
    ]
    defined = {*RESERVED_GATES, *(policy.gate for policy in applicable)}
    if unknown := [gate for gate in brought if gate.startswith(policies.prefixes) and gate not in defined]:
        return Answer(
            refusal=f"no GatePolicy for namespace {namespace.name} defines the gate {unknown[0]}: it would never go"
        )
    membership = membership_of(pod, is_in_native_gang)
    if membership.refusal:
        return Answer(refusal=membership.refusal)

    is_limited = tenancy.resource is not None and not (tenancy.limits.exempt_daemon_sets and is_daemon(pod))
    # A static pod runs whatever we say. With its mirror pod refused, it would not even be counted.
    is_mirror = by_kubelet and MIRROR_ANNOTATION in annotations_of(pod)
    if is_limited and tenancy.limits.refuse_node_name and pod["spec"].get("nodeName") and not is_mirror:
        return Answer(
            refusal=f"tenant {tenancy.name} has refuseNodeName, since a pod with spec.nodeName cannot be gated."
            " Choose the node with a nodeSelector on kubernetes.io/hostname instead"
        )

    wanted = [policy.gate for policy in applicable if policy.spec and policy.spec.pod_selector.compiled.matches(labels)]
    if membership.is_member:
        wanted.append(names.GANG_GATE)
    gates = list(dict.fromkeys([*brought, *wanted, names.TENANT_GATE]))
    if not is_limited:
        gates.remove(names.TENANT_GATE)  # also one that it brings: the releaser would wait for a Tenant to appear
    ours = [gate for gate in gates if gate.startswith(policies.prefixes)]
    answer = Answer(warnings=list(membership.warnings))
    if ours and pod["spec"].get("nodeName"):
        counts = f", but counts toward tenant {tenancy.name}" if is_limited else ""
        answer.warnings.append(f"a pod with spec.nodeName cannot be gated: it skips {', '.join(ours)}{counts}")
        gates = [gate for gate in gates if gate not in ours]
    elif is_limited and (limit := tenancy.limits.max_gated) is not None and already_gated >= limit:
        return Answer(refusal=f"tenant {tenancy.name} has {already_gated} gated pods, and its maxGated is {limit}")
    elif ours and (size := _fact_size(pod)) > MAX_POD_FACT_BYTES:
        return Answer(
            refusal=f"the pod's labels, selectors, affinities and tolerations take {size // 2**10} KiB,"
            f" and Readygate can gate a pod with at most {MAX_POD_FACT_BYTES // 2**10} KiB of them"
        )
    if gates != brought:
        answer.set("/spec/schedulingGates", [{"name": gate} for gate in gates])
    if membership.new_group:
        labels = labels | {names.GROUP_LABEL: membership.new_group}
    lacks_group = names.GANG_GATE in gates and names.GROUP_LABEL not in labels
    if membership.new_group or lacks_group or names.NO_GROUP_LABEL in labels:
        answer.update_metadata(pod, "labels", {**labels, names.NO_GROUP_LABEL: "true" if lacks_group else None})
    deadlines = _deadlines(pod, [policy for policy in applicable if policy.gate in gates], now)
    # A pod that is made from a copy of another must not inherit its records, and nobody may forge them.
    ours_alone = {
        names.DEADLINES_ANNOTATION: records.write(records.DEADLINES, deadlines) if deadlines else None,
        names.RELEASE_ANNOTATION: None,
        names.DECISION_ANNOTATION: None,
        names.BATCH_ANNOTATION: _batch_record(labels, tenancy),
    }
    answer.update_metadata(pod, "annotations", ours_alone)
    return answer


def _batch_record(labels: dict[str, str], tenancy: Tenancy) -> str | None:
    """Labels can be changed, so the batch is recorded where it cannot: see `names.BATCH_ANNOTATION`."""
    if (batch := tenancy.limits.batch) is None:
        return None
    return f"{batch.label}={labels[batch.label]}" if batch.label in labels else batch.label


def _fact_size(pod: Raw) -> int:
    """0 for a pod of ordinary size, to spare the work."""
    return len(PODS.encode(project_pod(pod))) if len(orjson.dumps(pod)) > MAX_POD_FACT_BYTES // 16 else 0


def _deadlines(pod: Raw, policies: list[PolicyFact], now: float) -> dict[str, Deadline]:
    earlier = records.read(records.DEADLINES, annotations_of(pod), names.DEADLINES_ANNOTATION) or {}
    deadlines = {}
    for policy in policies:
        if policy.spec and policy.spec.timeout:
            due, given = now + policy.spec.timeout, earlier.get(policy.gate)
            if given and not given.attempts and due - REINVOKED_WITHIN <= given.deadline <= due + 1:
                deadlines[policy.gate] = given
            else:
                deadlines[policy.gate] = Deadline(deadline=due, last_progress=now)
    return deadlines
