"""One snapshot, with the lists and indexes that pages share. Most are made when the first page needs them."""

import weakref
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from readygate.api.pool import ReservationRecord
from readygate.api.reasons import Reason
from readygate.events.facts import PodFact
from readygate.explain import Overview, QueueListing, Ref
from readygate.explain.inquiry import Inquiry
from readygate.explain.queues import WaitingWorkload, in_any_order, queue_of
from readygate.explain.reports import Name, fields_of, name_of, ref_to
from readygate.explain.summary import GroupRow, overview_of
from readygate.explain.waits import waits_in
from readygate.quota import Pools
from readygate_dashboard.fleet import Cell, cells_of, grouping_labels, guess_rack_keys
from readygate_dashboard.owners import Owners
from readygate_dashboard.snapshot import Snapshot

_NO_EVENTS = "the dashboard reads no Events, and readygate why does"
_NOT_ON_THE_BUS = {"warnings": _NO_EVENTS, "failed_creations": _NO_EVENTS}


class Survey:
    """For one thread."""

    def __init__(self, snapshot: Snapshot, rack_label: str = "", install_flags: str = "") -> None:
        self.snapshot = snapshot
        self.now = snapshot.now
        self.world = replace(snapshot.world, unseen={**snapshot.world.unseen, **_NOT_ON_THE_BUS})
        self.inquiry = Inquiry(self.world, self.now)
        weakref.finalize(self, self.inquiry.forget)
        self.waits = waits_in(self.inquiry)
        self.install_flags = install_flags
        self._rack_label = rack_label
        self._cells: dict[str, Cell] = {}

    @cached_property
    def queue(self) -> QueueListing:
        """Its order costs the most, so a page that shows no places takes `waiting` instead."""
        return queue_of(self.waits)

    @property
    def waiting(self) -> list[WaitingWorkload]:
        return in_any_order(self.waits)

    @cached_property
    def overview(self) -> Overview:
        return overview_of(self.waits)

    @cached_property
    def group_rows(self) -> dict[str, GroupRow]:
        return {row.key: row for row in self.overview.groups}

    @cached_property
    def owners(self) -> Owners:
        return Owners(self.world)

    @cached_property
    def pools(self) -> Pools:
        return self.inquiry.pools_with_nodes() or Pools()

    def cells(self, names: Collection[str]) -> list[Cell]:
        """Judging a node takes a while, so only those that a page shows are judged."""
        world, new = self.world, [name for name in names if name not in self._cells]
        found = cells_of((world.nodes[name] for name in new), self.pods_on(new), world.rules.values(), self.now)
        for reservation in self.reservations if new else ():
            for name in reservation.nodes.keys() & found.keys():
                found[name] = replace(found[name], reserved_for=subject_of(ref_to(fields_of(reservation.workload))))
        self._cells |= found
        return [self._cells[name] for name in names]

    @cached_property
    def labels(self) -> list[str]:
        return grouping_labels(self.world.nodes.values())

    @cached_property
    def rack_label(self) -> str:
        """The one that holds until the reader chooses another."""
        return self._rack_label or ",".join(guess_rack_keys(self.world.nodes.values(), self.labels))

    @cached_property
    def reservations(self) -> list[ReservationRecord]:
        return [each for pool in self.world.pools.values() if pool.status for each in pool.status.reservations]

    @cached_property
    def pods_by_node(self) -> dict[str, list[PodFact]]:
        found = defaultdict(list)
        for pod in self.world.pods.values():
            if not pod.finished and (node := node_of(pod)):
                found[node].append(pod)
        return found

    def pods_on(self, nodes: Sequence[str]) -> list[PodFact]:
        return [pod for name in nodes for pod in self.pods_by_node.get(name, ())]

    def tenant_of(self, namespace: str) -> str:
        tenancy = self.inquiry.tenancy(namespace)
        return tenancy.name if tenancy else ""

    def in_queue(self, name: Name) -> WaitingWorkload | None:
        return self._queue_by_name.get(name)

    def reason_of(self, pod: PodFact) -> str:
        """What the queue says of a pod at one of our gates. A member that waits for its group has the group's cause."""
        if not (pod.gates and (listed := self.in_queue(name_of(pod))) and pod.deleted_at is None and not pod.finished):
            return ""
        if pod.group and (own := self.waits.of_pods([pod])[0][0].cause.reason) != Reason.GANG:
            return own
        return listed.wait.cause.reason

    @cached_property
    def _queue_by_name(self) -> dict[Name, WaitingWorkload]:
        return {each.name: each for each in self.waiting}


def node_of(pod: PodFact) -> str:
    """Where it is, or has been sent."""
    return pod.node_name or (pod.assignment.node if pod.assignment and not pod.gates else "")


def subject_of(about: Ref) -> str:
    """How the page and its addresses name an object."""
    return f"{about.kind}/{about.key}"
