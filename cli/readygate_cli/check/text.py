"""Findings as lines, in the form that editors link to their files."""

from collections.abc import Iterable

from rich.console import Console

from readygate_cli.check.findings import Finding
from readygate_cli.output import line, styled

_STYLES = {"error": "bold red", "warning": "yellow", "advice": "cyan"}


def print_findings(console: Console, findings: Iterable[Finding]) -> None:
    for finding in findings:
        console.print(line(finding.place, ": ", styled(finding.level, _STYLES[finding.level]), ": ", finding.text))
