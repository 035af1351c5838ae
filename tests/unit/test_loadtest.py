"""The generator's script, the bare client's pace, and how figures are judged."""

import asyncio
import time
from collections import Counter
from xml.etree import ElementTree

import pytest

from loadtest.end_to_end.client import AT_A_TIME, within_rates
from loadtest.end_to_end.pods import BURST, worst_error
from loadtest.plots import Bar, bar_chart
from loadtest.results import Figure
from loadtest.synthetic.workload import TICKS_PER_SECOND, Simulation, Workload
from readygate.kube.resources import NODES, PODS
from tests.harness.virtual_time import in_virtual_time

SMALL = {"nodes": 50, "pods": 100, "tenants": 5, "gang_sizes": (2, 4), "heartbeats": 10, "failures": 2, "arrivals": 20}


def play(seed=1, seconds=6, **settings):
    simulation = Simulation(Workload(**SMALL | settings), seed, began_at=1e9)
    first = list(simulation.start())
    return first, [change for _ in range(seconds * TICKS_PER_SECOND) for change in simulation.tick()]


def test_a_seed_decides_the_changes():
    def keys(seed):
        return [(change.key, change.raw is None) for change in play(seed)[1]]

    assert keys(1) == keys(1) != keys(2)


def test_sizes_and_rates_are_as_set():
    first, later = play(gang_sizes=(2,), failures=0)
    kinds = Counter(change.resource for change in first)
    assert (kinds[NODES], kinds[PODS]) == (50, 100)
    arrived = {change.key for change in later if change.resource is PODS} - {change.key for change in first}
    assert len(arrived) == 6 * 20


def test_skew_favours_the_first_tenant():
    first, _ = play(seconds=0, pods=1000, tenant_skew=3)
    tenants = Counter(change.key.partition("/")[0] for change in first if change.resource is PODS)
    assert tenants["team-0"] > 700


@pytest.mark.parametrize(
    ("figure", "met"),
    [
        (Figure("s", [3, 30, 2], [2, 2, 9], at_most=1.5), True),
        (Figure("s", [3.1, 30, 2], [2, 2, 9], at_most=1.5), False),
        (Figure("MiB", [121], at_most=120), False),
        (Figure("events/s", [49], [100], at_least=0.5), False),
        (Figure("events/s", [50], [100], at_least=0.5), True),
    ],
)
def test_a_target_is_judged_on_medians(figure, met):
    assert figure.met is met


def test_a_plot_keeps_its_labels_as_text():
    chart = ElementTree.fromstring(bar_chart("a & b", [Bar("<one>", 1.5, 2, True)]))
    assert [each.text for each in chart if each.text] == ["a & b", "<one>", "1.50"]


@pytest.mark.parametrize(("capacity", "error"), [(1000, 0), (64, 0), (32, 50)])
@in_virtual_time
async def test_the_bare_client_keeps_each_rate_unless_the_server_cannot(capacity, error):
    rates, freed_at = {f"tenant-{number}": 2.0 for number in range(32)}, {}

    async def patch(tenant, number):
        await asyncio.sleep(AT_A_TIME / capacity)
        freed_at[f"{tenant}/{number}"] = time.monotonic()

    await within_rates([(tenant, number) for tenant in rates for number in range(40)], rates, BURST, patch)

    assert len(freed_at) == 32 * 40
    assert worst_error(freed_at, rates) == pytest.approx(error, abs=0.1)
