"""The benchmarks that repeat the services' writes. They stop the services, so they need a sandbox of their own."""

from rich.console import Console

from loadtest import objects
from loadtest.end_to_end.bounds import FLOORS
from loadtest.end_to_end.imitations import MANAGER, RECORD, Failure, LoneRelease, Release, imitations
from loadtest.end_to_end.stage import fresh_stage
from readygate.api.names import READINESS_ANNOTATION, RELEASE_ANNOTATION
from readygate.kube.resources import NODES, PODS
from readygate_cli.demo.fleet import DRIVER_TAINT


def traces_on(raw, annotation):
    managers = {entry["manager"] for entry in raw["metadata"]["managedFields"]}
    has_manager = any(each.startswith("readygate") for each in managers)
    return {RECORD: annotation in raw["metadata"].get("annotations", {}), MANAGER: has_manager}


async def test_each_write_has_its_effect_and_leaves_the_traces_of_its_own_parts_alone(tmp_path):
    async with fresh_stage(Console(quiet=True), tmp_path) as stage, imitations(stage, 16) as works:
        for kind in (Failure, LoneRelease, Release):
            work = works[kind]
            for gone in range(len(work.parts) + 1):
                present = work.parts[gone:]
                expected = {part: part in present for part in (RECORD, MANAGER)}
                if kind is LoneRelease:
                    expected[MANAGER] = expected[RECORD]  # a write that only removes a gate owns no field
                write = await work.prepare(range(1), present)
                if kind is Failure:
                    before = await stage.kube.get(NODES, objects.node_name(0))
                    await write(0)
                    after = await stage.kube.get(NODES, objects.node_name(0))
                    held = [DRIVER_TAINT in [each["key"] for each in raw["spec"]["taints"]] for raw in (before, after)]
                    assert held == [False, True]
                    assert traces_on(before, READINESS_ANNOTATION) == traces_on(after, READINESS_ANNOTATION) == expected
                else:
                    await write(0)
                    (pod,) = await stage.kube.list(PODS, work.namespace)
                    assert not pod["spec"].get("schedulingGates")
                    assert traces_on(pod, RELEASE_ANNOTATION) == expected
                await work.clear()

            floor, _ = FLOORS[kind]
            await work.prepare(range(1), work.parts)
            await (await floor(work, range(1)))(0)
            if kind is Failure:
                node = await stage.kube.get(NODES, objects.node_name(0))
                assert node["spec"]["taints"][-1]["key"] == objects.FLOOR_TAINT
                assert not any(traces_on(node, READINESS_ANNOTATION).values())
            else:
                (pod,) = await stage.kube.list(PODS, work.unmanaged)
                assert not pod["spec"].get("schedulingGates")
                assert ("nodeSelector" in pod["spec"]) == (kind is Release)
                assert not any(traces_on(pod, RELEASE_ANNOTATION).values())
            await work.clear()
