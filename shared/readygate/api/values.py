"""Durations, times and other scalars, in the forms that Kubernetes writes them."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, WithJsonSchema

from readygate.scheduling.parse import parse_time

_UNITS = {"h": 3600.0, "m": 60.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_TERM = r"([0-9]{1,9}(\.[0-9]{1,9})?)(ns|us|µs|ms|s|m|h)"
_DURATION = rf"^(0|({_TERM})+)$"
_CENTURY = 100 * 365 * 86400.0  # longer means the same, and would not survive a round trip
_LAST_WRITABLE_TIME = 253402300799.0  # the end of the year 9999

_NAME_PART = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_SUBDOMAIN = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
QUALIFIED_NAME = rf"^({_SUBDOMAIN}/)?{_NAME_PART}$"


def parse_duration(text: object) -> float:
    """Seconds, from Go's form."""
    if not isinstance(text, str) or len(text) > 64 or not re.fullmatch(_DURATION, text):
        raise ValueError(f"{str(text)[:64]!r} is not a duration such as 500ms, 90s or 1h30m")
    seconds = sum(float(number) * _UNITS[unit] for number, _, unit in re.findall(_TERM, text))
    return seconds and min(max(seconds, _UNITS["ns"]), _CENTURY)


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(max(seconds, 0.0), 9), 60)
    hours, minutes = divmod(int(minutes), 60)
    terms = ((str(hours), "h"), (str(minutes), "m"), (f"{rest:.9f}".rstrip("0").rstrip("."), "s"))
    return "".join(number + unit for number, unit in terms if number != "0") or "0s"


def format_time(moment: float, precision: str = "seconds") -> str:
    when = datetime.fromtimestamp(min(moment, _LAST_WRITABLE_TIME), UTC)
    return when.isoformat(timespec=precision).replace("+00:00", "Z")


def _read_time(value: object) -> object:
    return parse_time(value) if isinstance(value, str) else value


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("must be longer than 0s")
    return seconds


def checks(*rules: tuple[str, str]) -> dict[str, Any]:
    """CEL rules for the API server, as (rule, message) pairs. The model beside them checks the same offline."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in rules]}


IMMUTABLE = ("self == oldSelf", "is immutable: make a new object instead")

_DURATION_SCHEMA = {"type": "string", "maxLength": 64, "pattern": _DURATION}
_TIME_SCHEMA = WithJsonSchema({"type": "string", "format": "date-time"})

Duration = Annotated[
    float, BeforeValidator(parse_duration), PlainSerializer(format_duration), WithJsonSchema(_DURATION_SCHEMA)
]
PositiveDuration = Annotated[
    Duration,
    AfterValidator(_positive),
    WithJsonSchema(_DURATION_SCHEMA | checks(("self.matches('[1-9]')", "must be longer than 0s"))),
]
_Moment = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_read_time), _TIME_SCHEMA]
Time = Annotated[_Moment, PlainSerializer(lambda moment: format_time(moment), return_type=str)]
PreciseTime = Annotated[_Moment, PlainSerializer(lambda moment: format_time(moment, "milliseconds"), return_type=str)]

QualifiedName = Annotated[str, Field(max_length=316, pattern=QUALIFIED_NAME)]
LabelValue = Annotated[str, Field(max_length=63, pattern=rf"^({_NAME_PART})?$")]
ObjectName = Annotated[str, Field(max_length=253, pattern=rf"^{_SUBDOMAIN}$")]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
PositiveCount = Annotated[int, Field(ge=1, le=2**31 - 1)]

INT_OR_STRING: dict[str, Any] = {"x-kubernetes-int-or-string": True, "anyOf": [{"type": "integer"}, {"type": "string"}]}
