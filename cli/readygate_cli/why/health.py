"""The services' health, as far as the API server shows it."""

import math
import time
from collections.abc import Sequence

from readygate.events.project import Raw, annotations_of, time_of
from readygate.events.watermark import MAX_AGE
from readygate.explain.words import brief, counted
from readygate.explain.world import ServiceHealth
from readygate.kube import ApiError, Kube, Resource
from readygate.kube.resources import LEASES, MUTATING_WEBHOOKS
from readygate.runtime.shards import SERVICE_LABEL, SHARD_LABEL, STOP_AFTER, WATERMARK_AGE_ANNOTATION
from readygate.services import (
    ADMISSION_WEBHOOK,
    CONDITION_WATCHER,
    GATE_RELEASER,
    GROUP_PLANNER,
    RULE_EVALUATOR,
    TAINT_WRITER,
)

WITH_LEASES = (CONDITION_WATCHER, RULE_EVALUATOR, TAINT_WRITER, GROUP_PLANNER, GATE_RELEASER)
_ENDPOINT_SLICES = Resource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", namespaced=True)
_NEVER = 365 * 86400.0  # an input that was never complete is as old as the epoch


async def read_health(kube: Kube, namespace: str) -> dict[str, ServiceHealth]:
    leases = await kube.list(LEASES, namespace, labels=SERVICE_LABEL)
    now = time.time()
    health = {
        name: health_of([each for each in leases if each["metadata"]["labels"][SERVICE_LABEL] == name], namespace, now)
        for name in WITH_LEASES
    }
    return health | {ADMISSION_WEBHOOK: await _read_webhook(kube)}


def health_of(leases: Sequence[Raw], namespace: str, now: float) -> ServiceHealth:
    """From one service's Leases: one for each replica, and one for each shard."""
    shards = [lease for lease in leases if SHARD_LABEL in lease["metadata"]["labels"]]
    replicas = [lease for lease in leases if SHARD_LABEL not in lease["metadata"]["labels"]]
    alive = {lease["spec"].get("holderIdentity"): lease for lease in replicas if now - _renewed(lease) < STOP_AFTER}
    if not alive:
        if not leases:
            return ServiceHealth("Down", f"has never run in namespace {namespace}", 0)
        seen = f"; one was last seen {brief(now - max(map(_renewed, replicas)))} ago" if replicas else ""
        return ServiceHealth("Down", f"has no running replica{seen}", 0)
    holders = [lease["spec"].get("holderIdentity") for lease in shards]
    age = max(_watermark_age(alive[name]) for name in alive.keys() & holders or alive)
    if age > MAX_AGE:
        words = "has had no complete input yet" if age > _NEVER else f"runs, but its inputs are {brief(age)} old"
        return ServiceHealth("Stalled", words, len(alive), age if age <= _NEVER else None)
    if free := sum(holder not in alive for holder in holders):
        return ServiceHealth(
            "Degraded", f"has no holder for {free} of its {counted(len(shards), 'shard')}", len(alive), age
        )
    return ServiceHealth("Healthy", "", len(alive), age)


def _renewed(lease: Raw) -> float:
    return time_of(lease["spec"], "renewTime")


def _watermark_age(lease: Raw) -> float:
    try:
        return float(annotations_of(lease).get(WATERMARK_AGE_ANNOTATION, "").removesuffix("s"))
    except ValueError:
        return math.inf


async def _read_webhook(kube: Kube) -> ServiceHealth:
    """It has no Lease: all that shows is its registration, and the endpoints of its Service."""
    try:
        registration = await kube.find(MUTATING_WEBHOOKS, "readygate")
        if not registration or not registration.get("webhooks"):
            return ServiceHealth("Down", "is not registered, so new pods are not gated")
        client = registration["webhooks"][0]["clientConfig"]
        if not client.get("caBundle"):
            return ServiceHealth("Down", "has not published its certificate, so managed namespaces refuse new pods")
        if not (service := client.get("service")):
            return ServiceHealth("Unknown", "is registered by URL, so its replicas cannot be seen")
        slices = await kube.list(
            _ENDPOINT_SLICES, service["namespace"], f"kubernetes.io/service-name={service['name']}"
        )
    except ApiError as error:
        return ServiceHealth("Unknown", f"could not be looked up: {error.message}")
    ready = {
        (endpoint.get("targetRef") or {}).get("name") or endpoint["addresses"][0]  # a dual-stack pod is listed twice
        for each in slices
        for endpoint in each.get("endpoints") or ()
        if (endpoint.get("conditions") or {}).get("ready") is not False
    }
    if not ready:
        return ServiceHealth("Down", "has no ready endpoint, so managed namespaces refuse new pods", 0)
    return ServiceHealth("Healthy", "", len(ready))
