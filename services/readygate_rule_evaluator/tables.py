"""The facts that the evaluator follows. A standby follows them too, so it is ready to take over."""

from dataclasses import dataclass

from readygate.bus import Table
from readygate.events import facts


@dataclass(frozen=True, slots=True)
class Tables:
    nodes: Table[facts.NodeFact]
    rules: Table[facts.RuleFact]
    pods: Table[facts.PodFact]
    policies: Table[facts.PolicyFact]
    signals: Table[facts.SignalFact]
    objects: Table[facts.ObjectFact]
    kinds: Table[facts.KindFact]
    images: Table[facts.ImagesFact]
