"""The services' health, as far as the API server shows it."""

from readygate.explain.world import ServiceHealth
from readygate.kube import ApiError, Kube, Resource
from readygate.kube.resources import MUTATING_WEBHOOKS
from readygate.runtime.health import read_lease_health
from readygate.services import (
    ADMISSION_WEBHOOK,
)

_ENDPOINT_SLICES = Resource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", namespaced=True)


async def read_health(kube: Kube, namespace: str) -> dict[str, ServiceHealth]:
    return await read_lease_health(kube, namespace) | {ADMISSION_WEBHOOK: await _read_webhook(kube)}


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
