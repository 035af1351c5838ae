"""A policy's requirements, one kind in each module. Whatever `check` reads of a pod must be in `gates.wait_key`."""

from types import ModuleType

from readygate.api.policy import Requirement
from readygate.decisions.requirements import images, nodes, signal
from readygate.decisions.requirements import object as object_
from readygate.decisions.requirements.base import Facts, Outcome
from readygate.events.facts import PodFact

KINDS: dict[str, ModuleType] = {"signal": signal, "object": object_, "images": images, "nodes": nodes}


def check(requirement: Requirement, pod: PodFact, facts: Facts, now: float) -> Outcome:
    kind, details = _unwrap(requirement)
    outcome: Outcome = kind.check(details, pod, facts, now)
    return outcome


def describe(requirement: Requirement) -> str:
    kind, details = _unwrap(requirement)
    return str(kind.describe(details))


def _unwrap(requirement: Requirement) -> tuple[ModuleType, object]:
    return next((kind, details) for name, kind in KINDS.items() if (details := getattr(requirement, name)))
