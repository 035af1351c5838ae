"""What every decision needs: who makes it, why, and how it is written and shown."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from readygate.api import names, records
from readygate.api.records import Change, Evidence, Tie
from readygate.decisions.groups import describe_domain
from readygate.decisions.pod_patches import Patch
from readygate.errors import ReadygateError
from readygate.events.facts import GroupFact, PodFact
from readygate.events.project import project_pod
from readygate.kube import ApiError, Kube
from readygate.kube.resources import GROUPS, PODS
from readygate_cli.text import printable

ATTEMPTS = 5


@dataclass
class Session:
    kube: Kube
    actor: str
    reason: str
    dry_run: bool
    quiet: bool = False  # the results are printed as one document at the end
    results: list[dict[str, object]] = field(default_factory=list)
    failures: int = 0

    def change(self, action: str, tenant: str = "", evidence: tuple[Evidence, ...] = ()) -> Change:
        return records.change(action, time.time(), self.actor, self.reason, evidence, tenant)

    def say(self, kind: str, key: str, result: str, note: str = "") -> None:
        namespace, _, name = key.rpartition("/")
        self.results.append(
            {"kind": kind, "namespace": namespace, "name": name, "result": result, "note": note, "dryRun": self.dry_run}
        )
        if not self.quiet:
            text = f"{kind.lower()}/{name} {result}" + " (dry run)" * self.dry_run + (f": {note}" if note else "")
            print(printable(text), flush=True)

    async def patch_pod(
        self, pod: PodFact, make: Callable[[PodFact], Patch | None], result: str, note: str = "", subresource: str = ""
    ) -> bool:
        """`make` is asked again if the pod has changed, and gives None if there is no longer anything to do.

        One pod's failure is reported, and does not stop a batch.
        """
        try:
            for attempts_left in reversed(range(ATTEMPTS)):
                if (patch := make(pod)) is None:
                    self.say("Pod", pod.key, "unchanged", "it has changed meanwhile")
                    return False
                try:
                    if not self.dry_run:
                        await self.kube.patch(PODS, pod.name, patch, pod.namespace, subresource, "strategic")
                    break
                except ApiError as error:
                    if not error.conflict or not attempts_left:
                        raise
                current = project_pod(await self.kube.get(PODS, pod.name, pod.namespace))
                if current.uid != pod.uid:
                    raise ReadygateError("it was deleted, and another pod has its name")
                pod = current
        except ReadygateError as error:
            self.failures += 1
            self.say("Pod", pod.key, "failed", str(error))
            return False
        self.say("Pod", pod.key, result, note)
        return True

    async def record_on_group(self, group: GroupFact, action: str, tenant: str) -> None:
        decision = records.write(records.DECISION, self.change(action, tenant))
        if not self.dry_run:
            patch = {"metadata": {"uid": group.uid, "annotations": {names.DECISION_ANNOTATION: decision}}}
            await self.kube.patch(GROUPS, group.name, patch, group.namespace)
        self.say("PodGroup", group.key, action.lower())

    async def tie_group(self, group: GroupFact, tie: Tie, tenant: str) -> bool:
        """False if the group has changed since it was read. The planner's commit has the same guard, so one loses."""
        annotations = {
            names.DECISION_ANNOTATION: records.write(records.DECISION, self.change("Tied", tenant)),
            names.TIE_ANNOTATION: records.write(records.TIE, tie),
        }
        metadata = {"uid": group.uid, "resourceVersion": group.resource_version, "annotations": annotations}
        try:
            if not self.dry_run:
                await self.kube.patch(GROUPS, group.name, {"metadata": metadata}, group.namespace)
        except ApiError as error:
            if error.conflict:
                return False
            raise
        self.say("PodGroup", group.key, "tied", f"to {describe_domain(tie.domain)}")
        return True
