"""Answers what policies ask of an object, so that its contents never have to leave this process."""

from collections.abc import Iterable, Mapping

from readygate.api.policy import ObjectRequirement
from readygate.events.facts import ObjectFact, TestResult
from readygate.events.project import Raw


def project_object(raw: Raw, requirements: Iterable[ObjectRequirement]) -> ObjectFact:
    metadata = raw["metadata"]
    going = TestResult(False, "it is being deleted") if metadata.get("deletionTimestamp") else None
    return ObjectFact(
        uid=metadata["uid"],
        resource_version=metadata["resourceVersion"],
        results={requirement.test: going or _run_test(requirement, raw) for requirement in requirements},
    )


def _run_test(requirement: ObjectRequirement, raw: Raw) -> TestResult:
    if requirement.field:
        path = requirement.field.lstrip(".")
        value = _as_text(_look_up(raw, path))
        observed = "it is not set" if value is None else f"it is {value[:64]}" if path.startswith("status.") else ""
        return TestResult(value == str(requirement.equals), observed)
    if requirement.condition:
        conditions = _look_up(raw, "status.conditions")
        for condition in conditions if isinstance(conditions, list) else ():
            if isinstance(condition, Mapping) and condition.get("type") == requirement.condition:
                generation = raw["metadata"].get("generation")
                if generation and (condition.get("observedGeneration") or generation) != generation:
                    return TestResult(False, "it is about an earlier generation")
                return TestResult(condition.get("status") == "True", f"it is {str(condition.get('status'))[:64]}")
        return TestResult(False, "it is not reported")
    return TestResult(True)


def _look_up(value: object, path: str) -> object:
    """A dotted path. Keys may hold dots themselves, as labels' do, and a number picks from a list."""
    if not path:
        return value
    if isinstance(value, list):
        index, _, rest = path.partition(".")
        return _look_up(value[int(index)], rest) if index.isdecimal() and int(index) < len(value) else None
    if isinstance(value, Mapping):
        keys = [key for key in value if path == key or path.startswith(f"{key}.")]
        if keys:
            key = max(keys, key=len)
            return _look_up(value[key], path[len(key) + 1 :])
    return None


def _as_text(value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else None
