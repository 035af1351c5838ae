"""Labels, annotations, gates and keys that users see."""

PREFIX = "readygate.dev/"

MANAGED_LABEL = PREFIX + "managed"
MANAGED, DRAINING = "true", "draining"
GROUP_LABEL = PREFIX + "pod-group"
# The webhook's mark on a pod that has the gang gate and no group. An admission policy refuses a pod that keeps it.
NO_GROUP_LABEL = PREFIX + "lacks-group"
DERIVED_LABEL = PREFIX + "derived-from"  # on a PodGroup made for a pod template: a digest of its annotations

TENANT_GATE = PREFIX + "tenant"
GANG_GATE = PREFIX + "gang"

EXPIRED_CONDITION = PREFIX + "Expired"
PREEMPTING_CONDITION = PREFIX + "Preempting"  # on a pod that has been given notice

READINESS_ANNOTATION = PREFIX + "readiness"  # on a node: see `records.RuleRecord`
RELEASE_ANNOTATION = PREFIX + "release"  # on a pod: see `records.Release`
DEADLINES_ANNOTATION = PREFIX + "deadlines"  # on a pod: see `records.Deadline`
DECISION_ANNOTATION = PREFIX + "decision"  # the last expiry, extension or decision by hand: see `records.Change`
# The pod's batch when it was created: LABEL=VALUE, or LABEL alone if it lacked its tenant's batch label.
BATCH_ANNOTATION = PREFIX + "batch"
GENERATION_ANNOTATION = PREFIX + "generation"  # the one that `readygate regroup` asks for
EVICT_ANNOTATION = PREFIX + "evict"  # see `records.EvictionRequest`
STOPPED_ANNOTATION = PREFIX + "stopped"  # the evictor's record, on a PodGroup or a lone pod
SUSPENDED_ANNOTATION = PREFIX + "suspended-for"  # on an owner that the evictor will resume: the id of the stop
PREEMPTIBLE_ANNOTATION = PREFIX + "preemptible"
TIE_ANNOTATION = PREFIX + "tie"  # the domain that `readygate release` chose

MIN_COUNT_ANNOTATION = PREFIX + "min-count"
TOPOLOGY_KEY_ANNOTATION = PREFIX + "topology-key"
PREFERRED_TOPOLOGY_KEY_ANNOTATION = PREFIX + "preferred-topology-key"
SLICE_SIZE_ANNOTATION = PREFIX + "slice-size"
SLICE_BY_ANNOTATION = PREFIX + "slice-by"
SLICE_TOPOLOGY_KEY_ANNOTATION = PREFIX + "slice-topology-key"
GROUP_BY_ANNOTATION = PREFIX + "group-by"
TIMEOUT_ANNOTATION = PREFIX + "timeout"
BIND_TIMEOUT_ANNOTATION = PREFIX + "bind-timeout"
ON_BIND_TIMEOUT_ANNOTATION = PREFIX + "on-bind-timeout"
STAGE_TIMEOUT_ANNOTATION = PREFIX + "stage-timeout"
ON_NODE_HELD_ANNOTATION = PREFIX + "on-node-held"
PROVISIONING_CLASS_ANNOTATION = PREFIX + "provisioning-class"
REQUIRED_ANNOTATION = PREFIX + "required"  # on a member: the group does not begin without it
RANK_ANNOTATION = PREFIX + "rank"  # on a member whose owner gives it none
GROUP_TEMPLATE_ANNOTATIONS = (
    MIN_COUNT_ANNOTATION,
    TOPOLOGY_KEY_ANNOTATION,
    PREFERRED_TOPOLOGY_KEY_ANNOTATION,
    SLICE_SIZE_ANNOTATION,
    SLICE_BY_ANNOTATION,
    SLICE_TOPOLOGY_KEY_ANNOTATION,
    GROUP_BY_ANNOTATION,
    TIMEOUT_ANNOTATION,
    BIND_TIMEOUT_ANNOTATION,
    ON_BIND_TIMEOUT_ANNOTATION,
    STAGE_TIMEOUT_ANNOTATION,
    ON_NODE_HELD_ANNOTATION,
    PROVISIONING_CLASS_ANNOTATION,
)

# Shared with node-readiness-controller, whose stored objects must keep their meaning.
RULE_FINALIZER = "readiness.node.x-k8s.io/cleanup-taints"
BOOTSTRAP_COMPLETED_PREFIX = "readiness.k8s.io/bootstrap-completed-"
TAINT_PREFIXES = (
    "readiness.k8s.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
)


def gate_prefixes(extra: str = "") -> tuple[str, ...]:
    """A gate is ours if it starts with one of these. `extra` is the install setting: more, with commas between."""
    return (PREFIX, *(prefix.strip().rstrip("/") + "/" for prefix in extra.split(",") if prefix.strip()))
