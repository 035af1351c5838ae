"""What a request to the API server can end in."""

from http import HTTPStatus

import orjson

from readygate.errors import ReadygateError

NO_ANSWER = 0


class ApiError(ReadygateError):
    """A refusal, or with status `NO_ANSWER`, a timeout or a broken connection."""

    def __init__(self, status: int, message: str, reason: str = "", retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.reason = reason or ("NoAnswer" if status == NO_ANSWER else f"Http{status}")
        self.retry_after = retry_after

    @classmethod
    def from_response(cls, status: int, body: bytes, retry_after: str = "") -> "ApiError":
        try:
            document = orjson.loads(body)
            message, reason = str(document["message"]), str(document.get("reason", ""))
        except (orjson.JSONDecodeError, KeyError, TypeError):
            message, reason = f"the API server answered {status}: {body[:200].decode(errors='replace').strip()}", ""
        return cls(status, message, reason, min(float(retry_after), 60.0) if retry_after.isdigit() else 0.0)

    @property
    def not_found(self) -> bool:
        return self.status == HTTPStatus.NOT_FOUND

    @property
    def conflict(self) -> bool:
        return self.status == HTTPStatus.CONFLICT

    @property
    def result(self) -> str:
        """As a metric's label. Only `failed` is anybody's fault."""
        return "conflict" if self.conflict else "gone" if self.not_found else "failed"

    @property
    def outcome_unknown(self) -> bool:
        """The write may have been applied, or may still be."""
        return self.status == NO_ANSWER or (self.status >= 500 and "failed calling webhook" not in self.message)
