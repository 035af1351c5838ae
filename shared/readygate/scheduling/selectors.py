"""Label selectors and node selector terms."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

_LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_INTEGER = re.compile(r"[+-]?0*[0-9]{1,19}")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")


def _integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


@dataclass(frozen=True, slots=True, order=True)
class Requirement:
    """One test of one label."""

    key: str
    operator: str  # In, NotIn, Exists, DoesNotExist; in node selector terms also Gt and Lt
    values: tuple[str, ...] = ()

    @classmethod
    def parse(cls, raw: Mapping[str, Any]) -> "Requirement":
        return cls(raw.get("key", ""), raw.get("operator", ""), tuple(sorted(map(str, raw.get("values") or ()))))

    def accepts(self, value: str | None) -> bool:
        """Whether the label may have this value; None stands for a missing label."""
        operator = self.operator
        if operator == "In":
            return value in self.values
        if operator == "NotIn":
            return value not in self.values
        if operator == "DoesNotExist":
            return value is None
        if value is None or operator == "Exists":
            return value is not None
        number, bound = _integer(value), _integer(self.values[0]) if len(self.values) == 1 else None
        if number is None or bound is None:
            return False
        return number > bound if operator == "Gt" else operator == "Lt" and number < bound

    def __str__(self) -> str:
        values = ",".join(self.values)
        if self.operator in ("In", "NotIn") and len(self.values) != 1:
            return f"{self.key} {self.operator.lower()} ({values})"
        if self.operator == "DoesNotExist":
            return f"!{self.key}"
        return self.key + {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}.get(self.operator, "") + values


@dataclass(frozen=True, slots=True)
class Selector:
    """A LabelSelector. `Selector()` matches everything."""

    requirements: tuple[Requirement, ...] = ()
    nothing: bool = False

    @classmethod
    def parse(cls, raw: Mapping[str, Any] | None) -> "Selector":
        """As in Kubernetes, `{}` matches everything and None matches NOTHING. Raises ValueError on a bad expression."""
        if raw is None:
            return cls(nothing=True)
        found = {Requirement(key, "In", (str(value),)) for key, value in (raw.get("matchLabels") or {}).items()}
        for each in map(Requirement.parse, raw.get("matchExpressions") or ()):
            if each.operator not in _LABEL_OPERATORS:
                raise ValueError(f"{each.key!r}: operator {each.operator!r} is none of {', '.join(_LABEL_OPERATORS)}")
            if bool(each.values) != (each.operator in ("In", "NotIn")):
                raise ValueError(f"{each.key!r}: {each.operator} {'takes no' if each.values else 'needs'} values")
            found.add(each)
        return cls(tuple(sorted(found)))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return not self.nothing

    def narrowed(self, more: Iterable[Requirement]) -> "Selector":
        return self if self.nothing else Selector(tuple(sorted({*self.requirements, *more})))

    def __str__(self) -> str:
        return "<nothing>" if self.nothing else ",".join(map(str, self.requirements)) or "<everything>"


@dataclass(frozen=True, slots=True)
class NodeTerm:
    """One alternative of a required node affinity. An empty term matches no node."""

    labels: tuple[Requirement, ...] = ()
    fields: tuple[Requirement, ...] = ()  # on metadata.name, the only field that Kubernetes allows

    @classmethod
    def parse(cls, raw: Mapping[str, Any]) -> "NodeTerm":
        labels = tuple(map(Requirement.parse, raw.get("matchExpressions") or ()))
        if not all(_LABEL_VALUE.fullmatch(value) for each in labels for value in each.values):
            return cls()  # older API servers store such a term, and the scheduler passes over it
        return cls(labels, tuple(map(Requirement.parse, raw.get("matchFields") or ())))

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        for requirement in self.labels:
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return all(each.accepts(name) for each in self.fields) if self.fields else bool(self.labels)

    def __str__(self) -> str:
        return ",".join(map(str, self.labels + self.fields)) or "<nothing>"


def satisfiable(requirements: Iterable[Requirement]) -> bool:
    """Whether some set of labels meets all of these."""
    by_key: dict[str, list[Requirement]] = defaultdict(list)
    for requirement in requirements:
        by_key[requirement.key].append(requirement)
    return all(
        any(all(test.accepts(value) for test in tests) for value in telling_values(tests)) for tests in by_key.values()
    )


def telling_values(tests: list[Requirement]) -> list[str | None]:
    """One value of each kind that the tests can tell apart: missing, each one named, and unnamed ones."""
    named = [value for test in tests for value in test.values]
    padding = "0" * (max(map(len, named), default=0) + 1)  # makes a number differ, as text, from every named value
    numbers = [number for number in map(_integer, named) if number is not None]
    return [None, *named, padding, *(f"{padding}{number + 1}" for number in numbers)]


def may_overlap(a: Selector, b: Selector) -> bool:
    """Whether one set of labels can match both selectors."""
    return not (a.nothing or b.nothing) and satisfiable(a.requirements + b.requirements)
