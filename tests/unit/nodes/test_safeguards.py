"""Single cases of the node path, on a fake clock."""

import json

import orjson
import pytest

from readygate.decisions.conditions import Clock
from readygate.decisions.node_plan import plan_node
from readygate.events.heartbeats import snapshot_node
from readygate.events.project import project_rule
from readygate_rule_evaluator.fleet import Fleet
from readygate_rule_evaluator.rule_status import summarize
from readygate_taint_writer.patch import still_holds
from tests.harness import objects
from tests.harness.objects import DRIVER_READY
from tests.unit.nodes.bench import Bench


def running(**rule):
    """One healthy, released node under the rule "r"."""
    bench = Bench()
    bench.add_node("n")
    bench.report("n", True)
    bench.add_rule("r", **rule)
    bench.wait(1)
    assert not bench.held("r")
    return bench


@pytest.mark.parametrize(
    ("required", "default", "reported", "is_held"),
    [
        ("True", None, None, True),
        ("True", "True", None, False),
        ("True", "True", "Unknown", True),
        ("False", "False", None, False),
        ("False", None, True, True),
        ("Unknown", None, None, False),
    ],
)
def test_a_missing_condition_counts_as_its_default(required, default, reported, is_held):
    bench = Bench()
    bench.add_node("n")
    if reported is not None:
        bench.report("n", reported)
    bench.add_rule("r", [{"type": DRIVER_READY, "requiredStatus": required, "defaultStatus": default}])
    assert bool(bench.settle().held("r")) == is_held


def test_a_healthy_fleet_costs_no_write():
    bench = running(safeguards={"maxAge": "10m", "maxHeld": 1, "holdAfter": "1m", "releaseAfter": "1m"})
    for _ in range(5):
        bench.report("n", True)
        bench.wait(1)
    assert bench.writes == []


@pytest.mark.parametrize(("safeguards", "held_after"), [({}, 10), ({"onStale": "FailOpen", "failOpenFor": "5s"}, 15)])
@pytest.mark.parametrize("heartbeat", [0, 86400])
def test_a_silent_reporter_is_trusted_for_just_so_long(safeguards, held_after, heartbeat):
    bench = running(safeguards={"maxAge": "10s", **safeguards})
    bench.report("n", True, heartbeat=heartbeat)
    bench.settle().wait(held_after - 1)
    assert not bench.held("r")
    bench.wait(1)
    assert bench.held("r")
    bench.restart()
    bench.wait(3)
    assert bench.held("r"), "a restart must not make the same heartbeat fresh again"


def test_a_heartbeat_voids_a_verdict_that_rests_on_staleness():
    bench = running(safeguards={"maxAge": "2s"})
    stale = orjson.loads(orjson.dumps(bench.nodes["n"]))
    bench.wait(2)
    (verdict,) = bench.writes
    assert still_holds(verdict, stale)
    stale["status"]["conditions"][0]["lastHeartbeatTime"] = "2030-01-01T00:00:00Z"
    assert not still_holds(verdict, stale)


def test_a_flap_during_our_outage_restarts_release_after():
    bench = running(safeguards={"releaseAfter": "10s"})
    for status in (False, True):
        bench.report("n", status)
        bench.wait(1)
    for status in (False, True):  # unseen
        bench.now += 30
        bench.report("n", status)
    bench.restart()
    bench.settle().wait(9)
    assert bench.held("r")
    bench.wait(1)
    assert not bench.held("r")


def test_going_between_false_and_unknown_does_not_put_off_hold_after():
    bench = running(safeguards={"holdAfter": "4s"})
    for status in (False, "Unknown", False, "Unknown"):
        bench.report("n", status)
        assert not bench.settle().held("r")
        bench.wait(1)
    assert bench.held("r")


def test_conditions_that_fail_in_turns_do_not_put_off_hold_after():
    bench = Bench()
    bench.add_node("n")
    bench.add_rule("r", ["A", "B"], safeguards={"holdAfter": "5s"})
    for failing, healed in ("AB", "BA", "AB"):
        bench.report("n", False, failing)
        bench.report("n", True, healed)
        bench.settle().wait(2)
    assert bench.held("r")


def test_the_edit_that_adds_max_held_already_spares_nodes_that_are_newer_than_the_rule():
    bench = Bench()
    bench.add_rule("r")
    bench.wait(1)
    for index in range(5):
        bench.add_node(f"n{index}")
        bench.report(f"n{index}", True)
    bench.settle().rules["r"]["spec"] |= objects.rule("r", ["example.com/New"], safeguards={"maxHeld": 2})["spec"]
    assert len(bench.settle().held("r")) == 2


def test_a_restart_does_not_revive_the_last_heartbeat_of_a_reporter_whose_clock_ran_ahead():
    bench = running(safeguards={"maxAge": "10s"})
    bench.report("n", True, heartbeat=5)
    bench.settle().wait(11)
    bench.restart()
    assert bench.settle().held("r")
    bench.report("n", True, heartbeat=5)
    assert not bench.settle().held("r")


def test_a_report_from_between_two_reboots_does_not_count_after_a_restart():
    bench = running(conditions=[DRIVER_READY], safeguards={"rearmOnReboot": True, "releaseAfter": "5s"})
    for boot in ("first", "second", "third"):
        bench.report("n", True)
        bench.wait(1)
        bench.nodes["n"]["status"]["nodeInfo"] = {"bootID": boot}
        bench.wait(1)
    bench.restart()
    bench.wait(10)
    assert bench.held("r")


def test_a_taint_put_back_is_lifted_though_the_bootstraps_reporter_has_exited():
    bench = running(mode="bootstrap-only", safeguards={"maxAge": "2s"})
    bench.wait(5)
    bench.nodes["n"]["spec"]["taints"] = [{"key": objects.rule_taint("r"), "effect": "NoSchedule"}]
    assert not bench.settle().held("r")


def test_an_adopted_taint_to_which_somebody_gives_a_value_is_theirs():
    taint = {"key": objects.rule_taint("r"), "effect": "NoSchedule"}
    bench = running(taint=taint | {"value": "ours"})
    bench.report("n", False)
    bench.nodes["n"]["spec"]["taints"] = [taint]
    bench.settle().nodes["n"]["spec"]["taints"] = [taint | {"value": "theirs"}]
    bench.report("n", True)
    assert bench.settle().held("r")


def test_a_finished_bootstrap_does_not_keep_another_rules_taint():
    bench = running(mode="bootstrap-only")
    bench.report("n", False)
    bench.add_rule("other", ["B"], taint=bench.rules["r"]["spec"]["taint"])
    assert bench.settle().held("r")
    bench.report("n", True, "B")
    assert not bench.settle().held("r")


def test_a_report_made_during_our_outage_counts_after_a_reboot():
    bench = running(safeguards={"rearmOnReboot": True, "maxHeld": 0})
    for boot in ("first", "second"):
        bench.nodes["n"]["status"]["nodeInfo"] = {"bootID": boot}
        bench.wait(1)
    bench.restart()
    assert bench.settle().held("r"), "maxHeld does not spare a rebooted node, and a restart is no report"
    bench.now += 5
    bench.report("n", True)
    bench.restart()
    assert not bench.settle().held("r")


def test_a_taint_put_back_on_a_bootstrapped_node_stays_while_the_node_fails():
    bench = running(mode="bootstrap-only")
    bench.report("n", False)
    bench.nodes["n"]["spec"]["taints"] = [{"key": objects.rule_taint("r"), "effect": "NoSchedule"}]
    assert bench.settle().held("r")
    bench.report("n", True)
    assert not bench.settle().held("r")


def test_a_hold_passes_from_rule_to_rule_without_a_gap():
    bench, taint = Bench(), {"key": objects.rule_taint("shared"), "effect": "NoSchedule"}
    bench.add_node("n", {"pool": "a"})
    for pool in "ab":
        bench.add_rule(pool, selector={"pool": pool}, taint=taint | {"value": pool})
    bench.settle().nodes["n"]["metadata"]["labels"]["pool"] = "b"
    assert bench.settle().held("shared")
    assert not any(verdict.lift for verdict in bench.writes)
    bench.report("n", True)
    assert not bench.settle().held("shared")


def test_the_taint_of_a_rule_that_we_do_not_know_goes_only_once_our_facts_are_newer_than_it():
    bench = running()
    bench.report("n", False)
    bench.settle()
    node, now = snapshot_node(bench.nodes["n"], {}, bench.now), bench.now
    assert plan_node(node, {}, Clock(now + 60, now + 1)).verdict is None
    assert plan_node(node, {}, Clock(now + 60, now + 60), unreadable_rules={"r"}).verdict is None
    assert plan_node(node, {}, Clock(now + 60, now + 60)).verdict.lift == node.taints


@pytest.mark.parametrize("is_extreme", [False, True])
def test_the_status_of_a_rule_over_5000_nodes_is_small_and_puts_held_nodes_first(is_extreme):
    kinds = [f"{index}{'c' * 300}" for index in range(32)] if is_extreme else [DRIVER_READY]
    rule, nodes = project_rule(objects.rule("r", kinds)), {}
    for index in range(5000):
        name = f"node-{index:04}".ljust(253 if is_extreme else 0, "x")
        value = {4999: "", 4998: ""}.get(index, "theirs" if is_extreme and index < 500 else None)
        taints = [] if value is None else [{"key": objects.rule_taint("r"), "effect": "NoSchedule", "value": value}]
        nodes[name] = snapshot_node(objects.node(name, conditions={DRIVER_READY: True}, taints=taints), {}, 0.0)
    rule = type(rule)(
        name="r", uid="u", spec=rule.spec.but(taint=rule.spec.taint.but(value="ours"), dry_run=is_extreme)
    )
    fleet = Fleet(nodes, {"r": rule})
    fleet.rule_changed("r")
    list(fleet.judge(Clock(1.0, 1.0), 5000))
    status = summarize(rule, fleet, {}, 1.0).status
    assert len(json.dumps(status.to_json(), separators=(",", ":"))) < 64 * 1024
    assert (status.counts.matched, status.counts.held, status.truncated) == (5000, 2, True)
    assert [each.node_name[:9] for each in status.node_evaluations[:2]] == ["node-4998", "node-4999"]
    assert is_extreme or len(status.node_evaluations) == len(status.applied_nodes) == 100
