"""Takes Readygate off a cluster. Holds stay unless asked, and a run that was cut short can be repeated."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from readygate.api import names, records
from readygate.decisions.pod_patches import release_patch
from readygate.events.project import project_node, project_pod, project_policy, project_rule
from readygate.kube import ApiError, Kube, Resource
from readygate.kube.client import Json
from readygate.kube.resources import CUSTOM_RESOURCES, LEASES, NAMESPACES, NODES, PODS, POLICIES, RULES, SECRETS
from readygate_cli.actor import who_am_i
from readygate_cli.install import kinds
from readygate_cli.install.choices import GATE_PREFIXES_VARIABLE, Choices, checked_prefixes, render
from readygate_cli.install.holds import lift_patch, other_prefixes, our_gates, our_taints
from readygate_cli.install.kinds import SYSTEM_NAMESPACE, Reference
from readygate_cli.install.preflight import steps_to_stop_predecessor
from readygate_cli.install.secrets import NATS_TLS, PASSWORDS
from readygate_cli.install.waiting import wait_until_none
from readygate_cli.output import counted

REASON = "readygate uninstall --release"
ATTEMPTS = 5
CONCURRENT_WRITES = 8
NAMES_SHOWN = 5

Say = Callable[[str], None]


async def uninstall(kube: Kube, release: bool, extra_prefixes: str, timeout: float, say: Say) -> None:
    prefixes = tuple(dict.fromkeys(checked_prefixes(f"{extra_prefixes},{await _installed_prefixes(kube)}")))
    objects = render(Choices("readygate"))

    async def remove(resources: Iterable[Resource]) -> None:
        for resource in resources:
            named = [reference for reference, _ in kinds.of_kinds(objects, [resource])]
            for reference in dict.fromkeys([*named, *await kinds.shipped(kube, [resource])]):
                await reference.delete(kube)

    await remove(reversed(kinds.WEBHOOKS))
    say(f"Removed the webhooks from {kube.credentials.server}")
    await remove(reversed(kinds.WORKLOADS))
    # A service that still ran would put back the taints and finalizers that are removed below.
    advice = "If their node is gone, delete them with --force. Then run the same command again"
    await wait_until_none(partial(_running_pods, kube), timeout, advice)
    await remove(reversed(kinds.SUPPORT))
    for name in (PASSWORDS, NATS_TLS):
        await Reference(SECRETS, name).delete(kube)
    for lease in await kube.list(LEASES, SYSTEM_NAMESPACE, labels=names.PREFIX + "service"):
        await Reference(LEASES, lease["metadata"]["name"]).delete(kube)
    say("Removed the services, their permissions and the admission policies")

    actor = await who_am_i(kube) if release else None
    if await steps_to_stop_predecessor(kube):
        say("node-readiness-controller is running, so the rules and their taints are left to it")
        held_nodes = 0
    else:
        held_nodes = await _settle_nodes(kube, actor, say)
        await _patch_each(kube, RULES, await kinds.list_if_served(kube, RULES), _without_finalizer)
    held_pods = await _settle_pods(kube, prefixes, actor, say)
    policies = map(project_policy, await kinds.list_if_served(kube, POLICIES))
    if missed := other_prefixes(policies, prefixes):
        say(
            "Kept the policies, tenants, signals and groups: some policies have gates that were not looked for. "
            f"Run this again with --extra-gate-prefixes {','.join((*prefixes[1:], *missed))}"
        )
    elif held_pods:
        say("Kept the policies, tenants, signals and groups, so that installing again would serve those pods")
    else:
        for resource in CUSTOM_RESOURCES:
            if resource != RULES:
                await Reference(kinds.CRDS, str(resource)).delete(kube)
        say("Removed the policies, tenants, signals and groups, with their CRDs")
    say(f"Kept the NodeReadinessRules, their CRD, and the namespace {SYSTEM_NAMESPACE}")
    if held_nodes or held_pods:
        flag = f" --extra-gate-prefixes {','.join(prefixes[1:])}" if prefixes[1:] else ""
        say(f"Nothing will lift these holds now. To lift them: {REASON}{flag}")


async def _installed_prefixes(kube: Kube) -> str:
    deployments = await kube.list(kinds.DEPLOYMENTS, SYSTEM_NAMESPACE, kinds.SHIPPED)
    containers = (each["spec"]["template"]["spec"]["containers"][0] for each in deployments)
    variables = (variable for container in containers for variable in container.get("env", ()))
    return ",".join(each.get("value", "") for each in variables if each["name"] == GATE_PREFIXES_VARIABLE)


async def _running_pods(kube: Kube) -> list[str]:
    labels = "app.kubernetes.io/name=readygate,app.kubernetes.io/component"
    return [f"pod/{pod['metadata']['name']} to stop" for pod in await kube.list(PODS, SYSTEM_NAMESPACE, labels)]


async def _settle_nodes(kube: Kube, actor: str | None, say: Say) -> int:
    """Shows the held nodes, and with an actor releases them. Returns how many stay held."""
    rules = [project_rule(raw) for raw in await kinds.list_if_served(kube, RULES)]

    def holds(raw: Json) -> list[str]:
        return [f"the taint {taint}" for taint in set(our_taints(project_node(raw), rules).values())]

    def lift(raw: Json) -> Json | None:
        change = records.change("TaintRemoved", time.time(), actor or "", REASON)
        return lift_patch(project_node(raw), rules, change) if holds(raw) else None

    held = [raw async for page in kube.pages(NODES) for raw in page["items"] or () if holds(raw)]
    return await _settle(kube, NODES, held, holds, lift if actor else None, say)


async def _settle_pods(kube: Kube, prefixes: tuple[str, ...], actor: str | None, say: Say) -> int:
    selector = f"{names.MANAGED_LABEL} in ({names.MANAGED}, {names.DRAINING})"
    served = {namespace["metadata"]["name"] for namespace in await kube.list(NAMESPACES, labels=selector)}

    def holds(raw: Json) -> list[str]:
        return [f"the gate {gate}" for gate in our_gates(project_pod(raw), prefixes, served)]

    def lift(raw: Json) -> Json | None:
        pod, change = project_pod(raw), records.change("Released", time.time(), actor or "", REASON)
        return release_patch(pod, gates, change) if (gates := our_gates(pod, prefixes, served)) else None

    pages = kube.pages(PODS, fields="spec.nodeName=,status.phase=Pending")
    held = [raw async for page in pages for raw in page["items"] or () if holds(raw)]
    return await _settle(kube, PODS, held, holds, lift if actor else None, say)


async def _settle(
    kube: Kube,
    resource: Resource,
    held: list[Json],
    holds: Callable[[Json], list[str]],
    lift: Callable[[Json], Json | None] | None,
    say: Say,
) -> int:
    noun = resource.kind.lower()
    counts: Counter[str] = Counter()
    shown: dict[str, list[str]] = {}
    for raw in held:
        name = "/".join(filter(None, (raw["metadata"].get("namespace"), raw["metadata"]["name"])))
        for hold in holds(raw):
            counts[hold] += 1
            if counts[hold] <= NAMES_SHOWN + 1:
                shown.setdefault(hold, []).append(name if counts[hold] <= NAMES_SHOWN else "…")
    for hold, count in sorted(counts.items()):
        say(f"Held by {hold}: {counted(count, noun)} ({', '.join(shown[hold])})")
    if lift is None or not held:
        return len(held)
    await _patch_each(kube, resource, held, lift)
    say(f"Released {counted(len(held), noun)}")
    return 0


def _without_finalizer(rule: Json) -> Json | None:
    finalizers = rule["metadata"].get("finalizers", [])
    kept = [name for name in finalizers if name != names.RULE_FINALIZER]
    guarded = {"resourceVersion": rule["metadata"]["resourceVersion"], "finalizers": kept}
    return None if kept == finalizers else {"metadata": guarded}


async def _patch_each(
    kube: Kube, resource: Resource, objects: list[Json], patch_for: Callable[[Json], Json | None]
) -> None:
    """An object that refuses does not keep the others from their turn."""
    slots = asyncio.Semaphore(CONCURRENT_WRITES)

    async def in_turn(work: Awaitable[None]) -> None:
        async with slots:
            await work

    turns = (in_turn(_patch(kube, resource, raw, patch_for)) for raw in objects)
    for outcome in await asyncio.gather(*turns, return_exceptions=True):
        if outcome:
            raise outcome


async def _patch(kube: Kube, resource: Resource, listed: Json, patch_for: Callable[[Json], Json | None]) -> None:
    name, namespace = listed["metadata"]["name"], listed["metadata"].get("namespace", "")
    raw: Json | None = listed
    for attempts_left in reversed(range(ATTEMPTS)):
        if not (patch := raw and patch_for(raw)):
            return
        try:
            await kube.patch(resource, name, patch, namespace, style="strategic" if resource == PODS else "merge")
            return
        except ApiError as error:
            if not error.not_found and not (error.conflict and attempts_left):
                raise
        raw = await kube.find(resource, name, namespace)
