"""How near a group comes to fitting, and which domain is worth keeping for it. Costly, so it is done at leisure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from readygate.api.group import CandidateDomain, GroupShortfall, NodesLacking
from readygate.decisions.groups import Ask, Cause, describe_domain
from readygate.scheduling.filters import may_use
from readygate.scheduling.indexes import Domain
from readygate.scheduling.packing import Packing, Shortfall, pack
from readygate.scheduling.quantity import format_amount
from readygate_group_planner.room import Room
from readygate_group_planner.search import Earmark, Query, Search


@dataclass(frozen=True, slots=True)
class Diagnosis:
    query: Query
    version: int  # the room's
    cause: Cause | None  # None: it fits after all
    candidates: tuple[CandidateDomain, ...] = ()
    shortfall: GroupShortfall | None = None


def diagnose(query: Query, room: Room, search: Search) -> Diagnosis:
    ask = query.ask
    domains = None if ask.domain is None else [ask.domain]
    packing = pack(room.cluster, ask.members, ask.need, ask.keys, excluded=room.unfit, domains=domains)
    if packing.placed:
        return Diagnosis(query, room.version, _behind_an_earmark(query, packing, search))
    if ask.whole and len(ask.members) > ask.need:  # the shortfall is that of the quorum, without the extras
        quorum = pack(room.cluster, ask.members[: ask.need], ask.need, ask.keys, excluded=room.unfit, domains=domains)
        shortfall = quorum.shortfall
    else:
        shortfall = packing.shortfall
    candidates = tuple(
        CandidateDomain(domain=_labels(ask, each.domain), fits=each.fits, message=each.message[:512])
        for each in packing.candidates
    )
    cause = _no_room(ask, candidates, packing.gave_up)
    return Diagnosis(query, room.version, cause, candidates, _shortfall(ask, shortfall) if shortfall else None)


def choose_earmark(
    query: Query, preferred: Iterable[Mapping[str, str]], members_of_groups: Iterable[str], room: Room, search: Search
) -> Earmark | None:
    """The first preferred domain, or else any, in which the group would fit if the members of other groups left."""
    ask, excluded = query.ask, search.excluded_for(query)
    choices = [[tuple(each[key] for key in ask.keys)] for each in preferred if each.keys() == set(ask.keys)]
    with room.cluster.without(members_of_groups):
        packings = (search.pack(query, excluded, domains) for domains in (*choices, None))
        domain = next((packing.domain for packing in packings if packing.placed), None)
    if domain is None:
        return None
    nodes = room.cluster.domains(ask.keys)[domain].values()
    usable = (node.name for node in nodes if not all(may_use(shape, node) for shape in query.shapes))
    return Earmark(query.rank, _labels(ask, domain), frozenset(usable))


def _behind_an_earmark(query: Query, packing: Packing, search: Search) -> Cause | None:
    holder = next(filter(None, (search.earmarked_against(query, node) for node in packing.nodes.values())), None)
    if holder is None or search.pack(query, search.excluded_for(query)).placed:
        return None
    where = describe_domain(search.earmarks[holder].domain)
    return Cause("Queued", f"it would fit, but {where} is earmarked for {holder}, which is ahead in the queue")


def _no_room(ask: Ask, candidates: tuple[CandidateDomain, ...], gave_up: bool) -> Cause:
    if ask.domain:
        where = describe_domain(_labels(ask, ask.domain))
        detail = f": {candidates[0].message}" if candidates and candidates[0].message else ""
        return Cause("StickyDomainFull", f"{len(ask.members)} members wait for room in {where}{detail}")
    if not candidates:
        lacking = f"no node has the label {' and '.join(ask.keys)}" if ask.keys else "the cluster has no nodes"
        return Cause("NoDomainFits", lacking)
    best = candidates[0]
    nearest = f"the nearest, {describe_domain(best.domain)}," if ask.keys else "it"
    subject = "no domain takes" if ask.keys else "the cluster does not take"
    message = f"{subject} {ask.need} members; {nearest} takes {best.fits} ({best.message})"
    return Cause("NoDomainFits", message + "; the search gave up, so a fit may exist" * gave_up)


def _shortfall(ask: Ask, lacking: Shortfall) -> GroupShortfall:
    return GroupShortfall(
        domain={} if lacking.domain is None else _labels(ask, lacking.domain),
        members=lacking.members,
        resources={resource: format_amount(resource, amount) for resource, amount in lacking.resources.items()},
        nodes=tuple(NodesLacking(node_type=n.node_type, count=n.count, like=n.like) for n in lacking.nodes[:8]),
    )


def _labels(ask: Ask, domain: Domain) -> dict[str, str]:
    return dict(zip(ask.keys, domain, strict=True))
