"""Draws the plots of docs/performance.md from results: `python -m loadtest.plots`."""

import json
import re
import statistics
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from loadtest.results import Figure

WIDTH, LABELS, BARS, TOP, STEP = 720, 270, 380, 40, 24


class Bar(NamedTuple):
    label: str
    value: float
    target: float | None
    met: bool


def bar_chart(title: str, bars: Sequence[Bar]) -> str:
    height, scale = TOP + STEP * len(bars) + 10, BARS / max(max(bar.value, bar.target or 0) for bar in bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="13">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<text x="10" y="22" font-weight="bold">{escape(title)}</text>',
    ]
    for number, bar in enumerate(bars):
        y, end = TOP + STEP * number, LABELS + scale * max(bar.value, bar.target or 0)
        colour = "#4477aa" if bar.met else "#ee7733"
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end">{escape(bar.label)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{scale * bar.value:.0f}" height="16" fill="{colour}"/>',
            f'<text x="{end + 6:.0f}" y="{y + 13}">{bar.value:.{2 if bar.value < 10 else 0}f}</text>',
        ]
        if bar.target:
            parts.append(f'<rect x="{LABELS + scale * bar.target - 1:.0f}" y="{y - 2}" width="2" height="20"/>')
    return "\n".join([*parts, "</svg>\n"])


def main(
    results: Annotated[Path, typer.Option("--dir", exists=True, file_okay=False)] = Path("build/bench"),
    out: Annotated[Path, typer.Option(exists=True, file_okay=False)] = Path("docs/images"),
) -> None:
    """A plot whose rows have no results is left as it is."""
    figures = {
        name: Figure(**fields)
        for path in sorted(results.glob("*.json"))
        for name, fields in json.loads(path.read_text())["figures"].items()
    }
    ratios = [Bar(name, f.score, f.at_most, f.met) for name, f in figures.items() if f.floor and f.at_most]
    memory = [
        Bar(re.sub(r"memory, .* and ", "", name), statistics.median(f.runs), f.at_most, f.met)
        for name, f in figures.items()
        if ", memory, " in name
    ]
    charts = {
        "floor": ("Time as a multiple of the floor's. The mark is the target; orange is past it.", ratios),
        "memory": ("Peak memory after a cold start, in MiB. The mark is the target.", sorted(memory, key=_by_service)),
    }
    for name, (title, bars) in charts.items():
        if bars:
            (out / f"performance-{name}.svg").write_text(bar_chart(title, bars))


def _by_service(bar: Bar) -> tuple[str, int]:
    service, _, size = bar.label.partition(", ")
    return service, int(re.sub(r"\D", "", size))


if __name__ == "__main__":
    typer.run(main)
