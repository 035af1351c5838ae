"""How quick the dashboard is at 5,000 nodes and 50,000 waiting pods: `python -m loadtest.dashboard`."""

import statistics
import time
from collections.abc import Callable

import urllib3

from readygate.explain import why
from readygate_dashboard.fleet import fleet_of
from readygate_dashboard.view import Snapshot, view_of
from tests.harness.chromium import checked_page, chromium
from tests.harness.dashboard import Served, busy_world

RUNS = 5
# Draws the page's own answer again with a tenth of the nodes changed, and lays the page out.
REDRAW = """async () => {
  const { showFleet } = await import("./static/fleet.js");
  const { fleet } = await (await fetch("api/view")).json();
  fleet.racks.flatMap((rack) => rack.nodes).forEach((node) => Math.random() < 0.1 && (node.gpus_used ^= 1));
  const started = performance.now();
  showFleet(fleet);
  document.body.getBoundingClientRect();
  return (performance.now() - started) / 1000;
}"""


def timed(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    started = clock()
    work()
    return clock() - started


def report(what: str, measure: Callable[[], float]) -> None:
    print(f"{what}: {statistics.median(measure() for _ in range(RUNS)) * 1000:.0f} ms")


def main() -> None:
    world, now = busy_world(racks=125, per_rack=40, waiting=50_000), time.time()
    facts = world.nodes.values(), world.pods.values(), world.rules.values()
    snapshot = Snapshot(now=now, world=world, complete_at={"pods": now})
    report("CPU for a view and its map", lambda: timed(lambda: (view_of(snapshot), fleet_of(*facts, "", now))))
    report("CPU for a queued pod's why", lambda: timed(lambda: why("pod", "research/wait-49999", world, now)))
    with Served(world).running() as served, chromium() as browser, checked_page(browser) as page:
        sent = urllib3.request("GET", served.url + "api/view", headers={"Accept-Encoding": "gzip"})
        print(f"a view on the wire: {int(sent.headers['Content-Length']) / 1000:.0f} kB")

        def load() -> None:
            page.goto(served.url)
            page.wait_for_selector(".rack")

        report("from the address to the drawn map", lambda: timed(load, time.monotonic))
        report("redrawing the map", lambda: page.evaluate(REDRAW))


if __name__ == "__main__":
    main()
