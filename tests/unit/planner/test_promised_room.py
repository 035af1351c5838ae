"""Room that is free and yet spoken for: by nominated pods, and by DaemonSets whose pods are still to come."""

import time

from readygate.api.records import Assignment
from readygate.events import topics
from readygate.events.scheduler_inputs import kinds_of
from readygate.runtime.waker import Waker
from readygate_condition_watcher.scheduler_inputs import DAEMON_SET_PATIENCE, DaemonSetWatch
from tests.harness import objects
from tests.unit.planner.stage import NAMESPACE, RACK, Stage, shape


def test_a_nominated_pods_room_is_kept_from_gangs_that_are_no_more_urgent():
    stage = Stage(a=2)
    stage.pod("nominee", nominated_node="a0", priority=5)
    stage.gang("equal", 2, priority=5)
    stage.run()
    assert "keeps the node's room for a pod that has preempted others" in stage.status("equal").message
    stage.gang("urgent", 2, priority=6)
    stage.run()
    assert stage.racks("urgent") == "aa"
    stage.delete("urgent-0", "urgent-1")
    stage.delete_group("urgent")
    stage.run()
    assert stage.racks("equal") == ""
    stage.edit("nominee", nominated_node="")
    stage.run()
    assert stage.racks("equal") == "aa"


def daemon_set(cpu=1, **status):
    return objects.daemon_set("agent", NAMESPACE, cpu=cpu, nodeSelector={RACK: "a"}) | {"status": status}


def test_a_new_node_keeps_room_for_its_daemon_sets_and_only_once():
    stage = Stage(a=2)
    stage.apply(daemon_set())
    stage.gang("whole", 2)
    stage.plan()
    assert "kept for the DaemonSet team/agent" in stage.status("whole").message
    stage.pod("agent-0", {"app": "agent"}, shape=shape(cpu=1), node_name="a0", daemon=True)
    stage.gang("beside", 2, shape=shape(cpu=3))
    stage.run()
    assert (stage.racks("whole"), stage.racks("beside")) == ("", "aa")


def test_a_gang_wakes_when_the_daemon_set_goes_and_ignores_one_that_could_never_come():
    stage = Stage(a=2)
    stage.apply(daemon_set())
    stage.gang("g", 2)
    stage.run()
    assert stage.racks("g") == ""
    stage.apply(daemon_set(cpu=5))
    stage.run()
    assert stage.racks("g") == "aa"


def test_a_daemon_set_that_makes_no_progress_is_left_out_until_it_does(monkeypatch):
    class Facts(dict):
        put = dict.__setitem__

        def drop(self, key):
            self.pop(key, None)

    facts, now = Facts(), 1000.0
    watch = DaemonSetWatch(kinds_of(topics.DAEMON_SETS)[0], facts, Waker())
    monkeypatch.setattr(time, "time", lambda: now)
    almost = DAEMON_SET_PATIENCE - 1
    for passing, made, is_kept in (
        (0, 1, 1),
        (almost, 2, 1),
        (almost, 2, 1),
        (1, 2, 0),
        (1, 1, 0),
        (1, 2, 1),
        (1, 5, 1),
        (999, 5, 1),
    ):
        now += passing
        watch.seen("team/agent", daemon_set(desiredNumberScheduled=5, currentNumberScheduled=made), False)
        watch.proven(now, 0.0)
        assert len(facts) == is_kept, (now, made)


def test_a_lone_pod_whose_node_another_has_taken_is_kept_room_on_that_ones():
    stage = Stage(a=2)
    for name, node in (("early", "a0"), ("late", "a1")):
        stage.pod(name, seat=Assignment(group_uid="", node=node), released_at=stage.now + 1)
    stage.plan(1)
    stage.edit("early", node_name="a1")
    stage.gang("g", 1)
    stage.run()
    assert stage.world.room.cluster.node_of(stage.pods["late"].uid) == "a0" and stage.racks("g") == ""
    stage.delete("late")
    stage.run()
    assert stage.racks("g") == "a"
