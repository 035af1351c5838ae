"""The lane for status, against the real API server."""

import asyncio
import time

from drills.observer import until
from readygate.api.base import Condition
from readygate.api.tenant import TenantStatus
from readygate.events.project import project_tenant
from readygate.kube import connect
from readygate.kube.resources import TENANTS
from readygate.runtime.status import STATUS_INTERVAL, StatusWriter
from tests.harness import objects


async def test_a_status_that_changes_while_it_gives_way_is_still_written_at_most_every_two_seconds(cluster):
    tenant = project_tenant(await asyncio.to_thread(cluster.create, objects.tenant("nobody", "no-such-namespace")))
    written_at = []

    def change():
        ready = Condition.of("Ready", True, "Enforcing")
        writer.submit(tenant, TenantStatus(conditions=(ready,), gated=time.monotonic_ns() % 10**9))

    def busy():
        change()
        return True

    def may_write():
        written_at.append(time.monotonic())
        return True

    async with connect(str(cluster.kubeconfig)) as kube, asyncio.TaskGroup() as tasks:
        writer = StatusWriter(kube, TENANTS, may_write, busy=busy)
        running = tasks.create_task(writer.run())
        change()
        assert await until(lambda: written_at, 30)
        change()
        assert await until(lambda: len(written_at) > 1, 30)
        running.cancel()
    assert written_at[1] - written_at[0] >= STATUS_INTERVAL
