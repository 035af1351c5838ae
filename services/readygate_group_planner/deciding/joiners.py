"""The order of the members that wait to join a running group."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from readygate.decisions.groups import RoomRequest
from readygate.events.facts import PodFact
from readygate.scheduling.budget import Budget, OutOfSteps
from readygate.scheduling.cluster import demand
from readygate.scheduling.types import PodShape
from readygate_group_planner.deciding.jobs import STEPS_IN_THE_CYCLE
from readygate_group_planner.deciding.outlook import pods_that_stay
from readygate_group_planner.deciding.search import MOST_SHAPES_SCREENED
from readygate_group_planner.knowledge.room import Room

LOOKS_AT_THE_HOPELESS_EVERY = 30.0  # nodes may change, and then the order does
PUT_OFF_FOR = 0.1


class Joiners:
    """Only as many as the quota covers are tried, so one that can never fit must not stand before one that can."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._cycle_at = -math.inf
        self._steps_in_cycle = 0

    def placeable_first(
        self, request: RoomRequest, running: Iterable[PodFact], now: float
    ) -> tuple[RoomRequest, float]:
        """Also returns when to ask again. All groups together have one search's steps in a cycle."""
        members, room = request.members, self._room
        if request.whole or len(members) == 1:
            return request, math.inf
        if not request.layout.slices and all(pod.shape == members[0].shape for pod in members):
            return request, math.inf
        if self._cycle_at != now:
            self._cycle_at, self._steps_in_cycle = now, 0
        if self._steps_in_cycle >= STEPS_IN_THE_CYCLE:
            return request, now + PUT_OFF_FOR
        budget, shapes = Budget(STEPS_IN_THE_CYCLE), dict.fromkeys(pod.shape for pod in members)
        try:
            with room.lasting.assuming(pods_that_stay(room.cluster, running, shapes), budget):
                placed = set(request.pack(room.lasting, room.unfit, candidates=0, budget=budget).nodes)
        except OutOfSteps:
            hopeless = {shape for shape in islice(shapes, MOST_SHAPES_SCREENED) if not self._suits_a_node(shape)}
            placed = {pod.uid for pod in members if pod.shape not in hopeless}
        finally:
            self._steps_in_cycle += budget.spent
        if len(placed) == len(members):
            return request, math.inf
        members = tuple(sorted(members, key=lambda pod: pod.uid not in placed))
        return replace(request, members=members), now + LOOKS_AT_THE_HOPELESS_EVERY

    def _suits_a_node(self, shape: PodShape) -> bool:
        room, each = self._room, demand(shape)
        for name in room.nodes:
            self._steps_in_cycle += 1
            if name not in room.unfit and room.most_ever_on(name, shape, each):
                return True
        return False
