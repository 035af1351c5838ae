"""Keeps each pool's room current, and says in which pools some pods belong."""

from collections.abc import Hashable, Sequence

from readygate.api.reasons import Obstacle, Reason
from readygate.decisions.passing_taints import at_its_best
from readygate.events.facts import PodFact
from readygate.owners import OwnerIndex
from readygate.quota import Account, Ledger
from readygate.quota.shares import guarantees_in
from readygate.scheduling.cluster import demand
from readygate.scheduling.filters import admits
from readygate.scheduling.types import PodShape
from readygate_group_planner.knowledge.pool_room import PoolRoom
from readygate_group_planner.knowledge.room import Room, RoomChanges
from readygate_group_planner.knowledge.timetable import Timetable

PoolChoice = tuple[PoolRoom, ...] | Obstacle  # in order of preference; with none, the pods are planned as without pools

_SHAPES_LOOKED_AT = 8
_MOST_REMEMBERED = 1024


class PoolRooms:
    def __init__(self, room: Room, ledger: Ledger, owners: OwnerIndex) -> None:
        self.by_name: dict[str, PoolRoom] = {}
        self.timetable = Timetable(room, ledger, owners)
        self.version = 0  # goes up when a `choice` may have changed
        self.touched: set[str] = set()  # for the reservations to empty: nodes whose timetable has changed
        self._room = room
        self._ledger = ledger
        self._nodes_version = -1
        self._freed_version = 0
        self._usable: dict[Hashable, bool] = {}

    def __bool__(self) -> bool:
        return bool(self.by_name)

    def reset(self) -> None:
        """After a pool has come, gone or been edited."""
        pools = self._ledger.pools.by_name
        self.by_name = {
            name: old if (old := self.by_name.get(name)) and old.pool is pool else PoolRoom(pool, self._room)
            for name, pool in pools.items()
        }
        self._nodes_version, self.version = -1, self.version + 1
        self._room.note_freed(self._room.nodes)

    def settle(self, tenancies_changed: bool = False) -> None:
        room, pools = self._room, self._ledger.pools
        touched, room.touched = room.touched, set()
        self.timetable.forget(touched)
        if not self.by_name:
            return
        self.touched |= touched
        if nodes_changed := self._nodes_version != room.nodes_version:
            self._nodes_version, self._usable = room.nodes_version, {}
            for each in self.by_name.values():
                each.survey()
        else:
            for name in touched & pools.by_node.keys():
                self.by_name[pools.by_node[name].name].recount(name)
        if nodes_changed or tenancies_changed:
            self.version += 1
            for pool in pools.by_name.values():
                pool.guarantees = guarantees_in(pool, (each.tenancy for each in self._ledger.accounts.values()))
        if self._freed_version != room.freed_version:
            freed_on = {node.name for node in room.freed_since(self._freed_version)}
            for each in self.by_name.values():
                if each.could_use_any(freed_on):
                    each.freed_version = room.freed_version
            self._freed_version = room.freed_version

    def not_helped_by(self, changes: RoomChanges) -> set[PoolRoom]:
        """The pools for whose waiting work all that was freed is out of reach."""
        if changes.may_help_any or changes.lasting:
            return set()
        unchanged = (each for each in self.by_name.values() if each.name not in changes.reserved_in)
        return {each for each in unchanged if not each.could_use_any(changes.freed_on)}

    def choice(self, members: Sequence[PodFact], running: Sequence[PodFact], account: Account) -> PoolChoice:
        """For pods that go together. Those that join `running` ones stay in their pool."""
        pools, kinds = self._ledger.pools, list({id(pod.shape): pod for pod in members}.values())
        if len(kinds) > _SHAPES_LOOKED_AT:
            kinds = sorted(kinds, key=pools.are_asked_for_by, reverse=True)[:_SHAPES_LOOKED_AT]
        asked = {
            each: asking for each in self.by_name.values() if (asking := list(filter(each.pool.amounts_of, kinds)))
        }
        if not any(map(pools.are_asked_for_by, kinds)):
            return ()
        if missing := next(filter(None, (pod.unknown_device_claim for pod in kinds)), ""):
            return Obstacle(Reason.DEVICE_CLAIM_MISSING, f"there is no {missing}, so it cannot be planned in a pool")
        for pod in running:
            if (pool := pools.of_pod(pod)) and pool.amounts_of(pod) and self.by_name[pool.name] in asked:
                return (self.by_name[pool.name],)
        usable = [each for each, asking in asked.items() if all(self._may_use(pod.shape, each) for pod in asking)]
        if not usable and all(self._may_use(pod.shape, None) for pod in kinds):
            return ()
        # Work that no node would take waits for a pool too, whose nodes may be yet to come.
        usable = usable or list(asked)
        if not (listed := account.tenancy.limits.pool_terms):
            return tuple(usable)
        if allowed := tuple(self.by_name[name] for name in listed if self.by_name.get(name) in usable):
            return allowed
        wanted = " or ".join(each.name for each in usable)
        message = f"it needs pool {wanted}, which tenant {account.name} does not list"
        if absent := [name for name in listed if name not in self.by_name]:
            message += f"; no CapacityPool is called {' or '.join(absent)}"
        return Obstacle(Reason.POOL_NOT_LISTED, message)

    def _may_use(self, shape: PodShape, pool: PoolRoom | None) -> bool:
        """Whether it could use a node of the pool, or one of none. A node that is held or full counts too."""
        wanted = tuple(resource for resource, _ in demand(shape) if "/" in resource)
        key = (pool, wanted, shape.node_selector, shape.node_affinity, shape.tolerations)
        if key not in self._usable:
            if len(self._usable) >= _MOST_REMEMBERED:
                self._usable = {}
            room = self._room
            nodes = pool.pool.nodes if pool else room.nodes.keys() - self._ledger.pools.by_node.keys()
            offering = (room.nodes[name] for name in nodes if all(map(room.cluster.allocatable(name).get, wanted)))
            self._usable[key] = any(admits(shape, at_its_best(node)) for node in offering)
        return self._usable[key]
