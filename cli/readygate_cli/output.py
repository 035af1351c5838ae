"""What commands print. Names and messages are other people's text: never markup, and never cut or wrapped in a pipe."""

import io
import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest

import orjson
import yaml
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from readygate_cli.options import Format
from readygate_cli.text import printable

_COLUMN_GAP = 3


def print_document(document: object, form: Format) -> None:
    """`document` is anything that JSON can hold, dataclasses included."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # both formats are UTF-8, whatever the locale
    data = orjson.dumps(document, option=orjson.OPT_INDENT_2).decode()
    if form is Format.YAML:
        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        sys.stdout.write(yaml.dump(orjson.loads(data), Dumper=dumper, sort_keys=False, allow_unicode=True, width=2**30))
    else:
        print(data)


def console(stderr: bool = False) -> Console:
    """Styled only on a terminal, and there without colour if NO_COLOR is set. Long lines are left to the terminal."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot spell is no reason to fail
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def styled(text: object, style: str = "") -> Text:
    """One line of anybody's text."""
    return Text(printable(str(text)), style)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def line(*parts: object) -> Text:
    """The parts joined. One that is `styled` keeps its style."""
    return Text.assemble(*map(_as_text, parts))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], indent: int = 0) -> Text:
    """Columns as kubectl prints them, a line for each row. Cells are any values, or `styled` ones."""
    lines = [[_as_text(cell) for cell in row] for row in rows]
    if headings:
        lines.insert(0, [styled(heading, "bold") for heading in headings])
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip_longest(*lines, fillvalue=Text())]
    return Text("\n").join(_padded(cells, widths, indent) for cells in lines)


def _padded(cells: list[Text], widths: list[int], indent: int) -> Text:
    row = Text(" " * indent)
    for cell, width in zip(cells, widths, strict=False):
        row.append_text(cell)
        row.append(" " * (width - cell_len(cell.plain) + _COLUMN_GAP))
    row.rstrip()
    return row


def _as_text(part: object) -> Text:
    return part if isinstance(part, Text) else styled(part)
