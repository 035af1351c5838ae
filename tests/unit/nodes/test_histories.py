"""Random histories of rules, labels, conditions and restarts, against a model that keeps everything in memory."""

import random
from dataclasses import dataclass

import pytest

from tests.harness.objects import annotations_of, rule_taint, taints_of
from tests.unit.nodes.bench import Bench

KINDS = ("example.com/A", "example.com/B")
THEIRS = {"key": "example.com/theirs", "effect": "NoSchedule"}


@dataclass
class Pair:
    """What the model knows of one rule on one node."""

    released: bool
    held: bool = False
    done: bool = False
    streak_since: float | None = None


class Model:
    def __init__(self, bench):
        self.bench = bench
        self.pairs = {}
        self.reports = {}  # by node and kind: the status, and when it was last reported
        self.changed_at = {}

    def step(self):
        bench = self.bench
        for rule_name, rule in bench.rules.items():
            for name, node in bench.nodes.items():
                is_older = node["metadata"]["creationTimestamp"] <= rule["metadata"]["creationTimestamp"]
                pair = self.pairs.setdefault((rule["metadata"]["uid"], node["metadata"]["uid"]), Pair(is_older))
                is_selected = node["metadata"]["labels"]["pool"] == rule["spec"]["nodeSelector"]["matchLabels"]["pool"]
                if "deletionTimestamp" in rule["metadata"]:
                    pair.held = False
                elif is_selected:
                    self._judge(pair, rule["spec"], name)
                elif pair.held:
                    pair.held, pair.released, pair.streak_since = False, is_older, None
                yield rule_name, name, pair.held

    def report(self, name, kind, status):
        before = self.reports.get((name, kind), (None, 0))[0]
        self.reports[name, kind] = status, self.bench.now
        if status != before:
            self.changed_at[name, kind] = self.bench.now
            if before is True:
                self.count_anew(name, kind)

    def count_anew(self, name, kind):
        """The condition may have passed until its last change, so a delay counts from there."""
        for rule in self.bench.rules.values():
            pair = self.pairs.get((rule["metadata"]["uid"], self.bench.nodes[name]["metadata"]["uid"]))
            if pair and pair.streak_since and rule["spec"]["conditions"][0]["type"] == kind:
                pair.streak_since = max(pair.streak_since, self.changed_at[name, kind])

    def _judge(self, pair, spec, name):
        guards, now = spec["safeguards"], self.bench.now
        results = [self._passes(name, each["type"], guards.get("maxAge")) for each in spec["conditions"]]
        combine = any if spec["conditionPolicy"] == "anyOf" else all
        passes, may_pass = combine(each is True for each in results), combine(each is not False for each in results)
        if pair.done or (not pair.held and may_pass and not passes and pair.released):
            return
        if not pair.held and not passes and not pair.released:
            pair.held = True
        elif passes == pair.held:  # it is due to change
            pair.streak_since = pair.streak_since or now
            if now - pair.streak_since >= seconds(guards["releaseAfter" if pair.held else "holdAfter"]):
                pair.held, pair.streak_since = not pair.held, None
        else:
            pair.streak_since = None
        if passes and not pair.held:
            pair.released, pair.done = True, spec["enforcementMode"] == "bootstrap-only"

    def _passes(self, name, kind, max_age):
        """None: too old to count, while we have not watched long enough to blame the reporter."""
        status, reported_at = self.reports.get((name, kind), (None, 0))
        if status is not True or not max_age or self.bench.now < reported_at + seconds(max_age):
            return status is True
        return False if self.bench.now >= self.bench.watching_since + seconds(max_age) else None


def seconds(text):
    return int(text[:-1])


def random_rule(dice, with_delays):
    safeguards = {"holdAfter": "0s", "releaseAfter": "0s"}
    if with_delays:
        safeguards = {name: f"{dice.choice((0, 2, 3))}s" for name in safeguards}
    if dice.random() < 0.5:
        safeguards["maxAge"] = "5s"
    return {
        # With delays, one condition: with several, the product may wait longer than it must, and never less long.
        "conditions": dice.sample(KINDS, 1 if with_delays else dice.randint(1, 2)),
        "selector": {"pool": dice.choice("aab")},
        "mode": dice.choice(("continuous", "continuous", "bootstrap-only")),
        "conditionPolicy": dice.choice(("allOf", "anyOf")),
        "safeguards": safeguards,
    }


@pytest.mark.parametrize("seed", range(24))
def test_the_taints_are_always_those_of_the_model(seed):
    dice, bench, with_delays = random.Random(seed), Bench(), seed % 2
    model, changes = Model(bench), 0
    for _ in range(150):
        name, rule, roll = f"n{dice.randrange(3)}", f"r{dice.randrange(3)}", dice.random()
        if name not in bench.nodes or roll < 0.03:
            bench.add_node(name, {"pool": dice.choice("aab")}, taints=[THEIRS])
            model.reports = {key: report for key, report in model.reports.items() if key[0] != name}
        elif rule not in bench.rules:
            bench.add_rule(rule, **random_rule(dice, with_delays))
        elif roll < 0.06:
            bench.delete_rule(rule)
        elif roll < 0.12 and not with_delays:
            bench.nodes[name]["metadata"]["labels"]["pool"] = dice.choice("ab")
        elif roll < 0.18:
            bench.restart()
            for key in model.reports:
                model.count_anew(*key)
        elif roll < 0.65:
            kind, status = dice.choice(KINDS), dice.choice((True, True, True, False, "Unknown"))
            bench.report(name, status, kind)
            model.report(name, kind, status)
        else:
            bench.now += 1
        expected, writes = list(model.step()), len(bench.writes)
        bench.settle()
        changes += len(bench.writes) - writes
        for rule, name, is_held in expected:
            assert (rule_taint(rule) in taints_of(bench.nodes[name])) == is_held, (rule, name, bench.now)
        assert all(THEIRS in node["spec"]["taints"] for node in bench.nodes.values())
    assert changes > 5


@pytest.mark.parametrize("seed", range(8))
def test_max_held_is_never_passed_and_never_left_unused(seed):
    dice, bench = random.Random(seed), Bench()
    healthy = dict.fromkeys((f"n{index}" for index in range(8)), True)
    for name in healthy:
        bench.add_node(name)
        bench.report(name, True)
    bench.add_rule("capped", safeguards={"maxHeld": "30%"})
    for _ in range(60):
        for name in dice.sample(sorted(healthy), dice.randint(1, 5)):
            healthy[name] = dice.random() < 0.5
            bench.report(name, healthy[name])
        if dice.random() < 0.2:
            bench.restart()
        failing = {name for name, is_healthy in healthy.items() if not is_healthy}
        held = bench.settle().held("capped")
        assert held <= failing and len(held) == min(len(failing), 3)
    assert not any("bootstrap" in key for node in bench.nodes.values() for key in annotations_of(node))


@pytest.mark.parametrize("seed", range(30))
def test_after_overlaps_edits_and_foreign_taints_the_writes_come_to_an_end(seed):
    dice, bench = random.Random(seed), Bench()
    taint = {"key": rule_taint("shared"), "effect": "NoSchedule"}
    node = bench.add_node("n", {"pool": "a"})
    for name in "xyz":
        bench.add_rule(
            name, **random_rule(dice, with_delays=True), taint=taint | {"value": dice.choice(("", "x", "y"))}
        )
    for _ in range(4):
        for _ in range(6):
            spec, roll = bench.rules[dice.choice("xyz")]["spec"], dice.random()
            if roll < 0.1:
                spec["dryRun"] = not spec.get("dryRun")
            elif roll < 0.2:
                spec["safeguards"] |= {"paused": dice.random() < 0.5, "maxHeld": dice.randrange(2)}
            elif roll < 0.4:
                node["spec"]["taints"] = dice.choice(([], [taint], [taint | {"value": "theirs"}]))
            else:
                bench.report("n", dice.random() < 0.6, dice.choice(KINDS))
            bench.wait(1)
        bench.wait(12)  # longer than maxAge and a delay together
        writes = len(bench.writes)
        bench.wait(8)
        assert bench.writes[writes:] == []
