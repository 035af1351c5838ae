"""The safeguards of a NodeReadinessRule. Timers are a few seconds, so cases that wait share a test."""

import time

from readygate.scheduling.parse import parse_time
from tests.harness import objects
from tests.harness.nodes import counts_of, event_reasons, held, operations, record_of, reporting, wait_held
from tests.harness.objects import DRIVER_READY, condition_of, timestamp
from tests.harness.wait import consistently, eventually

HEALTHY = {DRIVER_READY: True}


def changed_at(cluster, node, rule):
    return parse_time(record_of(cluster.get("Node", node), rule)["lastChange"]["time"])


def test_a_silent_reporter_gets_its_node_held_but_an_outage_of_ours_holds_none(cluster):
    alive = {"alive", "dies"}
    cluster.add_nodes([objects.node(name, conditions=HEALTHY) for name in (*alive, "future", "absent")])
    with reporting(cluster, alive):
        cluster.create(objects.rule("closed", safeguards={"maxAge": "4s"}))
        cluster.create(objects.rule("open", safeguards={"maxAge": "4s", "onStale": "FailOpen", "failOpenFor": "1h"}))
        cluster.set_condition("future", DRIVER_READY, True, lastHeartbeatTime=timestamp(86400))
        cluster.set_condition("absent", DRIVER_READY, True, lastHeartbeatTime=None)
        alive.remove("dies")
        silent = {"dies", "future", "absent"}
        wait_held(cluster, "closed", silent)
        eventually(lambda: counts_of(cluster, "closed")["stale"] == counts_of(cluster, "open")["stale"] == 3)
        assert not held(cluster, "open")

        for outage in (cluster.frozen("kube-apiserver"), cluster.down("condition-watcher")):
            with outage:
                time.sleep(5)  # the outage itself: longer than maxAge
            cluster.wait_published()
            consistently(lambda: held(cluster, "closed") == silent, 1)
        assert (operations(cluster, "closed", "add"), operations(cluster, "closed", "remove")) == (3, 0)

        alive.add("dies")
        cluster.patch("NodeReadinessRule", "open", {"spec": {"safeguards": {"failOpenFor": "1s"}}})
        wait_held(cluster, "closed", {"future", "absent"})
        wait_held(cluster, "open", {"future", "absent"})


def test_max_held_spares_released_nodes_but_not_new_ones(cluster):
    fleet = [f"fleet-{index}" for index in range(10)]
    cluster.add_nodes([objects.node(name) for name in fleet])
    rule = cluster.create(objects.rule("capped", safeguards={"maxHeld": "25%"}))  # and there is no reporter yet
    eventually(lambda: condition_of(cluster.refresh(rule), "Limited").get("status") == "True")
    assert len(held(cluster, "capped")) == 3

    cluster.in_parallel(lambda name: cluster.set_condition(name, DRIVER_READY, True), fleet)
    wait_held(cluster, "capped", set())
    cluster.patch("NodeReadinessRule", "capped", {"spec": {"safeguards": {"maxHeld": 2}}})
    eventually(lambda: condition_of(cluster.refresh(rule), "Limited")["observedGeneration"] == 2)
    cluster.in_parallel(lambda name: cluster.set_condition(name, DRIVER_READY, False), fleet)  # one bad rollout
    cluster.add_node("new")
    eventually(lambda: counts_of(cluster, "capped").items() >= {"failing": 10, "held": 3}.items())
    first = held(cluster, "capped") - {"new"}

    cluster.kill("rule-evaluator")
    repaired = first.pop()
    cluster.set_condition(repaired, DRIVER_READY, True)
    eventually(lambda: repaired not in (now := held(cluster, "capped")) and len(now) == 3)
    consistently(lambda: len(now := held(cluster, "capped")) == 3 and {"new", *first} < now, 1)


def test_delays_ignore_flaps_and_survive_a_restart(cluster):
    cluster.add_nodes([objects.node(name, conditions=HEALTHY) for name in ("blips", "fails")])
    cluster.create(objects.rule("slow", safeguards={"holdAfter": "8s", "releaseAfter": "8s", "deadline": "3s"}))
    for name in ("flaps", "heals"):
        cluster.add_node(name, conditions={DRIVER_READY: False})
    started = time.time()
    for name, status in {"blips": False, "fails": False, "flaps": True, "heals": True}.items():
        cluster.set_condition(name, DRIVER_READY, status)
    timer = eventually(lambda: record_of(cluster.get("Node", "heals"), "slow").get("passingSince"))
    consistently(lambda: held(cluster, "slow") == {"flaps", "heals"}, 2)
    cluster.set_condition("blips", DRIVER_READY, True)
    cluster.set_condition("flaps", DRIVER_READY, False)
    cluster.kill("rule-evaluator", "condition-watcher")

    def settled():
        assert record_of(cluster.get("Node", "heals"), "slow").get("passingSince") in (timer, None)
        return held(cluster, "slow") == {"flaps", "fails"}

    eventually(settled)
    assert min(changed_at(cluster, name, "slow") for name in ("heals", "fails")) >= started + 8
    assert (operations(cluster, "slow", "add"), operations(cluster, "slow", "remove")) == (1, 1)
    eventually(lambda: event_reasons(cluster, "flaps").count("DeadlineExceeded") == 1)
    eventually(lambda: cluster.metrics("rule-evaluator").value("readygate_rule_nodes", rule="slow", count="overdue"))


def test_a_reboot_holds_the_node_until_it_is_reported_anew_and_a_pause_freezes_it(cluster):
    def boot(boot_id):
        cluster.patch_status("Node", "worker", {"nodeInfo": {"bootID": boot_id}})

    cluster.add_node("worker", conditions=HEALTHY)
    boot("first")
    rule = cluster.create(objects.rule("rearmed", mode="bootstrap-only", safeguards={"rearmOnReboot": True}))
    eventually(lambda: record_of(cluster.get("Node", "worker"), "rearmed").get("bootID") == "first")
    boot("second")
    wait_held(cluster, "rearmed", {"worker"})
    assert not any("bootstrap-completed" in key for key in objects.annotations_of(cluster.get("Node", "worker")))

    cluster.patch("NodeReadinessRule", "rearmed", {"spec": {"safeguards": {"paused": True}}})
    eventually(lambda: condition_of(cluster.refresh(rule), "Ready").get("reason") == "Paused")
    assert counts_of(cluster, "rearmed")["stale"] == 1
    cluster.set_condition("worker", DRIVER_READY, True, lastHeartbeatTime=timestamp(1))
    eventually(lambda: counts_of(cluster, "rearmed")["drifted"] == 1)
    assert held(cluster, "rearmed") == {"worker"}
    cluster.patch("NodeReadinessRule", "rearmed", {"spec": {"safeguards": {"paused": False}}})
    wait_held(cluster, "rearmed", set())
    assert record_of(cluster.get("Node", "worker"), "rearmed")["bootID"] == "second"
