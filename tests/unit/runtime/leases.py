"""Replicas that share shards over Leases kept in memory. The end-to-end tests run the same code on the API server."""

import asyncio
import copy
import itertools
import json
import time
from contextlib import asynccontextmanager
from email.utils import formatdate
from types import SimpleNamespace
from unittest.mock import Mock

from readygate.kube import ApiError
from readygate.runtime.clock import ClockWatch
from readygate.runtime.shards import Shards
from readygate.tasks import stop_tasks


class Leases:
    def __init__(self):
        self.stored, self.shard_writes, self.versions = {}, 0, itertools.count(1)
        self.watches, self.lists = [], 0
        self.wall_at_zero = time.time() - time.monotonic()  # the server's clock, which does not step with ours

    def store(self, body):
        change = "MODIFIED" if body["metadata"]["name"] in self.stored else "ADDED"
        lease = self.stored[body["metadata"]["name"]] = copy.deepcopy(body)
        lease["metadata"]["resourceVersion"] = str(next(self.versions))
        self.announce(change, lease, self.watches)
        self.shard_writes += "-replica-" not in body["metadata"]["name"]
        return copy.deepcopy(lease)

    @staticmethod
    def announce(change, lease, watches):
        for events in watches:
            events.put_nowait(json.dumps({"type": change, "object": lease}).encode() + b"\n")


class Connection:
    def __init__(self, leases):
        self._leases, self.is_cut, self.hears_events = leases, False, True

    async def _travel(self):
        await asyncio.sleep(0.005)
        if self.is_cut:
            raise ApiError(0, "no answer")

    @asynccontextmanager
    async def stream(self, *_, **__):
        await self._travel()
        date = formatdate(self._leases.wall_at_zero + time.monotonic(), usegmt=True)
        yield SimpleNamespace(headers={"Date": date}, read=self._travel, content=SimpleNamespace(iter_any=self._watch))

    async def _watch(self):
        self._leases.watches.append(events := asyncio.Queue())
        for lease in self._leases.stored.values():
            self._leases.announce("ADDED", lease, [events])
        while line := await events.get():
            if self.hears_events and not self.is_cut:
                yield line

    async def list(self, *_, fields="", **__):
        await self._travel()
        stored, self._leases.lists = self._leases.stored.items(), self._leases.lists + 1
        return copy.deepcopy([lease for name, lease in stored if fields in ("", f"metadata.name={name}")])

    async def apply(self, _resource, body):
        await self._travel()
        return self._leases.store(body)

    async def replace(self, _resource, body):
        await self._travel()
        stored = self._leases.stored.get(body["metadata"]["name"], {"metadata": {}})
        if stored["metadata"].get("resourceVersion") != body["metadata"].get("resourceVersion"):
            raise ApiError(409, "conflict")
        return self._leases.store(body)

    create = replace

    async def delete(self, _resource, name, *_):
        await self._travel()
        if lease := self._leases.stored.pop(name, None):
            self._leases.announce("DELETED", lease, self._leases.watches)


class Replica:
    """While it holds a shard, it always has a write in flight, which takes `write_takes` to land."""

    def __init__(self, leases, identity, write_takes=0.2, drains=True, shards=("0",)):
        self.connection, self.tenures, self.landings = Connection(leases), [], []
        self._write_takes, self._drains = write_takes, drains
        self.clock, work = ClockWatch(), dict.fromkeys(shards, self._work)
        self.on_restore = Mock()
        self.shards = Shards(self.connection, "ns", "test", identity, work, lambda: 0.0, self.clock, [self.on_restore])
        self._watching = asyncio.create_task(self.clock.run(self.connection))
        self.running = asyncio.create_task(self.shards.run())

    async def _work(self, shard):
        is_writing = False
        self.tenures.append(shard)
        if self._drains:
            shard.drain_with(lambda: not is_writing)
        try:
            while shard.held():
                is_writing = True
                self.landings.append((shard, time.time() + self._write_takes))
                await asyncio.sleep(self._write_takes)
                is_writing = False
            await asyncio.Future()
        finally:
            is_writing = False

    async def extra_wait(self):
        """Of the next shard that it takes: how much later that is settled than it is inherited."""
        known = len(self.tenures)
        async with asyncio.timeout(60):
            while len(self.tenures) == known:
                await asyncio.sleep(0.01)
        return self.tenures[-1].settled_at - self.tenures[-1].inherited_at

    async def terminate(self):
        self.shards.leave()
        await self.running
        await stop_tasks(self._watching)

    async def kill(self):
        self.connection.is_cut = True
        await stop_tasks(self.running, self._watching)
