"""From what the user named to text: files, folders and standard input, in any encoding that kubectl reads."""

import codecs
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from readygate.errors import ReadygateError, UsageError

MANIFEST_LIMIT = 64 * 2**20
SNAPSHOT_LIMIT = 512 * 2**20
STANDARD_INPUT = "-"

_SUFFIXES = (".yaml", ".yml", ".json")
_BYTE_ORDER_MARKS = (  # UTF-32's starts with UTF-16's, so it comes first
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04")


class UnreadableError(ReadygateError):
    def __init__(self, file: str, problem: str, line: int | None = None) -> None:
        super().__init__(f"{file}:{line}: {problem}" if line else f"{file}: {problem}")
        self.problem = problem
        self.line = line


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    path: Path | None  # None is standard input
    found_in_folder: bool = False

    def read(self, limit: int) -> str:
        try:
            if self.path is None:
                data = sys.stdin.buffer.read(limit + 1)
            elif self.path.stat().st_size > limit:
                data = None
            else:
                with self.path.open("rb") as file:
                    data = file.read(limit + 1)  # a pipe has no size to ask for
        except OSError as error:
            raise UnreadableError(self.name, f"cannot be read: {error.strerror or error}") from error
        if data is None or len(data) > limit:
            raise UnreadableError(self.name, f"is over the limit of {limit / 2**20:g} MiB")
        if data.startswith(_ARCHIVES):
            raise UnreadableError(self.name, "is compressed: unpack it first")
        # As kubectl does, undecodable bytes are replaced: an old editor's accent in a comment must not stop a file.
        text = data.decode(_encoding_of(data), errors="replace")
        # Files that were joined have a byte order mark at the start of each.
        return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


def find_sources(names: Sequence[str]) -> list[Source]:
    """A file that is named twice is read once."""
    sources: dict[Path | None, Source] = {}
    for name in names:
        if not name:
            raise UsageError("a file's name is empty")
        path = Path(name)
        if name == STANDARD_INPUT:
            sources[None] = Source("(standard input)", None)
        elif not path.is_dir():
            sources[path.absolute()] = Source(name, path)
        elif files := list(_manifests_under(path)):
            for file in files:
                sources.setdefault(file.absolute(), Source(str(file), file, found_in_folder=True))
        else:
            raise UnreadableError(name, f"the folder has no file that ends in {', '.join(_SUFFIXES)}")
    return list(sources.values())


def _manifests_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in _SUFFIXES and not hidden and path.is_file():
            yield path


def _encoding_of(data: bytes) -> str:
    for marks, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(marks):
            return encoding
    # A manifest starts with an ASCII character, so a zero byte beside it gives UTF-16 away.
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data[:2].find(0), "utf-8")
