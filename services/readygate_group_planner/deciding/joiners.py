"""The order of the members that wait to join a running group."""

from collections.abc import Iterable
from dataclasses import replace

from readygate.decisions.groups import RoomRequest
from readygate.events.facts import PodFact
from readygate.scheduling.budget import Budget, OutOfSteps
from readygate_group_planner.deciding.jobs import STEPS_IN_THE_CYCLE
from readygate_group_planner.knowledge.room import Room

LOOKS_AT_THE_HOPELESS_EVERY = 30.0  # nodes may change, and then the order does


def placeable_first(request: RoomRequest, running: Iterable[PodFact], room: Room) -> tuple[RoomRequest, bool]:
    """Only as many as the quota covers are tried, so one that can never fit must not stand before one that can.

    Also returns whether some would not fit even with all other work ended.
    """
    members = request.members
    if request.whole or len(members) == 1:
        return request, False
    if not request.layout.slices and all(pod.shape == members[0].shape for pod in members):
        return request, False
    budget = Budget(STEPS_IN_THE_CYCLE)
    try:
        with room.lasting.assuming([(pod, room.cluster.node_of(pod.uid)) for pod in running], budget):
            placed = request.pack(room.lasting, room.unfit, candidates=0, budget=budget).nodes
    except OutOfSteps:
        return request, False
    if len(placed) == len(members):
        return request, False
    return replace(request, members=tuple(sorted(members, key=lambda pod: pod.uid not in placed))), True
