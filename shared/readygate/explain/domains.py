"""Where a gang fits, or what stops it in the domain that comes nearest."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from readygate.api.causes import WaitCause
from readygate.api.group import GroupShortfall, GroupStatus
from readygate.decisions.groups import Ask, describe_best_case, describe_no_domain, shortfall_status
from readygate.decisions.holds import is_down, unfit_by
from readygate.decisions.passing_taints import with_nodes_at_their_best
from readygate.decisions.provisioning import autoscalers_answer
from readygate.events.facts import GroupFact
from readygate.explain import decided, holders, nodes
from readygate.explain.answer import Advice, Cause, Ref
from readygate.explain.inquiry import Inquiry
from readygate.explain.words import counted, some_of
from readygate.scheduling.cluster import Cluster
from readygate.scheduling.domain import Domain
from readygate.scheduling.packing import Packing

NODES_FOLLOWED = 2


def pack_now(inquiry: Inquiry, cluster: Cluster, ask: Ask) -> tuple[Packing, set[str]]:
    """Beside the pods that are released and not yet bound. With the nodes that are held or down."""
    world, unfit = inquiry.world, _unfit(inquiry, inquiry.world.nodes)
    seated = [
        (pod, pod.seat.node) for pod in world.pods.values() if pod.seat and not pod.node_name and not pod.finished
    ]
    with cluster.assuming(seated):
        return ask.pack(cluster, unfit), unfit


def _unfit(inquiry: Inquiry, names: Iterable[str]) -> set[str]:
    nodes, rules = inquiry.world.nodes, list(inquiry.world.rules.values())
    return {name for name in names if is_down(nodes[name]) or unfit_by(rules, nodes[name], inquiry.now)}


def find_room(inquiry: Inquiry, cluster: Cluster, group: GroupFact, ask: Ask) -> Mapping[str, str] | Cause:
    """For when the planner is silent: the labels of a domain that takes the quorum, or why there is none."""
    packing, unfit = pack_now(inquiry, cluster, ask)
    if packing.domain is not None:
        return packing.domain.labels
    asked_for = _provisioning(group.status or GroupStatus())
    at_best = _best_case(inquiry, cluster, ask) if _has_a_best_case(group, ask) and not asked_for else ""
    nearest = _nearest(inquiry, cluster, ask, packing, set() if at_best else unfit)
    return _lacks_room(group, ask, (*asked_for, nearest), at_best, _shortfall_in(packing))


def _has_a_best_case(group: GroupFact, ask: Ask) -> bool:
    """Empty nodes say nothing about members that must be near other pods."""
    has_begun = group.status and group.status.released_at
    return not (has_begun or ask.tied_to or any(pod.shape.affinity for pod in ask.members))


def _best_case(inquiry: Inquiry, cluster: Cluster, ask: Ask) -> str:
    """What stops the members even once every node is empty and ready."""
    mended = with_nodes_at_their_best(cluster.emptied(), inquiry.world.nodes.values())
    return describe_best_case(ask, ask.pack(mended, ()))


def as_diagnosed(inquiry: Inquiry, group: GroupFact, ask: Ask, cause: WaitCause) -> Cause:
    """The planner's own nearest domain, with the work that runs there and the nodes that are held."""
    status = group.status or GroupStatus()
    nearest = Cause("NoDomain", cause.message)
    if status.candidates:
        best, domain = status.candidates[0], Domain.of(status.candidates[0].domain)
        subject = f"the best, {domain}," if domain and not ask.tied_to else str(domain)
        beneath = [Cause("PlannerSays", f"group-planner says: {cause.message}")]
        if not cause.at_best and inquiry.sees("nodes", "rules"):  # otherwise no node's return would help
            names = {name for name, node in inquiry.world.nodes.items() if domain.contains(node)}
            if (pools := inquiry.pools_with_nodes() if cause.pool else None) and cause.pool in pools.by_name:
                names &= pools.by_name[cause.pool].nodes
            beneath += holders.occupants(inquiry, names, ask.members, "it")
            beneath += _held_nodes(inquiry, ask, _unfit(inquiry, names))
        nearest = Cause("NearestDomain", f"{subject} fits {best.fits}", causes=tuple(beneath))
    told = _lacks_room(group, ask, (*_provisioning(status), nearest), cause.at_best or "", status.shortfall)
    if cause.pool:
        told = replace(told, message=f"{told.message}, in pool {cause.pool}")
    if cause.estimated_start:
        told = replace(told, advice=(Advice("Wait: nodes are reserved for it"),))
    return decided.with_prospect(inquiry, replace(told, reason=cause.reason), cause, ask.members)


def _lacks_room(
    group: GroupFact, ask: Ask, causes: tuple[Cause, ...], at_best: str, lacking: GroupShortfall | None
) -> Cause:
    if ask.tied_to:
        who = f"group {group.name}" if ask.tied_to == ask.domain else f"a slice of group {group.name}"
        reason, message = "StickyDomainFull", f"{who} is tied to {ask.tied_to}, and needs room there"
    else:
        where = f"in one {' and '.join(ask.keys)}" if ask.keys else "at once"
        if slice_keys := ask.layout.slice_keys:
            where += f", with each of its {counted(len(ask.layout.slices), 'slice')} in one {' and '.join(slice_keys)}"
        reason, message = "NoDomainFits", f"group {group.name} needs {counted(ask.need, 'member')} {where}"
    about, has_held_nodes = Ref("podgroup", group.key), any(each.about for each in causes[-1].causes)
    if at_best and not has_held_nodes:
        return Cause(reason, message, about, (*causes, decided.never_fits(at_best)))
    return Cause(reason, message, about, causes, (_what_to_add(lacking, "Or make" if has_held_nodes else "Make"),))


def _nearest(inquiry: Inquiry, cluster: Cluster, ask: Ask, packing: Packing, unfit: set[str]) -> Cause:
    if not packing.candidates:
        return Cause("NoDomain", "its domain has no nodes left" if ask.tied_to else describe_no_domain(ask))
    best = packing.candidates[0]
    subject = f"the best, {best.domain}," if best.domain and not ask.tied_to else str(best.domain)
    message = f"{subject} fits {best.fits}" + "; the search gave up, so more may fit" * packing.gave_up
    refused = [
        Cause(refusal.reason, f"{counted(count, 'node')}: {refusal.message}") for refusal, count in best.refusals[:3]
    ]
    if best.slice:
        refused.insert(0, Cause(best.slice.reason, best.slice.message))
    held = _held_nodes(inquiry, ask, cluster.domains(best.domain.keys)[best.domain].keys() & unfit)
    return Cause("NearestDomain", message, causes=(*refused, *held))


def _held_nodes(inquiry: Inquiry, ask: Ask, unfit: set[str]) -> list[Cause]:
    """Those that the members could use otherwise."""
    shapes = {pod.shape for pod in ask.members}
    held = [
        node
        for name in sorted(unfit)
        if (node := inquiry.world.nodes[name]) and any(nodes.would_suit(inquiry, each, node) for each in shapes)
    ]
    followed = [cause for node in held[:NODES_FOLLOWED] for cause in nodes.obstacles_on(inquiry, node)]
    if others := [node.name for node in held[NODES_FOLLOWED:]]:
        followed.insert(0, Cause("NodeExcluded", f"held or not Ready too: {some_of(others)}"))
    return followed


def _provisioning(status: GroupStatus) -> tuple[Cause, ...]:
    return (Cause("Provisioning", autoscalers_answer(status.provisioning)),) if status.provisioning else ()


def _shortfall_in(packing: Packing) -> GroupShortfall | None:
    return shortfall_status(packing.shortfall) if packing.shortfall and packing.shortfall.domain is not None else None


def _what_to_add(lacking: GroupShortfall | None, make: str) -> Advice:
    if lacking is None:
        return Advice("Add nodes with the group's topology labels, or correct its topology key")
    amounts = ", ".join(f"{amount} {name}" for name, amount in lacking.resources.items())
    like = " and ".join(f"{counted(each.count, 'node')} like {each.like}" for each in lacking.nodes[:3])
    details = "; ".join(filter(None, (amounts, like and f"about {like}")))
    return Advice(
        f"{make} room there for {counted(lacking.members, 'more member')}" + (f" ({details})" if details else "")
    )
