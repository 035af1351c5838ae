"""The nodes once the rules are enforced, by the services' own decisions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from readygate.api.rule import RuleSpec
from readygate.decisions.conditions import Clock
from readygate.decisions.holds import Judgement, has_taint, judge, selects
from readygate.decisions.node_plan import plan_node
from readygate.decisions.rule_advice import overlapping, warnings_for
from readygate.errors import ReadygateError
from readygate.events.facts import NodeFact, RuleFact
from readygate.events.heartbeats import max_ages_of, snapshot_node
from readygate_cli.impact.inventory import Inventory
from readygate_cli.impact.report import NodeOutcome, RuleOutcome


@dataclass(frozen=True, slots=True)
class Proposal:
    """A rule as it would be enforced."""

    rule: RuleFact
    spec: RuleSpec
    is_edit: bool
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Fleet:
    proposals: list[Proposal]
    before: dict[str, NodeFact]
    after: dict[str, NodeFact]
    judgements: dict[str, dict[str, Judgement]]  # by rule, for each node that it selects

    def outcomes(self) -> list[RuleOutcome]:
        return [self._outcome(proposal) for proposal in self.proposals]

    def _outcome(self, proposal: Proposal) -> RuleOutcome:
        taint, judgements = proposal.spec.taint, self.judgements[proposal.rule.name]
        held, spared, released = [], [], []
        for name, node in self.before.items():
            had, has, judgement = has_taint(taint, node), has_taint(taint, self.after[name]), judgements.get(name)
            reason = judgement.reason if judgement else "RuleNotApplicable"
            message = str(judgement.assessment) if judgement else "the rule no longer selects it"
            outcome = NodeOutcome(name=name, reason=reason, message=message, changes=had != has)
            if judgement and judgement.hold:
                held.append(outcome)
            elif reason == "Spared":
                spared.append(outcome)
            elif had and not has:
                released.append(outcome)
        return RuleOutcome(
            name=proposal.rule.name,
            is_edit=proposal.is_edit,
            taint=str(taint),
            matched=len(judgements),
            held=held,
            spared=spared,
            released=released,
            warnings=[*proposal.warnings, *["the rule selects no node: check its nodeSelector"] * (not judgements)],
        )


def enforce(rules: Iterable[RuleFact], inventory: Inventory, now: float) -> Fleet:
    written = [(rule, rule.spec) for rule in rules if rule.spec]
    max_ages = max_ages_of(rule for rule, _ in written)
    before = {name: snapshot_node(inventory.nodes[name], max_ages, now) for name in sorted(inventory.nodes)}
    proposals = _with_overlaps([_propose(rule, spec, inventory, before) for rule, spec in written], inventory)
    enforced, clock = {each.rule.name: each.rule for each in proposals}, Clock(now, now)
    spared = {each.rule.name: _spared(each, before.values(), clock) for each in proposals}
    after: dict[str, NodeFact] = {}
    judgements: dict[str, dict[str, Judgement]] = {name: {} for name in enforced}
    for name, node in before.items():

        def may_hold_again(rule: RuleFact, name: str = name) -> bool:
            return name not in spared[rule.name]

        # Other rules go on holding what they hold, as ones that cannot be read do.
        plan = plan_node(node, enforced, clock, may_hold_again, node.record.keys() - enforced.keys())
        after[name] = node
        if verdict := plan.verdict:
            kept = (taint for taint in node.taints if taint not in verdict.lift)
            after[name] = replace(node, taints=(*kept, *verdict.add))
        for rule_name, judgement in plan.judgements.items():
            judgements[rule_name][name] = judgement
    return Fleet(proposals, before, after, judgements)


def _propose(rule: RuleFact, spec: RuleSpec, inventory: Inventory, nodes: Mapping[str, NodeFact]) -> Proposal:
    stored = inventory.rules.get(rule.name)
    if stored and stored.spec:
        fixed = {"taint": str(stored.spec.taint), "enforcementMode": stored.spec.enforcement_mode}
        for (field, old), new in zip(fixed.items(), (str(spec.taint), spec.enforcement_mode), strict=True):
            if old != new:
                raise ReadygateError(
                    f"rule {rule.name} exists with spec.{field} {old}, which is immutable: rename the new one"
                )
    # A snapshot may lack the rules, but its nodes remember those that have judged them.
    recorded = (node.record[rule.name].uid for node in nodes.values() if rule.name in node.record)
    uid = stored.uid if stored else next(recorded, "")
    warnings = warnings_for(spec)
    if spec.safeguards.paused:
        warnings.append("the rule is paused: this is what it would do once resumed")
    # The delays say when a taint changes, and not whether.
    safeguards = spec.safeguards.but(paused=False, hold_after=0.0, release_after=0.0)
    spec = spec.but(dry_run=False, safeguards=safeguards)
    created = stored.created if stored else max((node.created for node in nodes.values()), default=0.0)
    rule = replace(rule, spec=spec, uid=uid or rule.uid or "proposed", created=created, deleting=False)
    return Proposal(rule, spec, bool(stored or uid), tuple(warnings))


def _with_overlaps(proposals: list[Proposal], inventory: Inventory) -> list[Proposal]:
    rules = inventory.rules | {each.rule.name: each.rule for each in proposals}

    def warnings(rule: RuleFact) -> Iterable[str]:
        for other in overlapping(rule, rules.values()):
            yield f"admission will refuse to enforce it: rule {other} uses the same taint on what may be the same nodes"

    return [replace(each, warnings=(*each.warnings, *warnings(each.rule))) for each in proposals]


def _spared(proposal: Proposal, nodes: Iterable[NodeFact], clock: Clock) -> set[str]:
    """The failing nodes that maxHeld has no room for. It is taken to run out in the order of their names."""
    rule, spec = proposal.rule, proposal.spec
    if spec.safeguards.max_held is None:
        return set()
    without_room = {node.name: judge(rule, spec, node, clock, False) for node in nodes if selects(rule, node)}
    room = spec.safeguards.most_held(len(without_room)) - sum(each.uses_max_held for each in without_room.values())
    failing = [name for name, judgement in without_room.items() if judgement.reason == "Spared"]
    return set(failing[max(int(room), 0) :])
