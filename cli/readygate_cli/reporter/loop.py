"""Check, report, wait."""

import asyncio
import signal
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import structlog
from prometheus_client import Counter, Gauge, Histogram

from readygate import __version__
from readygate.backoff import backoff
from readygate.kube import ApiError, Kube
from readygate.runtime.http import health_app, serve
from readygate_cli.reporter.checks import Check, Outcome
from readygate_cli.reporter.decisions import Thresholds
from readygate_cli.reporter.targets import Target

_CONFLICT_TRIES = 10

# Named as those of node-readiness-controller's reporter, so that its dashboards go on working.
_PREFIX = "node_readiness_reporter_"
BUILD = Gauge(_PREFIX + "build_info", "The reporter's version.", ["version"])
CHECK_SECONDS = Histogram(_PREFIX + "check_duration_seconds", "How long checks take.")
CHECKS = Counter(_PREFIX + "checks", "Checks: healthy, unhealthy or error.", ["result"])
WRITES = Counter(_PREFIX + "condition_writes", "Reports: success, skipped (nothing new) or error.", ["result"])

log = structlog.get_logger()


@dataclass
class Reporter:
    check: Check
    target: Target
    thresholds: Thresholds
    interval: float
    timeout: float
    _problem: str = "nothing has been reported yet"

    async def once(self, kube: Kube) -> Outcome:
        outcome = await self.check.run(self.timeout)
        await self._write(kube, outcome)
        return outcome

    async def until_stopped(self, kube: Kube, metrics_address: tuple[str, int] | None) -> None:
        """A stop leaves the last report in place, so that a rolling update of the reporters holds no node."""
        BUILD.labels(__version__).set(1)
        async with AsyncExitStack() as stack:
            if metrics_address:
                app = health_app(lambda: [self._problem] if self._problem else [])
                await stack.enter_async_context(serve(app, *metrics_address))
            rounds = asyncio.create_task(self._rounds(kube))
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, rounds.cancel)
            log.info("started", check=self.check.subject, target=str(self.target))
            with suppress(asyncio.CancelledError):
                await rounds
        log.info("stopped")

    async def _rounds(self, kube: Kube) -> None:
        while True:
            started = time.monotonic()
            with CHECK_SECONDS.time():
                outcome = await self.check.run(self.timeout)
            CHECKS.labels(outcome.result).inc()
            if believed := self.thresholds.settle(outcome):
                await self._report(kube, believed)
            await asyncio.sleep(started + self.interval - time.monotonic())

    async def _report(self, kube: Kube, outcome: Outcome) -> None:
        """After a failure the next round checks anew: an old outcome must not be written under a new heartbeat."""
        try:
            written = await self._write(kube, outcome)
        except ApiError as error:
            self._problem = f"cannot write the {self.target}: {error}"
            WRITES.labels("error").inc()
            log.warning("not reported", error=self._problem)
            return
        self._problem = ""
        WRITES.labels("success" if written else "skipped").inc()
        if written:
            log.info("reported", healthy=outcome.healthy, reason=outcome.reason, detail=outcome.message)

    async def _write(self, kube: Kube, outcome: Outcome) -> bool:
        for conflicts in range(1, _CONFLICT_TRIES):
            try:
                return await self.target.write(kube, outcome)
            except ApiError as error:
                if not error.conflict:
                    raise
            await asyncio.sleep(backoff(conflicts, first=0.02, longest=0.5))
        return await self.target.write(kube, outcome)
