"""The rows with kube-scheduler running."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from loadtest import objects
from loadtest.end_to_end.client import at_rate, for_each
from loadtest.end_to_end.stage import Stage
from loadtest.end_to_end.watch import BOUND, HELD, UNSCHEDULABLE, pod_state, taint_state, watching
from loadtest.results import Trial, percentile
from readygate.kube.client import Json
from readygate.kube.resources import NODES, PODS, POLICIES, RULES, SIGNALS, TENANTS
from readygate_cli.demo.fleet import DRIVER_READY, DRIVER_TAINT
from readygate_cli.sandbox.control_plane import SCHEDULER

ARRIVALS_PER_SECOND, REPLICAS, MET_AFTER = 20, 50, 1.0
EARLY_BY = 10.0


async def inference(stage: Stage, trial: Trial) -> None:
    """Each pod waits for a Signal of its own. The replicas of an app want one GPU model, and a node each."""
    nodes, size = trial.size(1000, at_least=2 * REPLICAS), trial.size(5000)
    trial.show("adding nodes")
    await stage.add_nodes(nodes, taints=[])
    await stage.client.create(RULES, objects.RULE)
    await stage.client.create(POLICIES, objects.policy(objects.NAME, {"signal": {"nameFromLabel": "weights"}}))
    namespace = await stage.namespace()
    met_at: dict[str, float] = {}

    async def arrive(number: int) -> None:
        pod = _replica(number)
        name = pod["metadata"]["name"]
        await stage.client.create(PODS, pod, namespace)
        await asyncio.sleep(MET_AFTER)
        met_at[f"{namespace}/{name}"] = time.monotonic()
        await stage.client.create(SIGNALS, objects.signal(name), namespace)

    async with watching(stage.kube, PODS, pod_state, namespace) as watch:
        for run in trial.each_run(f"{size:,} pods arrive"):
            for resource in (SIGNALS, PODS) if run else ():
                await stage.client.delete_all(resource, namespace)
            await stage.settle()
            await at_rate(range(size), ARRIVALS_PER_SECOND, arrive)
            await watch.reach(BOUND, size)
            waits = [watch.entered[BOUND][key] - at for key, at in met_at.items()]
            for label, share, target in (("median", 0.5, None), ("p99", 0.99, 1.2), ("worst", 1.0, None)):
                name = f"requirement met to bound, {size:,} pods on {nodes:,} nodes, {label}"
                trial.figure(name, "s", at_most=target).runs.append(percentile(waits, share))


def _replica(number: int) -> Json:
    name, app = f"pod-{number}", number // REPLICAS
    apart = {"topologyKey": objects.HOST, "labelSelector": {"matchLabels": {"app": f"app-{app}"}}}
    return objects.pod(
        name,
        {"policy": objects.NAME, "weights": name, "app": f"app-{app}"},
        gpus=1,
        nodeSelector={"model": objects.MODELS[app % len(objects.MODELS)]},
        affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
    )


async def savings(stage: Stage, trial: Trial) -> None:
    """Pods come while all nodes are tainted. `EARLY_BY` seconds after the last, the nodes become ready."""
    size, taint = trial.size(2000), {"key": objects.FLOOR_TAINT, "effect": "NoSchedule"}

    async def set_taints(ready: bool) -> None:
        await for_each(
            names, lambda name: stage.client.patch(NODES, name, {"spec": {"taints": [] if ready else [taint]}})
        )

    async def set_conditions(ready: bool) -> None:
        async with watching(stage.kube, NODES, taint_state(DRIVER_TAINT)) as watch:
            await for_each(names, lambda name: stage.client.report(name, DRIVER_READY, ready))
            await watch.reach(HELD, 0 if ready else len(names))

    async def measure(who: str, namespace: str, set_ready: Callable[[bool], Awaitable[None]]) -> None:
        for _ in trial.each_run(who):
            await set_ready(False)
            async with (
                watching(stage.kube, PODS, pod_state, namespace) as watch,
                stage.counting(SCHEDULER, "scheduler_schedule_attempts_total") as attempts,
            ):
                pods = (objects.pod(f"pod-{number}", {"policy": objects.NAME}) for number in range(size))
                await for_each(pods, lambda pod: stage.client.create(PODS, pod, namespace))
                await asyncio.sleep(EARLY_BY * trial.scale)
                ready_at = time.monotonic()
                await set_ready(True)
                done_at = await watch.reach(BOUND, size)
            waited = sum(watch.entered[BOUND][key] - at for key, at in watch.entered[UNSCHEDULABLE].items())
            trial.count(f"scheduling attempts for {size:,} pods, {who}", attempts.of())
            trial.count(f"unschedulable pod-seconds, {who}", waited)
            trial.figure(f"nodes ready to all bound, {who}", "s").runs.append(done_at - ready_at)
            await stage.client.delete_all(PODS, namespace)

    async with stage.without_readygate():
        names = await stage.add_nodes(trial.size(100), taints=[])
        await measure("without Readygate", await stage.namespace(managed=False), set_taints)
        namespace = await stage.namespace()
        await stage.client.create(RULES, objects.RULE)
        await stage.client.create(TENANTS, objects.tenant(namespace))
        await stage.client.create(POLICIES, objects.policy(objects.NAME, {"nodes": {"min": 1}}))
    await measure("with Readygate", namespace, set_conditions)
