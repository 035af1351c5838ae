"""Failures that a person can fix. They are shown as one line, never as a traceback."""

from pydantic import ValidationError


class ReadygateError(Exception):
    exit_code = 1


class UsageError(ReadygateError):
    exit_code = 2


def describe_invalid(error: ValidationError, prefix: str = "") -> str:
    """The first few faults of a document, each with its field and without the input, which may be secret or huge."""
    faults = []
    for fault in error.errors(include_url=False, include_input=False)[:3]:
        path = prefix + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
        text = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{path.lstrip('.')}: {text}" if path else text)
    return "; ".join(faults)
