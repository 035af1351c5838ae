"""Reads a stream from its first message on, and fails rather than skip one."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy, Header

from readygate.bus.connection import BUS_ERRORS, REQUEST_TIMEOUT, BrokenStream
from readygate.bus.wire import Entry, EntryReader, position_in
from readygate.events.topics import Topic

HEARTBEAT = 1.0
MISSED_HEARTBEATS = 4


async def replay(
    client: Client,
    topic: Topic[Any],
    handle: Callable[[Entry], None],
    until_sequence: int | None = None,
    from_sequence: int | None = None,
) -> None:
    """Runs until `until_sequence`, or for ever. The library's ordered consumer is not used: it can lose messages."""
    reader, done = EntryReader(topic), asyncio.get_running_loop().create_future()
    delivered = silent_for = 0

    async def receive(message: Msg) -> None:
        nonlocal delivered, silent_for
        silent_for, headers = 0, message.headers or {}
        if done.done():
            return
        try:
            if not message.reply.startswith("$JS.ACK."):  # a heartbeat, or the server asks whether we keep up
                if flow_control := message.reply or headers.get(Header.CONSUMER_STALLED):
                    await client.publish(flow_control)
                return
            tokens = message.reply.split(".")
            sequence, number = map(int, tokens[5:7] if len(tokens) == 9 else tokens[7:9])
            delivered += 1
            if number != delivered:
                raise BrokenStream("a message was lost on its way")
            handle(reader.read(message.subject, sequence, position_in(headers), message.data))
            if until_sequence is not None and sequence >= until_sequence:
                done.set_result(None)
        except Exception as error:  # the library would only log it, and go on to the next message
            if not done.done():
                done.set_exception(error)

    inbox = client.new_inbox()
    subscription = await client.subscribe(inbox, cb=receive)
    try:
        config = ConsumerConfig(
            deliver_subject=inbox,
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE if from_sequence else DeliverPolicy.ALL,
            opt_start_seq=from_sequence,
            ack_policy=AckPolicy.NONE,
            flow_control=True,
            idle_heartbeat=HEARTBEAT,
            inactive_threshold=REQUEST_TIMEOUT,
            mem_storage=True,
            num_replicas=1,
        )
        await client.jsm(timeout=REQUEST_TIMEOUT).add_consumer(topic.stream, config)
        while not (await asyncio.wait([done], timeout=HEARTBEAT))[0]:
            silent_for += 1
            if silent_for > MISSED_HEARTBEATS:
                raise BrokenStream("the stream went silent")
        done.result()
    finally:
        done.cancel()
        with suppress(*BUS_ERRORS):
            await subscription.unsubscribe()
