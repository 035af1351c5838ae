"""The dashboard's page in headless Chromium, on facts that are built here."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from readygate.explain import World
from tests.harness.chromium import checked_page, chromium
from tests.harness.dashboard import HEALTHY, Served, busy_world, gpu_node

MARKUP = '<img src="x" id="injected"></td><b>bold</b>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with checked_page(browser) as page:
        yield page


@pytest.fixture
def served(page):
    with Served(busy_world(owner=MARKUP)).running() as served:
        served.reason = MARKUP
        page.goto(served.url)
        expect(page.locator("#liveness")).to_have_text("Live")
        yield served


def focused(page):
    return page.locator(":focus").get_attribute("aria-label").partition(":")[0]


def test_every_section_shows_its_facts_and_what_users_wrote_stays_text(page, served):
    shown = {
        "totals": "GPUs in use 48 of 96",
        "waiting": "QuotaExceeded 15 SignalMissing 5 Gang 4",
        "ages": "<10s 0 <1m 4 <5m 7 <15m 9 <1h 3 <6h 1 6h+ 0",
        "groups": "rack-0 fits 3 of 4",
        "tenants": "ml 24 15 0 8 2 of 50 48 of 48 nvidia.com/gpu",
        "rules": "gpu-driver continuous 12 1 0 gpu-1 12 min",
        "policies": MARKUP,
        "audit": MARKUP,
        "pipeline": "taint-writer Healthy 1",
    }
    for section, text in shown.items():
        expect(page.locator(f"#{section}")).to_contain_text(text, use_inner_text=True)
    marks = page.locator("#legend .node").evaluate_all("all => all.map(e => getComputedStyle(e, '::after').content)")
    assert len(set(marks)) == 5, "each state must show without its colour"

    page.locator("#policies").get_by_role("link", name="research/wait-0").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"owner: {MARKUP}")
    expect(page.get_by_role("dialog")).to_contain_text("readygate signal set staged -n research")
    assert page.locator("#injected").count() == 0


def test_the_map_works_by_keyboard_and_keeps_the_focus_as_the_fleet_changes(page, served):
    page.get_by_label("Racks by").focus()
    for key, node in (("Tab", 0), ("ArrowDown", 4), ("ArrowRight", 5), ("n", 6), ("End", 11), ("n", 1)):
        page.keyboard.press(key)
        assert focused(page) == f"gpu-{node}"
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("DriverReady")
    page.keyboard.press("Escape")
    assert focused(page) == "gpu-1"

    changed = {"gpu-1": gpu_node("gpu-1", "rack-0"), "added": gpu_node("added", "rack-0")}
    served.world = replace(served.world, nodes=served.world.nodes | changed)
    expect(page.locator(":focus")).to_have_accessible_name("gpu-1: Ready, 0 of 8 GPUs in use")
    page.keyboard.press("Tab")
    assert page.locator("#map :focus").count() == 0


def test_a_reader_chooses_the_racks_and_asks_about_anything(page, served):
    racks, dialog = page.locator(".rack-name"), page.get_by_role("dialog")
    page.get_by_label("Racks by").select_option("pool")
    expect(racks).to_have_text(["gpu"])
    questions = {"podgroup/research/train": "What to do", "pod/research/gone": "no such object", "gpu-1": "node/NAME"}
    questions["pod/research/run-0"] = "Bound"
    for question, answer in questions.items():
        page.get_by_role("textbox").fill(question)
        page.keyboard.press("Enter")
        expect(dialog).to_contain_text(answer)
        page.keyboard.press("Escape")
    page.goto(f"{served.url}?rack=pool&shared#why/node/gpu-1")
    expect(dialog).to_contain_text("gpu-driver")
    expect(racks).to_have_text(["gpu"])


def test_a_narrow_screen_needs_no_sideways_scrolling(page, served):
    page.set_viewport_size({"width": 360, "height": 740})
    too_wide = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.ariaLabel ?? e.tagName)"
    assert page.locator("html, #map, .scrolls").evaluate_all(too_wide) == []


def test_it_says_when_it_is_empty_stale_or_cut_off_and_recovers(page):
    served, notice = Served(World(health=HEALTHY)), page.locator("#notice")
    served.lag = 600
    with served.running():
        page.goto(served.url)
        expect(notice).to_contain_text("stale: it was last complete 10 min ago (behind: nodes)")
        expect(page.locator("#fleet")).to_contain_text("The cluster has no nodes")
        expect(page.locator("#waiting")).to_contain_text("No pod waits")
    expect(notice).to_contain_text("server does not answer. What you see is from")
    expect(page).to_have_title("Disconnected: Readygate")
    served.lag = 0
    with served.running():
        expect(page.locator("#liveness")).to_have_text("Live")
        expect(notice).to_be_hidden()


def test_5000_nodes_are_all_drawn_and_50000_waiting_pods_are_summed_up(page):
    with Served(busy_world(racks=125, per_rack=40, waiting=50_000)).running() as served:
        page.goto(served.url)
        expect(page.locator("#totals")).to_contain_text("50,004")
        assert page.locator("#map .node").count() == 5000
        assert page.locator("main *:not(#map *)").count() < 500
        page.locator("#map [tabindex='0']").focus()
        page.keyboard.press("End")
        page.keyboard.press("Shift+N")
        assert focused(page) == "gpu-4958"
        expect(page.locator(":focus")).to_be_in_viewport()
        page.locator("#troubled-only").check()
        assert 0 < page.locator(".rack").count() < 125
