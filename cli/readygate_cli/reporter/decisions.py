"""What to report, and whether it needs a write. No I/O."""

from dataclasses import dataclass
from typing import Any

from readygate.api.values import format_time
from readygate.events.project import Raw, boot_id_of, conditions_of, time_of
from readygate.events.watermark import CLOCK_SKEW
from readygate_cli.reporter.checks import Outcome

_LONGEST_MESSAGE = 1024


@dataclass
class Thresholds:
    """An outcome is believed once it has come this many times in a row."""

    successes: int = 1
    failures: int = 1
    _believed: Outcome | None = None
    _last_healthy: bool | None = None
    _streak: int = 0

    def settle(self, outcome: Outcome) -> Outcome | None:
        """None until the first is believed: a reporter that has only just started vouches for nothing."""
        self._streak = self._streak + 1 if outcome.healthy == self._last_healthy else 1
        self._last_healthy = outcome.healthy
        confirms = self._believed is not None and self._believed.healthy == outcome.healthy
        if confirms or self._streak >= (self.successes if outcome.healthy else self.failures):
            self._believed = outcome
        return self._believed


def reported_node(
    node: Raw, condition_type: str, outcome: Outcome, source: str, heartbeat: float, now: float
) -> dict[str, Any] | None:
    """The node with this one condition set and all else as it was, or None if it says so already."""
    # With the boot in the message, the first check after a reboot is a change: rearmOnReboot waits for that write.
    origin = f"{source}, boot {boot_id[:8]}" if (boot_id := boot_id_of(node)) else source
    old = conditions_of(node).get(condition_type, {})
    new = {"status": str(outcome.healthy), "reason": outcome.reason, "message": _message(outcome, origin)}
    age = now - time_of(old, "lastHeartbeatTime")
    if new.items() <= old.items() and -CLOCK_SKEW <= age < heartbeat:
        return None
    since = old.get("lastTransitionTime") if old.get("status") == new["status"] else None
    times = {"lastHeartbeatTime": format_time(now), "lastTransitionTime": since or format_time(now)}
    status = node.get("status") or {}
    conditions = list(status.get("conditions") or ())
    index = conditions.index(old) if old else len(conditions)
    conditions[index : index + 1] = [{**old, "type": condition_type, **new, **times}]
    return {**node, "status": {**status, "conditions": conditions}}


def reported_spec(
    spec: Raw, outcome: Outcome, source: str, heartbeat: float, ttl: float, now: float
) -> dict[str, Any] | None:
    """A Signal's new spec, or None if it says so already. Its heartbeat is a later expiry."""
    new = {"ready": outcome.healthy, "message": _message(outcome, source)}
    age = now - (time_of(spec, "expiresAt") - ttl)
    if new.items() <= spec.items() and -CLOCK_SKEW <= age < heartbeat:
        return None
    return {**spec, **new, "expiresAt": format_time(now + ttl, "milliseconds")}


def _message(outcome: Outcome, source: str) -> str:
    signature = f" (reported by {source[:300]})"
    return outcome.message[: _LONGEST_MESSAGE - len(signature)] + signature
