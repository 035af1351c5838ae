"""One shard for nodes, and one for pods."""

from functools import partial

from readygate.events import topics
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.service import Context, Service
from readygate.runtime.settings import BusSettings
from readygate.services import RULE_EVALUATOR
from readygate_rule_evaluator.node_shard import judge_nodes
from readygate_rule_evaluator.pod_shard import judge_pods
from readygate_rule_evaluator.tables import Tables, is_bound
from readygate_rule_evaluator.webhook_clock import check_stamps


def start(context: Context[BusSettings]) -> None:
    tables = Tables(
        nodes=context.follow(topics.NODES),
        rules=context.follow(topics.RULES),
        pods=context.follow(topics.PODS),
        policies=context.follow(topics.POLICIES),
        signals=context.follow(topics.SIGNALS),
        objects=context.follow(topics.OBJECTS),
        kinds=context.follow(topics.KINDS),
        images=context.follow(topics.IMAGES),
    )
    tables.pods.is_unwanted = is_bound
    tables.pods.on_change.append(partial(check_stamps, context.clock))
    events = EventRecorder(context.kube, context.name)
    context.spawn(events.run())
    context.share(
        {"nodes": partial(judge_nodes, context, tables, events), "pods": partial(judge_pods, context, tables)}
    )


SERVICE = Service(RULE_EVALUATOR, BusSettings, start)
