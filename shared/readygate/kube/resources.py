"""Where each kind lives in the API."""

from dataclasses import dataclass
from urllib.parse import quote

from readygate.caching import cached


@dataclass(frozen=True, slots=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool = False

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        collection = _collection_path(self.api_version, namespace if self.namespaced else "", self.plural)
        return "/".join([collection, *[quote(part, safe="") for part in (name, subresource) if part]])

    def __str__(self) -> str:
        group = self.api_version.rpartition("/")[0]
        return f"{self.plural}.{group}" if group else self.plural


def group_path(api_version: str) -> str:
    return ("/apis/" if "/" in api_version else "/api/") + quote(api_version)


@cached(max_bytes=2**20)
def _collection_path(api_version: str, namespace: str, plural: str) -> str:
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"{group_path(api_version)}{scope}/{quote(plural, safe='')}"


NODES = Resource("v1", "Node", "nodes")
NAMESPACES = Resource("v1", "Namespace", "namespaces")
VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes")
PODS = Resource("v1", "Pod", "pods", namespaced=True)
CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced=True)
EVENTS = Resource("v1", "Event", "events", namespaced=True)
SECRETS = Resource("v1", "Secret", "secrets", namespaced=True)
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", namespaced=True)
DISRUPTION_BUDGETS = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", namespaced=True)
JOBS = Resource("batch/v1", "Job", "jobs", namespaced=True)
LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases", namespaced=True)
MUTATING_WEBHOOKS = Resource(
    "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"
)
VALIDATING_WEBHOOKS = Resource(
    "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"
)

RULES = Resource("readiness.node.x-k8s.io/v1alpha1", "NodeReadinessRule", "nodereadinessrules")
POLICIES = Resource("readygate.dev/v1alpha1", "GatePolicy", "gatepolicies")
TENANTS = Resource("readygate.dev/v1alpha1", "Tenant", "tenants")
SIGNALS = Resource("readygate.dev/v1alpha1", "Signal", "signals", namespaced=True)
GROUPS = Resource("readygate.dev/v1alpha1", "PodGroup", "podgroups", namespaced=True)
POOLS = Resource("readygate.dev/v1alpha1", "CapacityPool", "capacitypools")
CUSTOM_RESOURCES = (RULES, POLICIES, TENANTS, SIGNALS, GROUPS, POOLS)
