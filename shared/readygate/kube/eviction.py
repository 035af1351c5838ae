"""The Eviction API, which honours PodDisruptionBudgets."""

from readygate.kube.client import Kube
from readygate.kube.errors import ApiError
from readygate.kube.resources import PODS


async def evict(kube: Kube, namespace: str, name: str, uid: str) -> None:
    """A pod that is gone, or whose name another has taken, is no error."""
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace},
        "deleteOptions": {"preconditions": {"uid": uid}},
    }
    try:
        await kube.request("POST", PODS.path(namespace, name, "eviction"), body)
    except ApiError as error:
        if not error.not_found and not (error.conflict and "UID" in error.message):
            raise
