"""One shard for each kind."""

import asyncio
import time
from functools import partial
from typing import Any

from pydantic import Field

from readygate.api.values import PositiveDuration
from readygate.bus import Publisher
from readygate.events import topics
from readygate.events.scheduler_inputs import INPUT_TOPICS
from readygate.kube import ListWatch
from readygate.runtime.service import Context, Service
from readygate.runtime.settings import BusSettings
from readygate.runtime.shards import Shard
from readygate.services import CONDITION_WATCHER
from readygate_condition_watcher.activity import Activity
from readygate_condition_watcher.audit import AuditLog
from readygate_condition_watcher.kinds import KINDS, TENANTS, Kind, Projector, TenantProjector
from readygate_condition_watcher.nodes import watch_nodes
from readygate_condition_watcher.on_demand import watch_images, watch_objects
from readygate_condition_watcher.owners import watch_owners
from readygate_condition_watcher.pods import PodProjector
from readygate_condition_watcher.scheduler_inputs import watch_inputs


class WatcherSettings(BusSettings):
    """Each flag is also a variable: --nats-url is READYGATE_NATS_URL."""

    audit_retention: PositiveDuration = Field("168h", description="How long the audit stream keeps a record.")  # type: ignore[assignment]
    audit_max_bytes: int = Field(512 * 2**20, ge=2**20, description="Past this size its oldest records go.")


def start(context: Context[WatcherSettings]) -> None:
    settings = context.settings
    audit = AuditLog(context.bus, settings.audit_retention, settings.audit_max_bytes)
    context.spawn(audit.run())
    activity = Activity(context)
    context.spawn(activity.run())
    # From the bus, like any reader: their shards may be on another replica.
    rules, policies = context.follow(topics.RULES), context.follow(topics.POLICIES)
    claims = context.follow(topics.DEVICE_CLAIMS)
    namespaces = context.follow(topics.NAMESPACES)

    async def follow(kind: Kind[Any], projector: Projector[Any], shard: Shard, *publishers: Publisher[Any]) -> None:
        watch = ListWatch(context.kube, kind.resource, projector)
        with context.reporting_age(
            f"watch/{kind.topic.name}", lambda: time.time() - max(watch.complete_at, shard.acquired_at)
        ):
            async with asyncio.TaskGroup() as tasks:
                for publisher in publishers:
                    tasks.create_task(publisher.run())
                tasks.create_task(watch.run())

    async def watch_kind(kind: Kind[Any], shard: Shard) -> None:
        facts = activity.publisher(kind.topic, shard)
        if kind.topic is topics.PODS:
            pods = PodProjector(facts, claims, audit)
            with pods.following_claims():
                await follow(kind, pods, shard, facts)
        elif kind is TENANTS:
            statuses = activity.publisher(topics.TENANT_STATUSES, shard)
            await follow(kind, TenantProjector(facts, statuses), shard, facts, statuses)
        else:
            await follow(kind, Projector(kind, facts, audit), shard, facts)

    context.share(
        {
            **{kind.topic.name: partial(watch_kind, kind) for kind in KINDS},
            **{topic.name: partial(watch_inputs, context, activity, topic, rules) for topic in INPUT_TOPICS},
            topics.NODES.name: partial(watch_nodes, context, activity, rules, audit),
            topics.IMAGES.name: partial(watch_images, context, activity, policies),
            topics.OBJECTS.name: partial(watch_objects, context, activity, policies),
            topics.OWNERS.name: partial(watch_owners, context, activity, namespaces, claims),
        }
    )


SERVICE = Service(CONDITION_WATCHER, WatcherSettings, start)
