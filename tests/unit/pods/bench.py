"""The pod path without its I/O: the evaluator's waits and the releaser's ledger, on a fake clock."""

import copy
import itertools

from readygate.api.values import format_time
from readygate.decisions.requirements.base import Facts
from readygate.events import project
from readygate_gate_releaser.dispatcher import Dispatcher, Proof
from readygate_gate_releaser.ledger import Inputs, Ledger
from readygate_gate_releaser.writes import Outcome
from readygate_rule_evaluator.waits import Waits
from tests.harness import objects

PREFIXES = ("readygate.dev/",)
INPUTS = ("pods", "policies", "signals", "placements")


class Bench:
    def __init__(self):
        self.now = 1_800_000_000.0
        self.pods = {}  # as the API server has them; the facts follow at `publish`
        self.inputs = Inputs()
        self.signals = {}
        self.stalled = {}  # inputs whose watermark stands still, and at what time
        self._unpublished = {}
        self._serial = itertools.count(1)
        self.restart()
        self.now += 1000  # buckets are full, and the last outage is long ago
        self.dispatcher._steady_since = self.started_at
        self.dispatcher._proof = self._proof()

    def restart(self):
        self.started_at, inputs = self.now, self.inputs
        self.publish()
        self.ledger = Ledger(inputs, PREFIXES)
        self.dispatcher = Dispatcher(self.ledger, lambda _: self.started_at)
        self.waits = Waits(inputs.pods, inputs.policies, Facts(signals=self.signals), PREFIXES)
        self.ledger.tenants_changed()
        self.ledger.policies_changed()
        for key in inputs.pods:
            self.ledger.pod_changed(key)
        for key in inputs.placements:
            self.ledger.placement_changed(key)

    def tenant(self, name, **spec):
        """With a namespace of the same name."""
        labels = {"readygate.dev/managed": "true", "kubernetes.io/metadata.name": name}
        self.inputs.namespaces[name] = project.project_namespace(
            objects.manifest("v1", "Namespace", name, None, labels)
        )
        self.inputs.tenants[name] = project.project_tenant(self._stamp(objects.tenant(name, name, **spec)))
        self.ledger.tenants_changed()

    def policy(self, name, **spec):
        self.inputs.policies[name] = project.project_policy(self._stamp(objects.policy(name, **spec)))
        self.ledger.policies_changed()
        self.waits.policy_changed()

    def signal(self, name, namespace, **spec):
        self.signals[f"{namespace}/{name}"] = project.project_signal(
            self._stamp(objects.signal(name, namespace, **spec))
        )
        self.waits.fact_changed("signals", f"{namespace}/{name}")

    def pod(self, name, namespace, gates=("readygate.dev/tenant",), **options):
        key = f"{namespace}/{name}"
        self.pods[key] = self._stamp(objects.pod(name, namespace, gates=gates, **options))
        self.touch(key)
        return self.pods[key]

    def delete(self, key):
        del self.pods[key]
        self.touch(key)

    def place(self, placement):
        key = f"{placement.namespace}/{placement.name}"
        self.inputs.placements[key] = placement
        self.ledger.placement_changed(key)

    def touch(self, key):
        self._unpublished[key] = None

    def publish(self):
        keys, self._unpublished = self._unpublished, {}
        for key in keys:
            self.inputs.pods.pop(key, None)
            if key in self.pods:
                self.inputs.pods[key] = project.project_pod(copy.deepcopy(self.pods[key]))
            self.ledger.pod_changed(key)
            self.waits.pod_changed(key)

    def prove(self):
        self.publish()
        for key, verdict in self.waits.judge(self.now, at_most=10**6):
            if verdict:
                self.inputs.verdicts[key] = verdict
            else:
                self.inputs.verdicts.pop(key, None)
            self.ledger.verdict_changed(key)
        self.dispatcher.prove(self._proof(), self.now)

    def next_write(self):
        return self.dispatcher.next_write(self.now)

    def apply(self, write):
        """As the API server would. False if the pod is no longer the one that was judged."""
        pod = self.pods.get(write.pod.key)
        if pod is None or pod["metadata"]["uid"] != write.pod.uid:
            return False
        patch = write.patch(write.pod, self.now)
        pod["metadata"]["annotations"] = objects.annotations_of(pod) | patch["metadata"]["annotations"]
        removed = {gate["name"] for gate in patch.get("spec", {}).get("schedulingGates", ())}
        pod["spec"]["schedulingGates"] = [
            gate for gate in pod["spec"]["schedulingGates"] if gate["name"] not in removed
        ]
        pod["status"] = objects.status_of(pod) | patch.get("status", {})
        self.touch(write.pod.key)
        return True

    def drain(self, at_most=10**6):
        """Carries out what can be done now, and returns the pods' names."""
        self.prove()
        written = []
        while len(written) < at_most and ((write := self.next_write()) or self.ledger.backlog):
            if write is None:
                continue
            assert self.dispatcher.may_write(write, self.now) and self.apply(write)
            self.dispatcher.book(write, Outcome.WRITTEN, self.now)
            written.append(write.pod.name)
        return written

    def wait(self, seconds):
        written = []
        for _ in range(seconds):
            self.now += 1
            written += self.drain()
        return written

    def _proof(self):
        return Proof(self.now, dict.fromkeys(INPUTS, self.now) | self.stalled)

    def _stamp(self, body):
        serial = str(next(self._serial))
        body["metadata"] |= {"uid": serial, "resourceVersion": serial, "creationTimestamp": format_time(self.now)}
        return body
