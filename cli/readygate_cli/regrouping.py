"""Asks for a group's next generation, and evicts the members of the last."""

import asyncio
import time
from dataclasses import dataclass

from readygate.api import names, records
from readygate.errors import ReadygateError
from readygate.events.facts import GroupFact, PodFact
from readygate.events.project import project_group, project_pod
from readygate.kube import ApiError, Kube
from readygate.kube.eviction import evict
from readygate.kube.resources import GROUPS, PODS
from readygate_cli.actor import who_am_i

PLANNER_PATIENCE = 5.0


@dataclass(frozen=True, slots=True)
class Regrouped:
    generation: int
    evicted: list[str]
    unowned: list[str]  # of those


async def start_generation(kube: Kube, namespace: str, name: str, may_evict: bool, reason: str) -> Regrouped:
    group = project_group(await kube.get(GROUPS, name, namespace))
    if not may_evict and (live := await _released_members(kube, group)):
        raise ReadygateError(f"podgroup/{name} has live members, such as {live[0].name}: add --evict to evict them")
    generation = max(_generation_of(group), group.asked_generation) + 1
    decision = records.change("Regrouped", time.time(), await who_am_i(kube), reason)
    annotations = {
        names.GENERATION_ANNOTATION: str(generation),
        names.DECISION_ANNOTATION: records.write(records.DECISION, decision),
    }
    await kube.patch(GROUPS, name, {"metadata": {"uid": group.uid, "annotations": annotations}}, namespace)
    if not may_evict:
        return Regrouped(generation, [], [])

    await _let_the_planner_see(kube, group, generation)
    members = await _released_members(kube, group)
    old = [
        pod
        for pod in members
        if not (pod.seat and pod.seat.group_uid == group.uid and pod.seat.generation >= generation)
    ]
    refusals = []
    for pod in old:
        try:
            await evict(kube, namespace, pod.name, pod.uid)
        except ApiError as error:
            refusals.append(f"{pod.name}: {error.message}")
    if refusals:
        raise ReadygateError(
            f"generation {generation} waits for {len(refusals)} of {len(old)} members that could not be evicted; "
            f"run this again, or delete them. {refusals[0]}"
        )
    return Regrouped(generation, [pod.name for pod in old], [pod.name for pod in old if not pod.owner])


async def _released_members(kube: Kube, group: GroupFact) -> list[PodFact]:
    pods = map(project_pod, await kube.list(PODS, group.namespace, labels=f"{names.GROUP_LABEL}={group.name}"))
    return [pod for pod in pods if pod.is_live(time.time()) and names.GANG_GATE not in pod.gates]


async def _let_the_planner_see(kube: Kube, group: GroupFact, generation: int) -> None:
    """Or it could send the first replacement to the old domain. If it is down, it will see both together."""
    give_up_at = time.monotonic() + PLANNER_PATIENCE
    while time.monotonic() < give_up_at:
        if _generation_of(project_group(await kube.get(GROUPS, group.name, group.namespace))) >= generation:
            return
        await asyncio.sleep(0.1)


def _generation_of(group: GroupFact) -> int:
    return group.status.generation if group.status else 0
