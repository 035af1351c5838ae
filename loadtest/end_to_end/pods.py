"""Gated pods and gangs are made, and one Signal frees them all."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

from loadtest import objects
from loadtest.end_to_end.client import LENIENT_DECODING, OUR_MANAGER, Client, for_each, within_rates
from loadtest.end_to_end.stage import Stage
from loadtest.end_to_end.watch import FREE, GATED, Watch, gate_state, watching
from loadtest.results import Figure, Layout, Trial
from readygate.api.names import GROUP_LABEL, PREFIX, TENANT_GATE
from readygate.errors import ReadygateError
from readygate.kube.client import Json
from readygate.kube.resources import GROUPS, PODS, POLICIES, SIGNALS, TENANTS
from readygate.services import CONDITION_WATCHER, GATE_RELEASER, SERVICES
from readygate_cli.demo.fleet import GPUS_PER_NODE, RACK_LABEL

CREATION_TARGETS = (2.2, 1.8)
MEMBERS, GPUS_PER_MEMBER, RACKS = 16, 4, 40
PODS_PER_RACK = objects.NODES_PER_RACK * GPUS_PER_NODE // GPUS_PER_MEMBER
RATES, BURST, PACED_SECONDS = (1.0, 2.0, 3.0), 2, 20  # 200 a second in all


async def _add_pods(stage: Stage, watch: Watch, namespace: str, pods: list[Json]) -> float:
    started = time.monotonic()
    await for_each(pods, lambda pod: stage.client.create(PODS, pod, namespace))
    return await watch.reach(GATED, len(pods)) - started


async def _free_by_hand(stage: Stage, watch: Watch, namespace: str, specs: dict[str, Json]) -> float:
    started = time.monotonic()
    await for_each(specs, lambda name: stage.client.patch(PODS, name, {"spec": specs[name]}, namespace))
    return await watch.reach(FREE, len(specs)) - started


async def _free_by_signal(stage: Stage, watch: Watch, namespace: str, count: int) -> float:
    started = time.monotonic()
    await stage.client.create(SIGNALS, objects.signal("go"), namespace)
    return await watch.reach(FREE, count) - started


async def _clear(stage: Stage, watch: Watch, *namespaces: str) -> None:
    for resource in (SIGNALS, PODS, GROUPS):
        await for_each(namespaces, lambda name, kind=resource: stage.client.delete_all(kind, name))  # type: ignore[misc]
    await watch.reach(FREE, 0)
    watch.entered.clear()


async def prepare_namespace(stage: Stage, namespace: str, quota: Json | None = None) -> None:
    """A Tenant whose limits never bind, and a policy of the namespace's name that waits for the Signal `go`."""
    tenant = objects.tenant(namespace)
    await stage.client.create(TENANTS, tenant | {"spec": tenant["spec"] | {"quota": quota or {}}})
    await stage.client.create(POLICIES, objects.policy(namespace, {"signal": {"name": "go"}}))


async def one_signal(stage: Stage, trial: Trial, under_quota: bool = False) -> None:
    """Under a quota, the pods pass the planner's queue."""
    size, how = trial.size(2000), " under a quota" if under_quota else ""
    names = [f"pod-{number}" for number in range(size)]
    namespace, plain = await stage.namespace(), await stage.namespace(managed=False)

    async def run(layout: Layout, is_floor: bool) -> None:
        made = trial.in_layout(layout, f"creating {size:,} pods{how}", "s", CREATION_TARGETS)
        targets = (1.6 if under_quota else 1.5, 1.4)
        freed = trial.in_layout(layout, f"one signal frees {size:,} pods{how}", "s", targets)
        home, gate = (plain, objects.FLOOR_GATE) if is_floor else (namespace, "")
        async with watching(stage.kube, PODS, gate_state, home) as watch:
            pods = [objects.pod(name, {"policy": home}, gate=gate) for name in names]
            async with stage.accounting(trial, layout, "a creation", size, is_floor):
                made.add(await _add_pods(stage, watch, home, pods), is_floor)
            if is_floor:
                specs = dict.fromkeys(names, objects.without_gates(gate))
                async with stage.accounting(trial, layout, "a release", size, is_floor):
                    freed.floor.append(await _free_by_hand(stage, watch, home, specs))
            else:
                writes = trial.figure(f"API writes per released pod{how}", "", at_most=1.02)
                async with (
                    stage.counting_writes(writes, size, causes=1) as requests,
                    stage.accounting(trial, layout, "a release", size, is_floor),
                ):
                    freed.runs.append(await _free_by_signal(stage, watch, home, size))
                trial.count("pods patched", requests.of(verb="PATCH", resource="pods", subresource="", code="200"))
            await _clear(stage, watch, home)

    await stage.in_pairs(
        trial, run, partial(prepare_namespace, stage, namespace, {"cpu": size} if under_quota else None)
    )


async def gangs(stage: Stage, trial: Trial) -> None:
    groups, racks = [f"gang-{number}" for number in range(trial.size(100))], trial.size(RACKS)
    groups = groups[: racks * (PODS_PER_RACK // MEMBERS)]
    namespace, plain, size = await stage.namespace(), await stage.namespace(managed=False), len(groups) * MEMBERS

    async def prepare() -> None:
        await stage.add_nodes(racks * objects.NODES_PER_RACK, taints=[])
        await prepare_namespace(stage, namespace)

    async def run(layout: Layout, is_floor: bool) -> None:
        made = trial.in_layout(layout, f"creating {size:,} members", "s", CREATION_TARGETS)
        freed = trial.in_layout(layout, f"{len(groups)} gangs of {MEMBERS} in {racks} racks", "s", (2, 1.5))
        home, gate = (plain, objects.FLOOR_GATE) if is_floor else (namespace, "")
        labels = {"policy": home}
        pods = [objects.member(name, i, labels, GPUS_PER_MEMBER, gate) for name in groups for i in range(MEMBERS)]
        async with watching(stage.kube, PODS, gate_state, home) as watch:
            if not is_floor:
                await for_each(groups, lambda name: stage.client.create(GROUPS, objects.group(name, MEMBERS), home))
                await stage.come_to_rest()
            async with stage.accounting(trial, layout, "a member's creation", size, is_floor):
                made.add(await _add_pods(stage, watch, home, pods), is_floor)
            if is_floor:
                specs = {
                    pod["metadata"]["name"]: objects.freed_into_rack(number // MEMBERS % racks)
                    for number, pod in enumerate(pods)
                }
                async with stage.accounting(trial, layout, "a member", size, is_floor):
                    freed.floor.append(await _free_by_hand(stage, watch, home, specs))
            else:
                writes = trial.figure("API writes per released member", "", at_most=1.15)
                async with (
                    stage.counting_writes(writes, size, causes=1),
                    stage.accounting(trial, layout, "a member", size, is_floor),
                ):
                    freed.runs.append(await _free_by_signal(stage, watch, home, size))
                trial.count("gangs whole in one rack", _count_placed(await stage.kube.list(PODS, home)))
            await _clear(stage, watch, home)

    await stage.in_pairs(trial, run, prepare)


def _count_placed(pods: list[Json]) -> int:
    seats = Counter((pod["metadata"]["labels"][GROUP_LABEL], pod["spec"]["nodeSelector"][RACK_LABEL]) for pod in pods)
    fullest = max(Counter(rack for _, rack in seats.elements()).values())
    if fullest > PODS_PER_RACK or set(seats.values()) != {MEMBERS}:
        raise ReadygateError("a gang was split over racks, or a rack was given more than fits")
    return len(seats)


async def tenant_rates(stage: Stage, trial: Trial) -> None:
    """All tenants' pods wait for one Signal, and each has a backlog for `PACED_SECONDS`. It runs apart.

    The API server has little to spare, so the result follows the machine's speed. To show that, the bare client takes
    turns with Readygate at the same rates, with our patch less its preconditions. It is a bound within our design, and
    not the floor: the condition-watcher runs meanwhile, because no release is safe without its watches and proofs.
    """
    rates = {await stage.namespace(): RATES[number % len(RATES)] for number in range(trial.size(100))}
    home = next(iter(rates))
    await for_each(rates, lambda name: stage.client.create(TENANTS, objects.tenant(name, rates[name], BURST)))
    await stage.client.create(POLICIES, objects.policy(home, {"signal": {"name": "go", "namespace": home}}))
    pods = [
        (name, f"pod-{number}") for name, rate in rates.items() for number in range(BURST + round(rate * PACED_SECONDS))
    ]
    worst = trial.figure(f"the worst error in a rate, of {len(rates)} tenants", "%", at_most=5)
    bound = trial.figure("the same for the bare client", "%")

    async def add_backlogs() -> None:
        await stage.settle()
        await for_each(pods, lambda pod: stage.client.create(PODS, objects.pod(pod[1], {"policy": home}), pod[0]))
        await watch.reach(GATED, len(pods))
        await stage.settle()

    @asynccontextmanager
    async def timed(errors: Figure, is_floor: bool) -> AsyncIterator[None]:
        with stage.laid_out(Layout.APART):
            async with stage.accounting(trial, Layout.APART, "a paced release", len(pods), is_floor):
                yield
                await watch.reach(FREE, len(pods))
        errors.runs.append(worst_error(watch.entered[FREE], rates))

    async with watching(stage.kube, PODS, gate_state, labels=f"policy={home}") as watch:
        for run in trial.each_run("Readygate and the bare client", has_floor=True):
            if run:
                await _clear(stage, watch, *rates)
            await add_backlogs()
            async with timed(worst, is_floor=False):
                await stage.client.create(SIGNALS, objects.signal("go"), home)
            record = (await stage.kube.get(PODS, "pod-0", home))["metadata"]["annotations"]
            patch = {"spec": objects.without_gates(PREFIX + home, TENANT_GATE), "metadata": {"annotations": record}}
            await _clear(stage, watch, *rates)
            await add_backlogs()
            async with (
                stage.stopped(set(SERVICES) - {CONDITION_WATCHER}),
                stage.client_of(GATE_RELEASER) as client,
                timed(bound, is_floor=True),
            ):
                await within_rates(pods, rates, BURST, partial(_patch_as_we_do, client, patch))


async def _patch_as_we_do(client: Client, patch: Json, namespace: str, name: str) -> None:
    await client.patch(PODS, name, patch, namespace, params=dict((OUR_MANAGER, LENIENT_DECODING)))


def worst_error(freed_at: Mapping[str, float], rates: Mapping[str, float]) -> float:
    """In percent, after each namespace's first burst."""
    times: dict[str, list[float]] = defaultdict(list)
    for key, at in freed_at.items():
        times[key.partition("/")[0]].append(at)
    return max(100 * abs(rate_of(sorted(times[name])[BURST:]) / rate - 1) for name, rate in rates.items())


def rate_of(times: list[float]) -> float:
    """From the line that fits them best."""
    return 1 / statistics.linear_regression(range(len(times)), times).slope
