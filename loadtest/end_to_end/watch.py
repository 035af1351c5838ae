"""When objects were seen to change. Every time that a row reports ends at an event of a watch."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from readygate.errors import ReadygateError
from readygate.kube import Kube, ListWatch, Resource
from readygate.kube.client import Json

STALLED_AFTER = 60.0
GATED, FREE, UNSCHEDULABLE, BOUND, HELD = "gated", "free", "unschedulable", "bound", "held"


def pod_state(pod: Json) -> str:
    if pod["spec"].get("schedulingGates"):
        return GATED
    if pod["spec"].get("nodeName"):
        return BOUND
    was_refused = any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ()))
    return UNSCHEDULABLE if was_refused else FREE


def gate_state(pod: Json) -> str:
    return GATED if pod["spec"].get("schedulingGates") else FREE


def taint_state(key: str) -> Callable[[Json], str]:
    return lambda node: HELD if any(taint["key"] == key for taint in node["spec"].get("taints", ())) else FREE


class Watch:
    def __init__(self, state_of: Callable[[Json], str]) -> None:
        self.entered: dict[str, dict[str, float]] = defaultdict(dict)  # by state and key: the latest time
        self.counts: Counter[str] = Counter()
        self.listed = asyncio.Event()
        self._state_of = state_of
        self._states: dict[str, str] = {}

    def seen(self, key: str, raw: Json, listed: bool) -> None:
        state = self._state_of(raw)
        if state != self._states.get(key):
            self.gone(key)
            self._states[key] = state
            self.counts[state] += 1
            self.entered[state][key] = time.monotonic()

    def gone(self, key: str) -> None:
        if state := self._states.pop(key, None):
            self.counts[state] -= 1

    def proven(self, complete_at: float, unbroken_since: float) -> None:
        self.listed.set()

    async def reach(self, state: str, count: int) -> float:
        """Waits until so many objects are in the state, and returns when the last of them entered it."""
        last, changed_at = self.counts[state], time.monotonic()
        while self.counts[state] != count:
            if self.counts[state] != last:
                last, changed_at = self.counts[state], time.monotonic()
            elif time.monotonic() - changed_at > STALLED_AFTER:
                raise ReadygateError(f"{last} objects are {state}, not {count}, and none has changed for a minute")
            await asyncio.sleep(0.02)
        return max(self.entered[state].values(), default=0.0)


@asynccontextmanager
async def watching(
    kube: Kube, resource: Resource, state_of: Callable[[Json], str], namespace: str = "", labels: str = ""
) -> AsyncIterator[Watch]:
    watch = Watch(state_of)
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(ListWatch(kube, resource, watch, namespace, labels, gathers=False).run())
        await watch.listed.wait()
        yield watch
        task.cancel()
