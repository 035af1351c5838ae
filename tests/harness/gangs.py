"""A corner of the shared cluster for one gang scenario, so that several can run side by side."""

import secrets
from concurrent.futures import ThreadPoolExecutor

from tests.harness import objects
from tests.harness.objects import RACK, gates_of, node_of, status_of
from tests.harness.wait import consistently, eventually

GANG_GATE = "readygate.dev/gang"
CPUS = 4  # of a node, and of a member unless it says otherwise


class Site:
    """A namespace with racks of its own. Its nodes have no kubelet unless `simulated`, so a deleted pod lingers."""

    def __init__(self, cluster, simulated=False, **racks):
        self.cluster = cluster
        self.namespace = cluster.namespace()
        self.selector = {"example.com/site": secrets.token_hex(3)}
        self.simulated = simulated
        self.nodes = {}
        for rack, count in racks.items():
            self.add_rack(rack, count)

    def rack(self, name):
        return f"{self.selector['example.com/site']}-{name}"

    def add_rack(self, rack, count, labels=None, **options):
        known = self.nodes.setdefault(rack, [])
        names = [f"{self.rack(rack)}-{len(known) + index}" for index in range(count)]
        labels = {RACK: self.rack(rack), **self.selector, **(labels or {})}
        self.cluster.add_nodes([objects.node(n, labels, CPUS, simulated=self.simulated, **options) for n in names])
        known += names

    def group(self, name, min_count, topology=RACK, **spec):
        return self.cluster.create(objects.pod_group(name, self.namespace, min_count, topology, **spec))

    def options(self, **given):
        return {"cpu": CPUS, **given, "nodeSelector": self.selector | given.get("nodeSelector", {})}

    def pod(self, name, **options):
        return self.cluster.create(objects.pod(name, self.namespace, **self.options(**options)))

    def job(self, name, pods, **options):
        return self.cluster.create(objects.job(name, self.namespace, pods, **self.options(**options)))

    def replica_set(self, group, pods):
        """Unlike a Job, it replaces a pod without a backoff."""
        template = objects.pod(None, None, **self.options(group=group))
        spec = {"replicas": pods, "selector": {"matchLabels": template["metadata"]["labels"]}}
        spec["template"] = {key: template[key] for key in ("metadata", "spec")}
        return self.cluster.create(objects.manifest("apps/v1", "ReplicaSet", group, self.namespace, spec=spec))

    def gang(self, name, size, spec=None, **options):
        self.group(name, size, **(spec or {}))
        for index in range(size):
            self.pod(f"{name}-{index}", group=name, **options)

    def finish(self, name, phase="Succeeded"):
        self.cluster.patch_status("Pod", name, {"phase": phase}, self.namespace)

    def members(self, group):
        return self.cluster.list("Pod", self.namespace, labels=f"readygate.dev/pod-group={group}")

    def status(self, group):
        return status_of(self.cluster.get("PodGroup", group, self.namespace))

    def event_reasons(self, group):
        return {event["reason"] for event in self.cluster.events("PodGroup", group, self.namespace)}

    def reaches(self, group, **wanted):
        def status_is_as_wanted():
            status = self.status(group)
            assert {field: status.get(field) for field in wanted} == wanted, status
            return status

        return eventually(status_is_as_wanted, every=0.25)

    def waits(self, group, reason):
        """Returns the status, once it has the reason and every member has stayed gated for a moment."""
        status = self.reaches(group, phase="Waiting", reason=reason)
        consistently(lambda: all(GANG_GATE in gates_of(pod) for pod in self.members(group)), 0.3)
        return status

    def runs_in(self, group, rack, count):
        """Waits until that many members that have not ended are bound there, and none is anywhere else."""

        def are_bound():
            live = [pod for pod in self.members(group) if not _has_ended(pod)]
            nodes = [node_of(pod) for pod in live if node_of(pod)]
            assert len(nodes) == count and set(nodes) <= set(self.nodes[rack]), (nodes, self.status(group))
            return live

        return eventually(are_bound, every=0.25)


def side_by_side(cluster, *scenarios):
    """Runs the scenarios at once, since they mostly wait. Each failure is reported with its scenario's name."""
    with ThreadPoolExecutor(len(scenarios)) as threads:
        outcomes = {scenario.__name__: threads.submit(scenario, cluster) for scenario in scenarios}
    failures = {name: error for name, outcome in outcomes.items() if (error := outcome.exception())}
    if failures:
        raise ExceptionGroup(", ".join(failures), list(failures.values()))


def _has_ended(pod):
    return objects.phase_of(pod) in ("Succeeded", "Failed") or "deletionTimestamp" in pod["metadata"]
