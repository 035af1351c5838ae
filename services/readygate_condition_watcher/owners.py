"""The owners of pods in the namespaces that we serve: one watch for each kind that the cluster has."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import structlog

from readygate.bus import Publisher, Table
from readygate.events import topics
from readygate.events.device_claims import ClaimResolver
from readygate.events.facts import DeviceClaimFact, NamespaceFact
from readygate.events.watermark import MAX_AGE
from readygate.kube import ApiError, Kube, ListWatch, Resource
from readygate.kube.client import Json
from readygate.kube.listwatch import object_key
from readygate.owners import OWNER_KINDS, OwnerFact, OwnerKind, project_owner
from readygate.runtime.service import Context
from readygate.runtime.shards import Shard
from readygate.runtime.waker import Waker
from readygate.runtime.workqueue import WorkQueue
from readygate.tasks import stop_tasks
from readygate_condition_watcher.activity import Activity

log = structlog.get_logger()

LOOK_AGAIN_EVERY = 5.0  # for kinds that are missing; one request covers them all
LOOK_AGAIN_WHILE_IDLE_EVERY = 60.0  # a new pod ends idleness
FIRST_LIST_TAKES = 20.0  # for so long the watermark waits for a kind, when the shard is new
LEFT_OUT_AFTER = 3.0  # of being too old while namespaces are not


class OwnerWatch:
    """One kind. Owners that cannot be followed are left out, so that they hold up no group but their own."""

    def __init__(
        self,
        kind: OwnerKind,
        facts: Publisher[OwnerFact],
        serves: Callable[[str], bool],
        wake: Callable[[], None],
        resolve: Callable[[OwnerFact], OwnerFact] = lambda fact: fact,
    ) -> None:
        self.kind = kind
        self.resource: Resource | None = None  # while it is watched
        self.complete_at = 0.0
        self._facts = facts
        self._serves = serves
        self._wake = wake
        self._resolve = resolve
        self._watch: ListWatch | None = None
        self._task: asyncio.Task[None] | None = None
        self._behind_since: float | None = None
        self._heard: dict[str, set[str]] = {}  # by namespace that is being listed: the keys that the watch has told of

    @property
    def is_starting(self) -> bool:
        return self._watch is not None and not self.complete_at and self._watch.error is None

    def start(self, kube: Kube, resource: Resource, tasks: asyncio.TaskGroup) -> None:
        self.resource, self._watch = resource, ListWatch(kube, resource, self)
        self._task = tasks.create_task(self._watch.run())

    async def stop_if_broken(self, namespaces_at: float, now: float) -> bool:
        """Whether it has stopped."""
        is_behind = 0 < self.complete_at < namespaces_at - MAX_AGE
        self._behind_since = (self._behind_since or now) if is_behind else None
        is_gone = self._watch is not None and self._watch.error is not None and self._watch.error.not_found
        if not (self._task and (is_gone or now - (self._behind_since or now) > LEFT_OUT_AFTER)):
            return False
        log.warning("a kind of owner is left out until it can be listed again", kind=self.kind.kind)
        await stop_tasks(self._task)
        self.resource, self._watch, self._task, self.complete_at = None, None, None, 0.0
        for key in [key for key, fact in self._facts.items.items() if fact.kind == self.kind.kind]:
            self._facts.drop(key)
        return True

    async def catch_up(self, kube: Kube, namespace: str) -> None:
        """With a namespace that was not served before. What the watch tells meanwhile is newer, or soon will be."""
        if (resource := self.resource) is None or (self._watch and self._watch.error and not self.complete_at):
            return
        heard = self._heard[namespace] = set()
        try:
            async for page in kube.pages(resource, namespace):
                for raw in page["items"] or () if self.resource is resource else ():
                    if object_key(raw) not in heard:
                        self._keep(object_key(raw), raw)
        finally:
            del self._heard[namespace]

    def seen(self, key: str, raw: Json, listed: bool) -> None:
        self._note_heard(key)
        self._keep(key, raw)

    def gone(self, key: str) -> None:
        self._note_heard(key)
        self._facts.drop(f"{self.kind.kind}/{key}")

    def proven(self, complete_at: float, unbroken_since: float) -> None:
        self.complete_at = complete_at
        self._wake()

    def _note_heard(self, key: str) -> None:
        if (heard := self._heard.get(key.partition("/")[0])) is not None:
            heard.add(key)

    def _keep(self, key: str, raw: Json) -> None:
        if self.resource and self._serves(key.partition("/")[0]) and not self.kind.is_history(raw):
            fact = project_owner(self.kind, raw | {"apiVersion": self.resource.api_version})
            self._facts.put(fact.key, self._resolve(fact))
        else:
            self._facts.drop(f"{self.kind.kind}/{key}")


class OwnerWatches:
    def __init__(
        self, kube: Kube, facts: Publisher[OwnerFact], namespaces: Table[NamespaceFact], claims: Table[DeviceClaimFact]
    ) -> None:
        self._kube = kube
        self._claims = claims
        self._resolver = ClaimResolver(claims.items)
        self._facts = facts
        self._namespaces = namespaces
        self._waker = Waker()
        self._watches = [
            OwnerWatch(kind, facts, self._serves, self._waker.wake, lambda fact: self._resolver.resolve_owner(fact))
            for kind in OWNER_KINDS
        ]
        self._newly_served = WorkQueue("owners-of-namespaces", longest_backoff=10.0)
        self._has_looked = False
        self._look_at = 0.0  # while the cluster is idle

    async def run(self) -> None:
        with (
            self._waker.listening(self._namespaces, self._namespace_changed, from_the_start=False),
            self._waker.listening(self._claims, self._claim_changed, from_the_start=False),
        ):
            while not self._namespaces.is_fresh(time.time()):
                await self._waker.wait(1.0)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._start_watches(tasks))
                tasks.create_task(self._newly_served.run(self._catch_up, 2))
                await self._advance_watermark()

    def _serves(self, name: str) -> bool:
        namespace = self._namespaces.items.get(name)
        return namespace is not None and namespace.served

    def _namespace_changed(self, name: str, before: NamespaceFact | None, after: NamespaceFact | None) -> None:
        was_served, is_served = bool(before and before.served), bool(after and after.served)
        if is_served and not was_served and any(watch.resource for watch in self._watches):
            self._newly_served.add(name)
        elif was_served and not is_served:
            for key in [key for key, fact in self._facts.items.items() if fact.namespace == name]:
                self._facts.drop(key)

    def _claim_changed(self, key: str, before: DeviceClaimFact | None, after: DeviceClaimFact | None) -> None:
        """No template names a claim that was made for one pod, and an allocation changes no request."""
        fact = after or before
        if fact is None or (fact.claim and (fact.claim.owner_uid or (before and after))):
            return
        if fact.device_class:
            self._resolver = ClaimResolver(self._claims.items)
        for owner_key, owner in list(self._facts.items.items()):
            if fact.device_class or owner.namespace == key.split("/")[1]:
                self._facts.put(owner_key, self._resolver.resolve_owner(owner))

    async def _catch_up(self, namespace: str) -> None:
        has_failed = False
        for watch in self._watches:
            try:
                await watch.catch_up(self._kube, namespace)
            except ApiError:
                has_failed = True
        if has_failed:
            self._newly_served.back_off(namespace)
        else:
            self._newly_served.forget(namespace)

    async def _start_watches(self, tasks: asyncio.TaskGroup) -> None:
        while True:
            try:
                if self._kube.pace.is_busy or time.monotonic() >= self._look_at:
                    self._look_at = time.monotonic() + LOOK_AGAIN_WHILE_IDLE_EVERY
                    await self._start_those_served(tasks)
            except ApiError as error:
                self._look_at = 0.0
                log.warning("cannot tell which kinds of owner the cluster has", cause=error.message)
            self._has_looked = True
            self._waker.wake()
            await asyncio.sleep(LOOK_AGAIN_EVERY)

    async def _start_those_served(self, tasks: asyncio.TaskGroup) -> None:
        if not (missing := [watch for watch in self._watches if watch.resource is None]):
            return
        groups = (await self._kube.request("GET", "/apis")).get("groups") or ()
        served = {version["groupVersion"] for group in groups for version in group["versions"]}
        for watch in missing:
            for api_version in filter(served.__contains__, (watch.kind.api_version, *watch.kind.older_api_versions)):
                try:
                    if resource := await self._kube.discover(api_version, watch.kind.kind):
                        watch.start(self._kube, resource, tasks)
                        break
                except ApiError:  # one API group that fails must not keep the others from starting
                    self._look_at = 0.0

    async def _advance_watermark(self) -> None:
        patient_until = time.time() + FIRST_LIST_TAKES
        while True:
            await self._waker.wait(1.0)
            now, namespaces_at = time.time(), self._namespaces.complete_at
            for watch in self._watches:
                if await watch.stop_if_broken(namespaces_at, now):
                    self._look_at = 0.0
            if now < patient_until and (not self._has_looked or any(watch.is_starting for watch in self._watches)):
                continue
            patient_until = 0.0
            proven = [watch.complete_at for watch in self._watches if watch.complete_at]
            self._facts.advance({topics.OWNERS.name: min(proven, default=namespaces_at)})


async def watch_owners(
    context: Context[Any],
    activity: Activity,
    namespaces: Table[NamespaceFact],
    claims: Table[DeviceClaimFact],
    shard: Shard,
) -> None:
    facts = activity.publisher(topics.OWNERS, shard)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(facts.run())
        tasks.create_task(OwnerWatches(context.kube, facts, namespaces, claims).run())
