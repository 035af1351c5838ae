"""One replica plans. The others keep their copies of the facts, to take over at once."""

from pydantic import Field

from readygate.api.values import Duration, PositiveDuration
from readygate.events import topics
from readygate.runtime.recorder import EventRecorder
from readygate.runtime.service import Context, Service
from readygate.runtime.settings import WriterSettings
from readygate.runtime.shards import Shard
from readygate.services import GROUP_PLANNER
from readygate_group_planner.cycle import Patience
from readygate_group_planner.shell import Shell


class PlannerSettings(WriterSettings):
    """Each flag is also a variable: --earmark-after is READYGATE_EARMARK_AFTER."""

    earmark_after: Duration = Field("5m", description="How long a group waits before it reserves nodes.")  # type: ignore[assignment]
    provisioning_backoff: PositiveDuration = Field("10s", description="The first wait after a request has failed.")  # type: ignore[assignment]
    moves_per_minute: int = Field(4, ge=1, le=1000, description="The most groups that are moved off bad nodes.")


def start(context: Context[PlannerSettings]) -> None:
    settings = context.settings
    read = (topic for topic in topics.TOPICS if GROUP_PLANNER in topic.readers)
    tables = {topic: context.follow(topic) for topic in read}
    shell: Shell | None = None
    events = EventRecorder(context.kube, context.name, busy=lambda: bool(shell and shell.is_busy()))
    context.spawn(events.run())

    async def plan(shard: Shard) -> None:
        nonlocal shell
        patience = Patience(settings.earmark_after, settings.provisioning_backoff, settings.moves_per_minute)
        shell = Shell(tables, lambda topic: context.publisher(topic, shard), shard, settings.gate_prefixes, patience)
        try:
            await shell.run(context.kube, events, settings.concurrent_writes)
        finally:
            shell = None

    context.share({"groups": plan})


SERVICE = Service(GROUP_PLANNER, PlannerSettings, start)
