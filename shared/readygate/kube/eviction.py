"""The Eviction API, which honours PodDisruptionBudgets."""

from readygate.kube.client import WRITE_TIMEOUT, Kube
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
        # Not `request`, which would wait out the 429 with which a budget refuses.
        async with kube.stream("POST", PODS.path(namespace, name, "eviction"), {}, WRITE_TIMEOUT, body) as response:
            await response.read()
    except ApiError as error:
        if not error.not_found and not (error.conflict and "UID" in error.message):
            raise
