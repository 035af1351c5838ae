"""What a benchmark is asked for, and what it finds."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from rich.table import Table


class Layout(StrEnum):
    SHARED = "shared"  # every process may use every core
    APART = "apart"  # as on a cluster, the control plane has a core to itself

    def label(self, name: str) -> str:
        return name if self is Layout.SHARED else f"{name}, apart"


@dataclass
class Figure:
    """With a floor, the target is for the median of the pairs' ratios; without, for the median of the runs."""

    unit: str
    runs: list[float] = field(default_factory=list)
    floor: list[float] = field(default_factory=list)
    at_most: float | None = None
    at_least: float | None = None

    def add(self, value: float, is_floor: bool) -> None:
        (self.floor if is_floor else self.runs).append(value)

    @property
    def ratios(self) -> list[float]:
        """Each run against the floor's just before it, so that the machine's drift is in both."""
        return [run / floor for run, floor in zip(self.runs, self.floor, strict=False)]

    @property
    def score(self) -> float:
        return statistics.median(self.ratios or self.runs)

    @property
    def met(self) -> bool:
        is_low_enough = self.at_most is None or self.score <= self.at_most
        return is_low_enough and (self.at_least is None or self.score >= self.at_least)


@dataclass
class Trial:
    """One row's run. It is filled as the row goes, so what was measured before a failure or Ctrl-C is kept."""

    runs: int = 3
    scale: float = 1.0
    seed: int = 1
    show: Callable[[str], None] = lambda step: None
    figures: dict[str, Figure] = field(default_factory=dict)
    pairs: int = 5  # in place of `runs`, for what has a floor
    layouts: Sequence[Layout] = tuple(Layout)

    def size(self, full: int, at_least: int = 1) -> int:
        return max(round(full * self.scale), at_least)

    def figure(self, name: str, unit: str, at_most: float | None = None, at_least: float | None = None) -> Figure:
        return self.figures.setdefault(name, Figure(unit, at_most=at_most, at_least=at_least))

    def in_layout(self, layout: Layout, name: str, unit: str, at_most: Sequence[float] = ()) -> Figure:
        """`at_most` has the target when shared, and then that when apart."""
        return self.figure(layout.label(name), unit, dict(zip(Layout, at_most, strict=False)).get(layout))

    def count(self, name: str, value: float) -> None:
        self.figure(name, "").runs.append(value)

    def each_run(self, what: str, has_floor: bool = False) -> Iterable[int]:
        runs = self.pairs if has_floor else self.runs
        for run in range(runs):
            self.show(f"{what}, run {run + 1} of {runs}")
            yield run


def first_cause(error: BaseException) -> str:
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)


def percentile(values: Iterable[float], share: float) -> float:
    ordered = sorted(values)
    return ordered[min(int(share * len(ordered)), len(ordered) - 1)]


def spread(values: Sequence[float]) -> str:
    """The median, and the range if there is one."""
    if not values:
        return ""
    median, least, most = (_rounded(pick(values)) for pick in (statistics.median, min, max))
    return median if least == most else f"{median} ({least} to {most})"


def table_of(title: str, figures: dict[str, Figure]) -> Table:
    table = Table("figure", "runs", "median (range)", "floor", "ratio", "target", title=title, title_justify="left")
    for name, figure in figures.items():
        if figure.runs:
            bound = f"<= {figure.at_most:g}" if figure.at_most else f">= {figure.at_least:g}" if figure.at_least else ""
            table.add_row(
                name,
                str(len(figure.runs)),
                f"{spread(figure.runs)} {figure.unit}",
                spread(figure.floor),
                spread(figure.ratios),
                bound and f"{bound}: {'met' if figure.met else 'MISSED'}",
            )
    return table


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
