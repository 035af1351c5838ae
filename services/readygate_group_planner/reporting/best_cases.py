"""Whether a group would fit with all work ended. Deciding asks that only after a long wait, and people ask at once."""

from collections.abc import Container, Hashable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from readygate.decisions.groups import describe_best_case
from readygate.decisions.passing_taints import with_nodes_at_their_best
from readygate.scheduling.budget import Budget, OutOfSteps
from readygate.scheduling.cluster import Cluster
from readygate_group_planner.deciding.jobs import STEPS_IN_THE_CYCLE
from readygate_group_planner.deciding.outlook import Outlook
from readygate_group_planner.knowledge.pool_room import PoolRoom
from readygate_group_planner.knowledge.room import Room
from readygate_group_planner.knowledge.workload import Query, Workload

MOST_SHARED = 1024


class BestCase(NamedTuple):
    obstacle: str = ""  # what stops it even then. Empty if nothing does, or if that is not known
    awaits_nodes: bool = False  # only nodes that are held, cordoned or not Ready stand in its way


class BestCases:
    def __init__(self, room: Room, outlook: Outlook) -> None:
        self._room = room
        self._outlook = outlook
        self._version = -1  # of `Room.lasting`
        self._own: WeakKeyDictionary[Query, BestCase] = WeakKeyDictionary()
        self._shared: dict[Hashable, BestCase] = {}  # by signature
        self._mended: Cluster | None = None

    def of(self, workload: Workload, pool: PoolRoom | None) -> BestCase:
        """Its own running members stay where they are, and so do the pods that it must be near."""
        room, query = self._room, workload.query(None, pool)
        if query.is_costly:
            return BestCase()
        if self._version != room.lasting_version or len(self._shared) >= MOST_SHARED:
            self._version, self._own, self._shared, self._mended = room.lasting_version, WeakKeyDictionary(), {}, None
        if not workload.running and query.rests_on_amounts(room.lasting):
            if query.signature not in self._shared:
                self._shared[query.signature] = self._work_out(workload, query)
            return self._shared[query.signature]
        if query not in self._own:
            self._own[query] = self._work_out(workload, query)
        return self._own[query]

    def _work_out(self, workload: Workload, query: Query) -> BestCase:
        def obstacle_in(cluster: Cluster, excluded: Container[str]) -> str:
            budget = Budget(STEPS_IN_THE_CYCLE)
            with cluster.assuming(self._outlook.stays(workload), budget):
                packing = query.request.pack(cluster, excluded, budget=budget)
            return describe_best_case(query.request, packing)

        try:
            if not obstacle_in(self._room.lasting, query.excluded(self._room)):
                return BestCase()
            obstacle = obstacle_in(self._with_every_node_ready(), query.pool.outside if query.pool else ())
        except OutOfSteps:
            return BestCase()
        return BestCase(obstacle, awaits_nodes=not obstacle)

    def _with_every_node_ready(self) -> Cluster:
        if self._mended is None:
            self._mended = with_nodes_at_their_best(self._room.lasting.copy(), self._room.nodes.values())
        return self._mended
