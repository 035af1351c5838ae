"""JobSet, and so TrainJob: one group for each attempt, of the Jobs that run at the same time."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from readygate.owners.base import FindOwner, Lineage, OwnedPod, OwnerKind, Part, Raw
from readygate.owners.facts import Owner, OwnerFact, Role, owner_key
from readygate.owners.job import COMPLETION_INDEX, RESTART_ATTEMPT, job_role
from readygate.owners.reading import count_of, dig, has_condition, index_in

PREFIX = "jobset.sigs.k8s.io/"
NAME, UID, ROLE = PREFIX + "jobset-name", PREFIX + "jobset-uid", PREFIX + "replicatedjob-name"
JOB_INDEX, GLOBAL_INDEX, JOB_KEY = PREFIX + "job-index", PREFIX + "job-global-index", PREFIX + "job-key"
EXCLUSIVE, BY_NODE_SELECTOR = "alpha." + PREFIX + "exclusive-topology", "alpha." + PREFIX + "node-selector"

MAX_JOBS = 10_000
RANKS_PER_JOB = 2**20  # a pod does not tell how large its Job is


class JobSetKind(OwnerKind):
    has_roles = True
    api_version, kind, plural = "jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets"
    short_names = ("js",)
    controllers = ("batch/Job",)
    suspend_path = ("spec", "suspend")

    def lineage(self, pod: OwnedPod, controller: Owner) -> Lineage | None:
        labels = pod.labels
        if NAME not in labels:
            return None
        job, index = index_in(labels.get(GLOBAL_INDEX, labels.get(JOB_INDEX))), index_in(labels.get(COMPLETION_INDEX))
        return Lineage(
            self,
            labels[NAME],
            labels.get(UID, ""),
            unit=labels.get(RESTART_ATTEMPT, ""),
            part=f"{labels.get(ROLE, '')}-{labels.get(JOB_INDEX, '0')}",
            ordinal=index,
            rank=None if job is None else job * RANKS_PER_JOB + (index or 0),
        )

    def read(self, raw: Raw) -> dict[str, Any]:
        is_in_order = dig(raw, "spec", "startupPolicy", "startupPolicyOrder") == "InOrder"
        roles: list[Role] = []
        for each in raw["spec"].get("replicatedJobs") or ():
            roles.append(_role(each, dig(raw, "metadata", "annotations") or {}, roles[-1:] if is_in_order else []))
        if (jobs := sum(role.copies for role in roles)) > MAX_JOBS:
            raise ValueError(f"it has {jobs} Jobs, and at most {MAX_JOBS} are supported")
        return {"roles": tuple(roles), "ended": has_condition(raw, "Completed", "Failed")}

    def parts(self, fact: OwnerFact, pod: OwnedPod | None, present: Collection[str], find: FindOwner) -> list[Part]:
        together = _running_with({part.rpartition("-")[0] for part in present}, fact.roles)
        attempt = pod.labels.get(RESTART_ATTEMPT, "") if pod else None
        jobs = enumerate((role, copy) for role in fact.roles for copy in range(role.copies))
        return [_part(fact, role, copy, at, attempt, find) for at, (role, copy) in jobs if role.name in together]


def _role(replicated: Raw, annotations: Raw, earlier: list[Role]) -> Role:
    template, dependencies = replicated["template"], replicated.get("dependsOn") or ()
    placing = {**annotations, **(dig(template, "metadata", "annotations") or {})}
    exclusive_key = "" if BY_NODE_SELECTOR in placing else placing.get(EXCLUSIVE, "")
    ready = [each["name"] for each in dependencies if each["status"] != "Complete"]
    return replace(
        job_role(template["spec"], {}),
        name=replicated["name"],
        copies=count_of(replicated, "replicas", 1),
        late=bool(dependencies or earlier),
        led=bool(exclusive_key),
        started_after=(*ready, *(role.name for role in earlier)),
        run_after=tuple(each["name"] for each in dependencies if each["status"] == "Complete"),
        exclusive_key=exclusive_key,
    )


def _running_with(present: set[str], roles: tuple[Role, ...]) -> set[str]:
    """A role may depend only on those before it."""
    over_before: dict[str, set[str]] = {}
    for role in roles:
        inherited = (over_before.get(name, ()) for name in (*role.started_after, *role.run_after))
        over_before[role.name] = set(role.run_after).union(*inherited)
    over = set[str]().union(*(over_before.get(name, ()) for name in present))
    together = set(present)
    for role in roles:
        if role.name not in over and over_before[role.name] <= over:
            together.add(role.name)
    return together


def _part(fact: OwnerFact, role: Role, copy: int, global_index: int, attempt: str | None, find: FindOwner) -> Part:
    name = f"{fact.name}-{role.name}-{copy}"
    source = owner_key("Job", fact.namespace, name)
    job = find(source)
    if job and job.roles and job.controller and job.controller.uid == fact.uid and attempt in (None, job.attempt):
        own = job.roles[0]
        succeeded = (own.completions or 0) if job.ended else own.succeeded
        role = replace(role, size=own.size, completions=own.completions, succeeded=succeeded, failed=own.failed)
    labels = {
        NAME: fact.name,
        ROLE: role.name,
        JOB_INDEX: str(copy),
        GLOBAL_INDEX: str(global_index),
        JOB_KEY: hashlib.sha1(f"{fact.namespace}/{name}".encode(), usedforsecurity=False).hexdigest(),
        "batch.kubernetes.io/job-name": name,
        "job-name": name,
    }
    return Part(f"{role.name}-{copy}", role, labels, JOB_KEY, global_index * RANKS_PER_JOB, source)
