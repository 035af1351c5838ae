"""The facts that the evaluator follows. A standby follows them too, so it is ready to take over."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from readygate.bus import Table
from readygate.events import facts


@dataclass(frozen=True, slots=True)
class Tables:
    nodes: Table[facts.NodeFact]
    rules: Table[facts.RuleFact]
    pods: Table[facts.PodFact]  # only those that are not bound
    policies: Table[facts.PolicyFact]
    signals: Table[facts.SignalFact]
    objects: Table[facts.ObjectFact]
    kinds: Table[facts.KindFact]
    images: Table[facts.ImagesFact]


@dataclass(slots=True)
class _Binding:
    node_name: str = ""


_BINDING = TypeAdapter(_Binding)


def is_bound(pod_event: bytes) -> bool:
    """Most pods are, and no verdict or status rests on those."""
    return b'"node_name"' in pod_event and bool(_BINDING.validate_json(pod_event).node_name)
