"""What is wrong with a manifest, where, and what to do about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from readygate_cli.manifests import Document, FieldPath

Level = Literal["error", "warning", "advice"]

QUOTE_IT = "put it in quotes"


@dataclass(frozen=True, slots=True)
class Fault:
    """A finding that does not know its file yet."""

    path: FieldPath
    message: str
    fix: str = ""
    level: Level = "error"


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    level: Level
    file: str
    line: int | None = None
    document: int | None = None
    object: str = ""
    field: str = ""
    message: str
    fix: str = ""

    @classmethod
    def of(cls, document: Document, fault: Fault) -> "Finding":
        line, spelling = document.locate(fault.path)
        return cls(
            level=fault.level,
            file=document.source.name,
            line=line,
            document=document.number,
            object="/".join(filter(None, (document.kind, document.name)))[:320],
            field=field_name(fault.path),
            message=fault.message,
            fix=f'{QUOTE_IT}: "{spelling}"' if fault.fix == QUOTE_IT and spelling else fault.fix,
        )

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def text(self) -> str:
        subject = f"document {self.document} ({self.object})" if self.object else f"document {self.document}"
        parts = (subject if self.document else "", self.field, self.message)
        return ": ".join(filter(None, parts)) + (f". Fix: {self.fix}" if self.fix else "")


def field_name(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step[:320]}" for step in path).removeprefix(".")


def closest(word: str, choices: Iterable[str], cutoff: float = 0.75) -> str | None:
    """The choice that was probably meant. Case, dashes and underscores are the commonest slips, so they are free."""

    def plain(text: str) -> str:
        return text[:320].lower().replace("_", "").replace("-", "").strip()

    by_plain = {plain(choice): choice for choice in choices}
    return next((by_plain[match] for match in get_close_matches(plain(word), by_plain, 1, cutoff)), None)
