"""Reading what Readygate has done to pods."""

import asyncio
import json

from readygate.bus import Bus, BusAddress
from readygate.bus.replay import replay
from readygate.events.topics import TOPICS
from readygate.scheduling.parse import parse_time
from tests.harness.objects import annotations_of, gates_of, name_of
from tests.harness.wait import eventually


def gated(cluster, namespace):
    """The names of the pods that carry one of our gates."""
    pods = cluster.list("Pod", namespace)
    return {name_of(pod) for pod in pods if any(gate.startswith("readygate.dev/") for gate in gates_of(pod))}


def wait_gated(cluster, namespace, names, timeout=30):
    __tracebackhide__ = True

    def check():
        assert gated(cluster, namespace) == names
        return True

    eventually(check, timeout)


def pod_record(pod, name):
    """One of release, deadlines and decision, or an empty dict."""
    return json.loads(annotations_of(pod).get(f"readygate.dev/{name}", "{}"))


def release_times(cluster, namespace):
    records = (pod_record(pod, "release") for pod in cluster.list("Pod", namespace))
    return sorted(parse_time(record["time"]) for record in records if record)


def bus_payloads(cluster, topic_name):
    """What a topic's stream holds, by key, as its publisher would read it."""
    topic, payloads = next(topic for topic in TOPICS if topic.name == topic_name), {}

    async def read():
        bus = Bus(BusAddress(cluster.nats_url, topic.publisher, cluster.nats_passwords[topic.publisher]))
        client = await bus.connect()
        last = (await client.jsm().stream_info(topic.stream)).state.last_seq
        await replay(client, topic, lambda entry: payloads.update({entry.key or "": entry.payload}), last)
        await bus.close()

    asyncio.run(read())
    return payloads
