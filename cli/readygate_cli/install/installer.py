"""Applies the tree in an order in which nothing fails closed before it can answer. Safe to run again."""

import base64
from collections.abc import Callable, Iterable
from functools import partial

from readygate.kube import Kube, Resource
from readygate.kube.client import Json
from readygate.kube.resources import CUSTOM_RESOURCES
from readygate.services import ADMISSION_WEBHOOK
from readygate_cli.install import kinds
from readygate_cli.install.choices import Choices, render
from readygate_cli.install.kinds import Reference, of_kinds
from readygate_cli.install.preflight import check_cluster, untolerated_keys
from readygate_cli.install.secrets import WEBHOOK_TLS, ensure_secrets, read_secret
from readygate_cli.install.waiting import wait_until_none

_ADVICE = f"See kubectl -n {kinds.SYSTEM_NAMESPACE} describe pods, and run the same command again to finish"


async def install(kube: Kube, choices: Choices, timeout: float, say: Callable[[str], None]) -> None:
    objects = render(choices)

    async def apply(resources: Iterable[Resource]) -> None:
        for reference, manifest in of_kinds(objects, resources):
            await kube.apply(reference.resource, manifest)

    await check_cluster(kube, choices)
    for key in await untolerated_keys(kube, choices):
        say(f"Warning: a rule's NoExecute taint can evict Readygate. To prevent that: --tolerate-no-execute {key}")
    say(f"Applying {len(objects)} objects to {kube.credentials.server}")
    await apply(kinds.FOUNDATIONS)
    await wait_until_none(partial(_unserved, kube), timeout, "See kubectl describe crd")
    await ensure_secrets(kube, choices)
    await apply((*kinds.SUPPORT, *kinds.WORKLOADS))

    say("Waiting for the admission-webhook")
    await wait_until_none(partial(_webhook_lacks, kube), timeout, _ADVICE)
    _trust(objects, await read_secret(kube, WEBHOOK_TLS))
    await apply(kinds.WEBHOOKS)

    say("Waiting for the other services")
    workloads = [reference for reference, _ in of_kinds(objects, kinds.WORKLOADS)]
    await wait_until_none(partial(_not_rolled_out, kube, workloads), timeout, _ADVICE)
    prunable = (*kinds.SUPPORT, *kinds.WORKLOADS, *kinds.WEBHOOKS)
    wanted = {reference for reference, _ in of_kinds(objects, prunable)}
    for reference in await kinds.shipped(kube, reversed(prunable)):
        if reference not in wanted:
            await reference.delete(kube)
            say(f"Pruned {reference}")
    say("Readygate is ready. To gate the pods of a namespace: kubectl label namespace NAME readygate.dev/managed=true")


def is_rolled_out(workload: Json) -> bool:
    status, wanted = workload.get("status", {}), workload["spec"]["replicas"]
    return status.get("observedGeneration") == workload["metadata"]["generation"] and all(
        status.get(count, 0) == wanted for count in ("replicas", "updatedReplicas", "readyReplicas")
    )


async def _not_rolled_out(kube: Kube, workloads: list[Reference]) -> list[str]:
    return [str(each) for each in workloads if not ((found := await each.find(kube)) and is_rolled_out(found))]


async def _unserved(kube: Kube) -> list[str]:
    return [f"the CRD {each}" for each in CUSTOM_RESOURCES if not await kube.discover(each.api_version, each.kind)]


async def _webhook_lacks(kube: Kube) -> list[str]:
    lacking = await _not_rolled_out(kube, [Reference(kinds.DEPLOYMENTS, f"readygate-{ADMISSION_WEBHOOK}")])
    return lacking or ([] if "ca.crt" in await read_secret(kube, WEBHOOK_TLS) else ["the webhook's certificate"])


def _trust(objects: list[Json], secret: dict[str, bytes]) -> None:
    """The webhook would fill in the bundles itself, but only seconds later, and until then pods would be refused."""
    bundle = base64.b64encode(secret["ca.crt"] + secret.get("earlier-ca.crt", b"")).decode()
    for _, configuration in of_kinds(objects, kinds.WEBHOOKS):
        for webhook in configuration["webhooks"]:
            webhook["clientConfig"]["caBundle"] = bundle
