"""The four kinds of check. An outcome is in our own words: nothing that the checked thing says is copied into it."""

import asyncio
import contextlib
import os
import signal
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL
from typing import Literal

import aiohttp
from yarl import URL

from readygate import __version__
from readygate.api.values import format_duration
from readygate.errors import UsageError


@dataclass(frozen=True, slots=True)
class Outcome:
    result: Literal["healthy", "unhealthy", "error"]  # error: the check got no answer
    reason: str
    message: str  # the same from one run to the next, since a change in it costs a write

    @property
    def healthy(self) -> bool:
        return self.result == "healthy"


class Check(ABC):
    subject: str
    error_reason: str

    async def run(self, timeout: float) -> Outcome:
        try:
            async with asyncio.timeout(timeout):
                return await self._attempt()
        except TimeoutError:
            problem = f"gave no answer in {format_duration(timeout)}"
        except (OSError, aiohttp.ClientError, UnicodeError) as error:
            problem = f"failed: {_cause(error)}"
        return Outcome("error", self.error_reason, f"{self.subject} {problem}")

    @abstractmethod
    async def _attempt(self) -> Outcome: ...


def _cause(error: Exception) -> str:
    """Not the error's own text, which can quote a malformed response."""
    number = getattr(error, "errno", None)
    is_plain = isinstance(number, int) and number > 0 and not isinstance(error, aiohttp.ClientSSLError)
    return os.strerror(number) if number and is_plain else type(error).__name__


class HttpCheck(Check):
    error_reason = "EndpointConnectionError"

    def __init__(self, endpoint: str) -> None:
        try:
            self._url = URL(endpoint)
        except ValueError:
            self._url = URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise UsageError("--http (CHECK_ENDPOINT) must be a URL such as http://127.0.0.1:9400/healthz")
        self.subject = f"GET {self._url.with_user(None).with_query(None).with_fragment(None)}"  # those may be secret

    async def _attempt(self) -> Outcome:
        headers = {"User-Agent": f"readygate-report/{__version__}"}
        async with (
            aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as session,
            session.get(self._url, allow_redirects=False) as response,
        ):
            message = f"{self.subject} answered {response.status}"
            if 200 <= response.status < 300:
                return Outcome("healthy", "EndpointOK", message)
            return Outcome("unhealthy", "EndpointNotReady", message)


class TcpCheck(Check):
    error_reason = "PortClosed"

    def __init__(self, address: str) -> None:
        host, self._port = split_address(address, "--tcp (CHECK_TCP)")
        self._host = host or "127.0.0.1"
        self.subject = f"TCP {address}"

    async def _attempt(self) -> Outcome:
        _, writer = await asyncio.open_connection(self._host, self._port)
        writer.close()
        return Outcome("healthy", "PortOpen", f"{self.subject} accepts connections")


class FileCheck(Check):
    error_reason = "FileUnreadable"

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self.subject = f"file {path}"

    async def _attempt(self) -> Outcome:
        try:
            await asyncio.to_thread(self._path.stat)  # a mount can hang
        except (FileNotFoundError, NotADirectoryError):
            return Outcome("unhealthy", "FileMissing", f"{self.subject} is missing")
        return Outcome("healthy", "FileExists", f"{self.subject} exists")


class CommandCheck(Check):
    error_reason = "CommandError"

    def __init__(self, words: list[str]) -> None:
        self._words = words
        self._process: asyncio.subprocess.Process | None = None
        self.subject = f"command {words[0]}"  # its arguments may be secret

    async def _attempt(self) -> Outcome:
        if self._process:
            await self._process.wait()  # one that is stuck in a driver survives SIGKILL: never pile up more
        process = self._process = await asyncio.create_subprocess_exec(
            *self._words, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
        )
        try:
            code = await process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # with whatever it has started
        message = f"{self.subject} exited with {code}" if code >= 0 else f"{self.subject} died of signal {-code}"
        return Outcome("unhealthy", "CommandFailed", message) if code else Outcome("healthy", "CommandOK", message)


def split_address(address: str, setting: str) -> tuple[str, int]:
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 2**16) or "/" in host:
        raise UsageError(f"{setting} must be HOST:PORT or :PORT, not {address[:80]!r}")
    return host.strip("[]"), int(port)
