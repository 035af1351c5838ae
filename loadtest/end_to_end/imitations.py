"""The services' writes, repeated by the bare client with some of their parts left out.

An object's labels say which parts it has. The second watch and the policies' bindings select by those.
"""

import asyncio
import itertools
import math
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from loadtest import objects
from loadtest.end_to_end.client import LENIENT_DECODING, OUR_MANAGER, Client, for_each
from loadtest.end_to_end.pods import GPUS_PER_MEMBER, MEMBERS, prepare_namespace
from loadtest.end_to_end.stage import Stage
from loadtest.end_to_end.watch import FREE, HELD, gate_state, taint_state, watching
from readygate.api import names
from readygate.errors import ReadygateError
from readygate.kube import Resource
from readygate.kube.client import Json
from readygate.kube.listwatch import WATCH_SECONDS
from readygate.kube.resources import GROUPS, NODES, PODS, RULES, SIGNALS
from readygate.services import ADMISSION_WEBHOOK, GATE_RELEASER, SERVICES, TAINT_WRITER
from readygate_cli.demo.fleet import DRIVER_READY, DRIVER_TAINT
from readygate_cli.sandbox.probes import BINDINGS

DECISION, REPORT = "a gang's status before its release", "its status afterwards"
WATCH = "the condition-watcher's watch"
RECORD, AFFINITY, WEBHOOK = "the record", "the preferred node", "the webhook"
ACCOUNT, POLICY = "the service account, with fair queuing", "the admission policy"
MANAGER, LENIENCE = "an entry in managedFields", "lenient decoding"
_LABELS = {WATCH: "watched", POLICY: "policed"}
_PARAMETERS = {MANAGER: OUR_MANAGER, LENIENCE: LENIENT_DECODING}
_PARTS_OF_A_PATCH = (WATCH, RECORD, POLICY, ACCOUNT, MANAGER, LENIENCE)
_POLICIES = ("readygate-gates", "readygate-taint-writer")  # all that these writes can match

Parts = Collection[str]
Write = Callable[[int], Awaitable[None]]


def _labels_for(present: Parts) -> dict[str, str]:
    return {label: "y" if part in present else "n" for part, label in _LABELS.items()}


@dataclass
class _Samples:
    """As the services wrote them."""

    pod: Json
    member: Json
    group: Json
    held_node: Json
    freed_node: Json


@dataclass
class Imitation(ABC):
    title: ClassVar[str]
    resource: ClassVar[Resource] = PODS
    parts: ClassVar[tuple[str, ...]]  # in the order in which they are left out

    stage: Stage
    size: int
    samples: _Samples
    service: Client
    namespace: str
    unmanaged: str

    @abstractmethod
    async def prepare(self, numbers: range, present: Parts) -> Write:
        """Makes some objects ready for the write, which is then timed."""

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        """By the benchmark, as the floor is, and in the condition-watcher's place, where nothing is even parsed."""

        async def drain() -> None:
            # It asks for no bookmarks: with those, a watch that follows no list ends at once on the sandbox.
            params = {"watch": "true", "labelSelector": f"{_LABELS[WATCH]}=y", "timeoutSeconds": str(WATCH_SECONDS)}
            async with self.stage.kube.stream("GET", self.resource.path(), params, WATCH_SECONDS) as response:
                async for _ in response.content.iter_any():
                    pass
            raise ReadygateError("the watch in the condition-watcher's place has ended")

        async with watching(self.stage.kube, self.resource, lambda _: ""), asyncio.TaskGroup() as tasks:
            draining = tasks.create_task(drain())
            yield
            draining.cancel()

    async def clear(self) -> None:
        for namespace in (self.namespace, self.unmanaged):
            await self.stage.client.delete_all(PODS, namespace)

    def _writer(self, present: Parts) -> Callable[..., Awaitable[None]]:
        client = self.service if ACCOUNT in present else self.stage.client
        return partial(client.patch, params=dict(pair for part, pair in _PARAMETERS.items() if part in present))


class Creation(Imitation):
    title = "a pod is created"
    parts = (WATCH, WEBHOOK)

    async def prepare(self, numbers: range, present: Parts) -> Write:
        namespace, gate = (self.namespace, "") if WEBHOOK in present else (self.unmanaged, objects.FLOOR_GATE)
        labels, stem = {"policy": self.namespace, **_labels_for(present)}, secrets.token_hex(4)
        return lambda number: self.stage.client.create(
            PODS, objects.pod(f"{stem}-{number}", labels, 0, gate), namespace
        )


class LoneRelease(Imitation):
    title = "a pod is released"
    parts = _PARTS_OF_A_PATCH

    async def prepare(self, numbers: range, present: Parts) -> Write:
        namespace, stem, writer = self.namespace, secrets.token_hex(4), self._writer(present)
        labels = {"policy": namespace, **_labels_for(present)}
        await for_each(numbers, lambda n: self.stage.client.create(PODS, objects.pod(f"{stem}-{n}", labels), namespace))
        patch = {
            "spec": objects.without_gates(names.PREFIX + namespace, names.TENANT_GATE),
            "metadata": _record_of(self.samples.pod, present),
        }
        return lambda number: writer(PODS, f"{stem}-{number}", patch, namespace)


class Release(Imitation):
    title = "a member is released"
    parts = (REPORT, DECISION, AFFINITY, *_PARTS_OF_A_PATCH)

    async def prepare(self, numbers: range, present: Parts) -> Write:
        namespace, sample, stem = self.namespace, self.samples.member, secrets.token_hex(4)
        labels, writer = {"policy": namespace, **_labels_for(present)}, self._writer(present)

        async def create(number: int) -> None:
            pod = objects.member(f"gang-{number // MEMBERS}", number, labels, GPUS_PER_MEMBER)
            pod["metadata"]["name"] = f"{stem}-{number}"
            await self.stage.client.create(PODS, pod, namespace)

        await for_each(numbers, create)
        spec = {
            **objects.without_gates(names.PREFIX + namespace, names.GANG_GATE, names.TENANT_GATE),
            **_only(sample["spec"], ("nodeSelector", "affinity") if AFFINITY in present else ("nodeSelector",)),
        }
        patch = {"spec": spec, "metadata": _record_of(sample, present)}

        statuses = (DECISION in present) + (REPORT in present)

        async def write(number: int) -> None:
            await writer(PODS, f"{stem}-{number}", patch, namespace)
            if number % MEMBERS < statuses:
                status = self.samples.group["status"] | {"message": secrets.token_hex(4)}
                operations = [{"op": "add", "path": "/status", "value": status}]
                name = f"gang-{number // MEMBERS}-{number % MEMBERS}"  # two at once to one group would conflict
                await self.stage.kube.patch(GROUPS, name, operations, namespace, "status", "json")

        return write


class Taint(Imitation):
    title = "a node is tainted"
    resource = NODES
    parts = _PARTS_OF_A_PATCH

    async def prepare(self, numbers: range, present: Parts) -> Write:
        """As in a storm, the nodes have been held and freed before, with the same parts and no trace of others."""
        writer = self._writer(present)
        held, freed = (self._as_in(sample, present) for sample in (self.samples.held_node, self.samples.freed_node))
        cleared = held | {"metadata": {"annotations": None, "labels": _labels_for(present)}}
        await for_each(numbers, lambda number: self.stage.client.patch(NODES, objects.node_name(number), cleared))
        await for_each(numbers, lambda number: writer(NODES, objects.node_name(number), freed))
        return lambda number: writer(NODES, objects.node_name(number), held)

    @staticmethod
    def _as_in(sample: Json, present: Parts) -> Json:
        keys = (taint["key"] for taint in sample["spec"].get("taints", ()))
        return objects.tainted(*keys) | {"metadata": _record_of(sample, present)}


class Failure(Taint):
    """With the write of the condition, which a storm's time includes."""

    title = "a node fails and is tainted"

    async def prepare(self, numbers: range, present: Parts) -> Write:
        await for_each(numbers, lambda number: self.stage.client.report(objects.node_name(number), DRIVER_READY, True))
        taint = await super().prepare(numbers, present)

        async def write(number: int) -> None:
            await self.stage.client.report(objects.node_name(number), DRIVER_READY, works=False)
            await taint(number)

        return write


@asynccontextmanager
async def imitations(stage: Stage, size: int) -> AsyncIterator[dict[type[Imitation], Imitation]]:
    """Meanwhile only the webhook runs."""
    namespaces = await stage.namespace(), await stage.namespace(managed=False)
    samples = await _sample(stage, namespaces[0], (await stage.add_nodes(size, taints=[]))[0])
    policed = {"matchResources": {"objectSelector": {"matchLabels": {_LABELS[POLICY]: "y"}}}}
    for name in _POLICIES:
        await stage.kube.patch(BINDINGS, name, {"spec": policed})
    async with (
        stage.stopped(set(SERVICES) - {ADMISSION_WEBHOOK}),
        stage.client_of(GATE_RELEASER) as releaser,
        stage.client_of(TAINT_WRITER) as taint_writer,
    ):
        await stage.load_policies()
        for gang, turn in itertools.product(range(math.ceil(size / MEMBERS)), range(2)):
            await stage.client.create(GROUPS, objects.group(f"gang-{gang}-{turn}", MEMBERS), namespaces[0])
        writers: dict[type[Imitation], Client] = {Creation: stage.client, LoneRelease: releaser, Release: releaser}
        writers |= {Taint: taint_writer, Failure: taint_writer}
        yield {work: work(stage, size, samples, writer, *namespaces) for work, writer in writers.items()}


async def _sample(stage: Stage, namespace: str, node: str) -> _Samples:
    client = stage.client
    await prepare_namespace(stage, namespace)
    await client.create(RULES, objects.RULE)
    await client.create(GROUPS, objects.group("sample", MEMBERS), namespace)
    await client.create(SIGNALS, objects.signal("go"), namespace)
    async with watching(stage.kube, PODS, gate_state, namespace) as watch:
        for index in range(MEMBERS):
            await client.create(
                PODS, objects.member("sample", index, {"policy": namespace}, GPUS_PER_MEMBER), namespace
            )
        await client.create(PODS, objects.pod("lone", {"policy": namespace}), namespace)
        await watch.reach(FREE, MEMBERS + 1)
    async with watching(stage.kube, NODES, taint_state(DRIVER_TAINT)) as watch:
        await client.report(node, DRIVER_READY, works=False)
        await watch.reach(HELD, 1)
        held_node = await stage.kube.get(NODES, node)
        await client.report(node, DRIVER_READY, works=True)
        await watch.reach(HELD, 0)
    await stage.come_to_rest()
    pod, member = [await stage.kube.get(PODS, name, namespace) for name in ("lone", "sample-0")]
    group = await stage.kube.get(GROUPS, "sample", namespace)
    await client.delete_all(PODS, namespace)
    return _Samples(pod, member, group, held_node, await stage.kube.get(NODES, node))


def _record_of(sample: Json, present: Parts) -> Json:
    return _only(sample["metadata"], ("annotations",) if RECORD in present else ())


def _only(fields: Json, wanted: Collection[str]) -> Json:
    return {name: fields[name] for name in wanted}
