"""Releasing pods by hand: past their requirements, but within their tenant's rate and quota."""

import asyncio
import time
from collections import defaultdict

from readygate.api import names
from readygate.api.group import GroupStatus
from readygate.api.records import Seat
from readygate.decisions.groups import describe_domain, domain_held_by, roster_of
from readygate.decisions.pod_patches import Patch, release_patch, without_expiry
from readygate.decisions.tenants import Tenancy, Usage, demand_of
from readygate.errors import ReadygateError, UsageError
from readygate.events.facts import GroupFact, PodFact
from readygate.events.project import project_pod
from readygate.kube.resources import GROUPS, NODES, PODS
from readygate.rate import TokenBucket
from readygate.scheduling.packing import conflict
from readygate_cli.manual.batch import Batch
from readygate_cli.manual.session import Session


async def release_pods(session: Session, batch: Batch, domain: str | None, force: bool) -> None:
    if batch.group:
        seat = await _seat_for(session, batch, batch.group, domain, force)
    else:
        seat = None
        await _refuse_lone_members(session, batch)
    by_tenant: dict[str, list[PodFact]] = defaultdict(list)
    for pod in batch.gated:
        by_tenant[batch.tenant_of(pod.namespace)].append(pod)
    for pods in () if force else by_tenant.values():
        await _check_ceilings(session, batch, batch.tenancies[pods[0].namespace], pods)
    for pods in by_tenant.values():
        tenancy = batch.tenancies[pods[0].namespace]
        # One token, not a burst: the releaser, or this command a moment ago, may have just spent that.
        bucket = TokenBucket(time.monotonic(), tokens=1.0)
        for pod in pods:
            if not (seat or session.dry_run):  # a gang goes whole
                await _wait_for_token(bucket, tenancy)
            await _release(session, batch, pod, seat)


async def _wait_for_token(bucket: TokenBucket, tenancy: Tenancy) -> None:
    rate = tenancy.limits.releases_per_second
    bucket.refill(time.monotonic(), rate, tenancy.limits.burst)
    bucket.tokens -= 1
    await asyncio.sleep(max(-bucket.tokens, 0.0) / rate)


async def _release(session: Session, batch: Batch, pod: PodFact, seat: Seat | None) -> None:
    def make(current: PodFact) -> Patch | None:
        change = session.change("Released", batch.tenant_of(pod.namespace))
        gates = batch.policies.our_gates(current)
        return release_patch(current, gates, change, seat) if batch.is_gated(current) else None

    others = ", ".join(batch.policies.foreign_gates(pod))
    note = f"it still has the gate {others}, which is not Readygate's" if others else ""
    if await session.patch_pod(pod, make, "released", note) and pod.expired and not session.dry_run:
        await session.kube.patch(PODS, pod.name, {"status": without_expiry()}, pod.namespace, "status", "strategic")


async def _refuse_lone_members(session: Session, batch: Batch) -> None:
    for namespace, group in {(pod.namespace, pod.group) for pod in batch.gated if names.GANG_GATE in pod.gates}:
        if group and await session.kube.find(GROUPS, group, namespace):
            raise ReadygateError(f"a gang goes whole or not at all: readygate release podgroup/{group} -n {namespace}")


async def _check_ceilings(session: Session, batch: Batch, tenancy: Tenancy, pods: list[PodFact]) -> None:
    limits, usage, now = tenancy.limits, Usage(), time.time()
    if limits.max_active is None and not limits.quota and not limits.batch:
        return
    for namespace in batch.namespaces.values():
        if namespace.served and batch.tenant_of(namespace.name) == tenancy.name:
            existing = map(project_pod, await session.kube.list(PODS, namespace.name))
            usage.add(demand_of((p for p in existing if p.is_live(now) and not batch.policies.our_gates(p)), limits))
    if exceeded := usage.exceeded_by(demand_of(pods, limits), limits):
        raise ReadygateError(
            f"that would take tenant {tenancy.name} past {', '.join(exceeded[:3])}, so nothing was released: "
            "name fewer pods, or add --force"
        )


async def _seat_for(session: Session, batch: Batch, group: GroupFact, asked: str | None, force: bool) -> Seat:
    if group.spec is None:
        raise ReadygateError(f"podgroup/{group.name} is invalid: {group.error}")
    status, keys, now = group.status or GroupStatus(), group.spec.topology_keys, time.time()
    generation = max(status.generation, group.asked_generation)  # the planner may not have seen a regroup yet
    roster = roster_of(batch.pods, group.uid, status.but(generation=generation), batch.policies, {}, now)
    if roster.present < group.spec.min_count and not force:
        raise ReadygateError(f"only {roster.present} of {group.spec.min_count} members exist: wait, or add --force")
    gone_before = [
        pod
        for pod in batch.pods
        if pod.is_live(now)
        and not batch.policies.our_gates(pod)
        and (not pod.seat or pod.seat.generation == generation)
    ]
    is_placed = generation == status.generation and (gone_before or status.placement)
    placed = domain_held_by(gone_before, keys, {}) or (status.domain if is_placed else None) or {}
    domain = _parse_domain(asked, keys) if asked else placed
    if keys and not domain:
        raise UsageError(f"podgroup/{group.name} has no placement: choose one with --domain {keys[0]}=VALUE")
    if placed and domain != placed:
        raise ReadygateError(f"the group is placed in {describe_domain(placed)}: `readygate regroup` frees it")
    if contradiction := conflict(batch.gated, tuple(domain), tuple(domain.values())):
        raise ReadygateError(contradiction)
    # A pod's nodeSelector cannot be undone, so a slip of the finger would strand the group.
    if domain and not placed and not force and not await session.kube.list(NODES, labels=describe_domain(domain)):
        raise ReadygateError(f"no node has {describe_domain(domain)}: check the spelling, or add --force")
    return Seat(group_uid=group.uid, generation=generation, domain=domain)


def _parse_domain(text: str, keys: tuple[str, ...]) -> dict[str, str]:
    if not keys:
        raise UsageError("the group has no topology, so it takes no --domain")
    if len(keys) == 1 and "=" not in text:
        return {keys[0]: text}
    given = dict(pair.strip().partition("=")[::2] for pair in text.split(","))
    if set(given) != set(keys):
        raise UsageError(f"--domain must be {','.join(f'{key}=VALUE' for key in keys)}")
    return {key: given[key] for key in keys}
