"""The finalizer that keeps a deleted rule until its taints are gone."""

import structlog

from readygate.api.names import RULE_FINALIZER
from readygate.events.facts import RuleFact
from readygate.kube import ApiError, Kube
from readygate.kube.resources import RULES

log = structlog.get_logger()


async def set_finalizer(kube: Kube, rule: RuleFact, wanted: bool) -> None:
    """A failure is only logged: the caller asks again for as long as the rule's fact differs."""
    try:
        metadata = (await kube.get(RULES, rule.name))["metadata"]
        finalizers = metadata.get("finalizers", [])
        if metadata["uid"] == rule.uid and (RULE_FINALIZER in finalizers) != wanted:
            changed = [name for name in finalizers if name != RULE_FINALIZER] + [RULE_FINALIZER] * wanted
            guarded = {"resourceVersion": metadata["resourceVersion"], "finalizers": changed}
            await kube.patch(RULES, rule.name, {"metadata": guarded})
    except ApiError as error:
        if error.result == "failed":
            log.warning("cannot change a rule's finalizer", rule=rule.name, cause=error.message)
