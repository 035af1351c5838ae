"""What people see of the rules: status, metrics and Events. It runs beside the judging, and never ahead of it."""

import asyncio
import time
from collections import Counter

from prometheus_client import Gauge, Histogram

from readygate import __version__
from readygate.api.rule import RuleCounts
from readygate.api.values import format_duration
from readygate.events.facts import PodFact, RuleFact
from readygate.kube.resources import NODES
from readygate.runtime.metrics import StateGauge
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.status import StatusWriter
from readygate.scheduling.types import PodShape
from readygate_rule_evaluator.fleet import Fleet
from readygate_rule_evaluator.rule_status import Summary, summarize

BUILD_INFO = Gauge("node_readiness_build_info", "Always 1.", ["version"])
BUILD_INFO.labels(__version__).set(1)
EVALUATION = Histogram(
    "node_readiness_evaluation_duration_seconds",
    "The time to judge a node that the rule selects.",
    ["rule"],
    buckets=(0.0001, 0.00025, 0.001, 0.01, 0.1),
)
RULES_TOTAL = StateGauge("node_readiness_rules_total", "NodeReadinessRules.")
RULE_NODES = StateGauge("node_readiness_rule_nodes", "A rule's nodes: held or released.", ["rule", "state"])
RULE_COUNTS = StateGauge(
    "readygate_rule_nodes", "The counts of a rule's status, and the nodes spared.", ["rule", "count"]
)
BLOCKED_PODS = StateGauge("readygate_rule_blocked_pods", "Pending pods that a rule's taint alone blocks.", ["rule"])
RULE_INFO = StateGauge(
    "readygate_rule_info", "Always 1. Enforcing, DryRun, Paused, Deleting or Invalid.", ["rule", "state"]
)


class RuleReports:
    def __init__(self, fleet: Fleet, statuses: StatusWriter, events: EventRecorder) -> None:
        self._fleet = fleet
        self._statuses = statuses
        self._events = events
        self._summaries: dict[str, Summary] = {}
        self._pending: Counter[PodShape] = Counter()
        self._reported_pending: Counter[PodShape] = Counter()

    def pod_changed(self, _key: str, before: PodFact | None, after: PodFact | None) -> None:
        for pod, change in ((before, -1), (after, 1)):
            if pod and not (pod.node_name or pod.gates or pod.finished):
                self._pending[pod.shape] += change
                if not self._pending[pod.shape]:
                    del self._pending[pod.shape]

    async def refresh(self) -> float:
        """Returns the seconds of CPU that the summaries took."""
        fleet, took = self._fleet, 0.0
        if self._pending != self._reported_pending:
            self._reported_pending = self._pending.copy()
            for name, summary in self._summaries.items():
                if name in fleet.rules and (counts := summary.status.counts) and (counts.held or counts.drifted):
                    fleet.tallies[name].changed = True
        mark = fleet.mark()
        for name in list(fleet.rules):
            while not (fleet.has_passed(mark) and fleet.has_applied(name)):
                await asyncio.sleep(0.05)
            rule, last = fleet.rules.get(name), self._summaries.get(name)
            if rule and (fleet.tallies[name].changed or not last or time.time() >= last.changes_at):
                started = time.thread_time()
                self._summarize(rule)
                took += time.thread_time() - started
                await asyncio.sleep(0.001)
        self._publish_metrics()
        return took

    def _summarize(self, rule: RuleFact) -> None:
        self._fleet.tallies[rule.name].changed = False
        last = self._summaries.get(rule.name)
        summary = self._summaries[rule.name] = summarize(rule, self._fleet, self._pending, time.time())
        self._statuses.submit(rule, summary.status)
        warned = {(node.uid, since) for node, since in last.overdue} if last else set()
        for node, since in summary.overdue:
            if (node.uid, since) not in warned:
                message = f"Rule {rule.name} has held the node for {format_duration(int(time.time() - since))}"
                self._events.record(NODES, node, "DeadlineExceeded", message, warning=True, once=(rule.uid, since))

    def _publish_metrics(self) -> None:
        rules = self._fleet.rules
        for name in self._summaries.keys() - rules.keys():
            del self._summaries[name]
            EVALUATION.remove_by_labels({"rule": name})
        self._statuses.keep_only({rule.uid for rule in rules.values()})
        counts = {
            name: (each.status.counts or RuleCounts()).model_dump(by_alias=False)
            for name, each in self._summaries.items()
        }
        RULES_TOTAL.replace({(): len(rules)})
        RULE_INFO.replace({(name, each.status.conditions[0].reason): 1 for name, each in self._summaries.items()})
        BLOCKED_PODS.replace({(name,): each.pop("blocked_pods") for name, each in counts.items()})
        RULE_NODES.replace(
            {(name, state): each[state] for name, each in counts.items() for state in ("held", "released")}
        )
        RULE_COUNTS.replace(
            {(name, count): value for name, each in counts.items() for count, value in each.items()}
            | {(name, "spared"): len(self._fleet.tallies[name].spared) for name in counts}
        )

    def withdraw(self) -> None:
        """Another replica reports from now on."""
        for gauge in (RULES_TOTAL, RULE_INFO, BLOCKED_PODS, RULE_NODES, RULE_COUNTS):
            gauge.replace({})
