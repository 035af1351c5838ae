"""Gated pods and gangs are made, and one Signal frees them all."""

import statistics
import time
from collections import Counter, defaultdict

from loadtest import objects
from loadtest.end_to_end.client import for_each
from loadtest.end_to_end.stage import Stage
from loadtest.end_to_end.watch import FREE, GATED, Watch, gate_state, watching
from loadtest.results import Trial
from readygate.api.names import GROUP_LABEL
from readygate.errors import ReadygateError
from readygate.kube.client import Json
from readygate.kube.resources import GROUPS, PODS, POLICIES, SIGNALS, TENANTS
from readygate_cli.demo.fleet import GPUS_PER_NODE, RACK_LABEL
from readygate_cli.sandbox.control_plane import API_SERVER

WRITES = "POST|PUT|PATCH|APPLY|DELETE"
MEMBERS, GPUS_PER_MEMBER = 16, 4
PODS_PER_RACK = objects.NODES_PER_RACK * GPUS_PER_NODE // GPUS_PER_MEMBER
# 100 a second in all. Twice that is about all that two cores can release, and would measure them, not the pacing.
RATES, BURST, PACED_SECONDS = (0.5, 1.0, 1.5), 2, 20

_WITHOUT_GATE = {"schedulingGates": [{"name": objects.FLOOR_GATE, "$patch": "delete"}]}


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


async def _gated_namespace(stage: Stage) -> str:
    """With a Tenant whose rate never binds, and a policy of its own name that waits for the Signal `go`."""
    name = await stage.namespace()
    await stage.client.create(TENANTS, objects.tenant(name))
    await stage.client.create(POLICIES, objects.policy(name, {"signal": {"name": "go"}}))
    return name


async def one_signal(stage: Stage, trial: Trial) -> None:
    size = trial.size(2000)
    names = [f"pod-{number}" for number in range(size)]
    made = trial.figure(f"creating {size:,} pods", "s", at_most=2.2)
    freed = trial.figure(f"one signal frees {size:,} pods", "s", at_most=1.5)
    async with stage.without_readygate():
        namespace, plain = await _gated_namespace(stage), await stage.namespace(managed=False)
        async with watching(stage.kube, PODS, gate_state, plain) as watch:
            for _ in trial.each_run("the floor"):
                pods = [objects.pod(name, {"policy": plain}, gate=objects.FLOOR_GATE) for name in names]
                with stage.accounting(trial, "a creation, the floor", size):
                    made.floor.append(await _add_pods(stage, watch, plain, pods))
                with stage.accounting(trial, "a release, the floor", size):
                    freed.floor.append(await _free_by_hand(stage, watch, plain, dict.fromkeys(names, _WITHOUT_GATE)))
                await _clear(stage, watch, plain)
    async with watching(stage.kube, PODS, gate_state, namespace) as watch:
        for run in trial.each_run("Readygate"):
            if run:
                await _clear(stage, watch, namespace)
            await stage.settle()
            pods = [objects.pod(name, {"policy": namespace}) for name in names]
            with stage.accounting(trial, "a creation, Readygate", size):
                made.runs.append(await _add_pods(stage, watch, namespace, pods))
            await stage.settle()
            async with stage.counting(API_SERVER, "apiserver_request_total") as requests:
                with stage.accounting(trial, "a release, Readygate", size):
                    freed.runs.append(await _free_by_signal(stage, watch, namespace, size))
                await stage.settle()  # so that the status writes that follow are counted
            writes = requests.of(verb=WRITES) - requests.of(verb=WRITES, resource="leases|signals")
            trial.figure("API writes per released pod", "", at_most=1.05).runs.append(writes / size)
            trial.count("pods patched", requests.of(verb="PATCH", resource="pods", subresource="", code="200"))


async def gangs(stage: Stage, trial: Trial) -> None:
    groups, racks = [f"gang-{number}" for number in range(trial.size(100))], trial.size(40)
    groups = groups[: racks * (PODS_PER_RACK // MEMBERS)]
    freed = trial.figure(f"{len(groups)} gangs of {MEMBERS} in {racks} racks", "s", at_most=2)

    def members(namespace: str, gate: str = "") -> list[Json]:
        labels = {"policy": namespace}
        return [objects.member(name, i, labels, GPUS_PER_MEMBER, gate) for name in groups for i in range(MEMBERS)]

    async with stage.without_readygate():
        trial.show("adding nodes")
        await stage.add_nodes(racks * objects.NODES_PER_RACK, taints=[])
        namespace, plain = await _gated_namespace(stage), await stage.namespace(managed=False)
        async with watching(stage.kube, PODS, gate_state, plain) as watch:
            pods = members(plain, objects.FLOOR_GATE)
            specs: dict[str, Json] = {
                pod["metadata"]["name"]: {
                    **_WITHOUT_GATE,
                    "nodeSelector": {RACK_LABEL: objects.rack_name(number // MEMBERS % racks)},
                }
                for number, pod in enumerate(pods)
            }
            for _ in trial.each_run("the floor"):
                await _add_pods(stage, watch, plain, pods)
                with stage.accounting(trial, "a member, the floor", len(pods)):
                    freed.floor.append(await _free_by_hand(stage, watch, plain, specs))
                await _clear(stage, watch, plain)
    async with watching(stage.kube, PODS, gate_state, namespace) as watch:
        for run in trial.each_run("Readygate"):
            if run:
                await _clear(stage, watch, namespace)
            await stage.settle()
            await for_each(groups, lambda name: stage.client.create(GROUPS, objects.group(name, MEMBERS), namespace))
            await _add_pods(stage, watch, namespace, members(namespace))
            await stage.settle()
            with stage.accounting(trial, "a member, Readygate", len(pods)):
                freed.runs.append(await _free_by_signal(stage, watch, namespace, len(pods)))
            trial.count("gangs whole in one rack", _count_placed(await stage.kube.list(PODS, namespace)))


def _count_placed(pods: list[Json]) -> int:
    seats = Counter((pod["metadata"]["labels"][GROUP_LABEL], pod["spec"]["nodeSelector"][RACK_LABEL]) for pod in pods)
    fullest = max(Counter(rack for _, rack in seats.elements()).values())
    if fullest > PODS_PER_RACK or set(seats.values()) != {MEMBERS}:
        raise ReadygateError("a gang was split over racks, or a rack was given more than fits")
    return len(seats)


async def tenant_rates(stage: Stage, trial: Trial) -> None:
    """All tenants' pods wait for one Signal, and each has a backlog for `PACED_SECONDS`."""
    rates = {await stage.namespace(): RATES[number % len(RATES)] for number in range(trial.size(100))}
    home = next(iter(rates))
    await for_each(rates, lambda name: stage.client.create(TENANTS, objects.tenant(name, rates[name], BURST)))
    await stage.client.create(POLICIES, objects.policy(home, {"signal": {"name": "go", "namespace": home}}))
    pods = [
        (name, f"pod-{number}") for name, rate in rates.items() for number in range(BURST + round(rate * PACED_SECONDS))
    ]
    worst = trial.figure(f"the worst error in a rate, of {len(rates)} tenants", "%", at_most=5)
    async with watching(stage.kube, PODS, gate_state, labels=f"policy={home}") as watch:
        for run in trial.each_run("Readygate"):
            if run:
                await _clear(stage, watch, *rates)
            await stage.settle()
            await for_each(pods, lambda pod: stage.client.create(PODS, objects.pod(pod[1], {"policy": home}), pod[0]))
            await watch.reach(GATED, len(pods))
            await stage.settle()
            await _free_by_signal(stage, watch, home, len(pods))
            times: dict[str, list[float]] = defaultdict(list)
            for key, at in watch.entered[FREE].items():
                times[key.partition("/")[0]].append(at)
            worst.runs.append(max(100 * abs(rate_of(sorted(times[name])[BURST:]) / rates[name] - 1) for name in rates))


def rate_of(times: list[float]) -> float:
    """From the line that fits them best."""
    return 1 / statistics.linear_regression(range(len(times)), times).slope
