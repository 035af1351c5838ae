"""Where an outcome is written. An update names the version that was read, so nobody else's write is lost."""

import time
from dataclasses import dataclass

from readygate.kube import Kube
from readygate.kube.resources import NODES, SIGNALS
from readygate_cli.reporter.checks import Outcome
from readygate_cli.reporter.decisions import reported_node, reported_spec


@dataclass(frozen=True, slots=True)
class ConditionTarget:
    """Needs only get and update on nodes/status."""

    node: str
    condition_type: str
    source: str
    heartbeat: float

    async def write(self, kube: Kube, outcome: Outcome) -> bool:
        """False if there was nothing new to say."""
        node = await kube.get(NODES, self.node, subresource="status")
        changed = reported_node(node, self.condition_type, outcome, self.source, self.heartbeat, time.time())
        if changed:
            await kube.replace(NODES, changed, "status")
        return changed is not None

    def __str__(self) -> str:
        return f"condition {self.condition_type} of node {self.node}"


@dataclass(frozen=True, slots=True)
class SignalTarget:
    name: str
    namespace: str | None
    source: str
    heartbeat: float
    ttl: float

    async def write(self, kube: Kube, outcome: Outcome) -> bool:
        namespace = self.namespace or kube.credentials.namespace
        stored = await kube.find(SIGNALS, self.name, namespace)
        spec = reported_spec(
            (stored or {}).get("spec", {}), outcome, self.source, self.heartbeat, self.ttl, time.time()
        )
        if spec and stored:
            await kube.replace(SIGNALS, stored | {"spec": spec})
        elif spec:
            await kube.create(SIGNALS, {"metadata": {"name": self.name}, "spec": spec}, namespace)
        return spec is not None

    def __str__(self) -> str:
        return f"Signal {self.name}"


Target = ConditionTarget | SignalTarget
