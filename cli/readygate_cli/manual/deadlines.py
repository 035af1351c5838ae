"""Cancelling gated pods, and giving them a new deadline."""

import time

from readygate.api.records import Deadline
from readygate.decisions.pod_patches import Patch, decision_patch
from readygate.events.facts import PodFact
from readygate_cli.manual.batch import Batch
from readygate_cli.manual.session import Session


async def cancel_pods(session: Session, batch: Batch) -> None:
    """The pod fails and keeps its gates. Deleting it would delete the record too."""

    def make(pod: PodFact) -> Patch | None:
        change = session.change("Cancelled", batch.tenant_of(pod.namespace))
        return decision_patch(pod, change, cancel=True) if batch.is_gated(pod) else None

    if batch.group:
        await session.record_on_group(batch.group, "Cancelled", batch.tenant_of(batch.group.namespace))
    for pod in batch.gated:
        owner = batch.owners.get(pod.uid)
        note = f"{owner.kind} {owner.name} will make it again, unless you suspend or delete that" if owner else ""
        await session.patch_pod(pod, make, "cancelled", note, "status")


async def retry_pods(session: Session, batch: Batch) -> None:
    def make(pod: PodFact) -> Patch | None:
        now = time.time()
        deadlines = {
            policy.gate: Deadline(deadline=now + policy.spec.timeout, last_progress=now)
            for policy in batch.policies.of(pod)
            if policy.spec and policy.spec.timeout
        }
        change = session.change("Retried", batch.tenant_of(pod.namespace))
        return decision_patch(pod, change, deadlines, expired=False) if batch.is_gated(pod) else None

    if batch.group:
        await session.record_on_group(batch.group, "Retried", batch.tenant_of(batch.group.namespace))
    for pod in batch.gated:
        if not batch.group or pod.expired or pod.deadlines:
            await session.patch_pod(pod, make, "retried", subresource="status")
