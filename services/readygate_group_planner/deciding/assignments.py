"""Where, and for how long, a released pod keeps the room that it was planned into."""

import math

from readygate.events.facts import PodFact
from readygate.events.watermark import CLOCK_SKEW
from readygate.scheduling.cluster import demand
from readygate.scheduling.domain import Domain
from readygate.scheduling.filters import admits
from readygate_group_planner.knowledge.room import Room

BIND_TIMEOUT = 120.0  # for a pod that has no group to set one


def room_is_kept_until(pod: PodFact, bind_timeout: float) -> float:
    """For an unbound pod of a namespace that we serve. Minus infinity if it was not released to a node."""
    if pod.gates or pod.deleted_at or not (pod.assignment and pod.assignment.node and pod.released_at):
        return -math.inf
    if pod.released_at < pod.created - CLOCK_SKEW:
        return -math.inf  # it is a copy of the pod that was released
    return pod.released_at + bind_timeout


def node_to_keep(pod: PodFact, planned: str, domain: Domain, room: Room) -> str:
    """The planned node, unless the scheduler has filled it with a pod that was planned for another.

    Then the two have changed places. Otherwise that other node would look free, and be promised a second time.
    """
    name, visited = planned, {planned}
    while name in room.nodes and not _has_room_on(pod, name, room):
        left = (each.assignment.node for each in room.pods_on(name) if each.node_name and each.assignment)
        nodes = (room.nodes[each] for each in sorted(set(left) - visited) if each in room.nodes)
        if (node := next((each for each in nodes if domain.contains(each) and admits(pod.shape, each)), None)) is None:
            break
        name = node.name
        visited.add(name)
    return name


def _has_room_on(pod: PodFact, name: str, room: Room) -> bool:
    free, is_counted = room.cluster.free(name), room.cluster.node_of(pod.uid) == name
    return all(free.get(resource, 0) >= (0 if is_counted else amount) for resource, amount in demand(pod.shape))
