"""The worker that collects a broker's messages for someone who listens by hand."""

import time
from contextlib import closing
from typing import Any

from signallab.documents.fields import texts
from signallab.errors import LabError, located
from signallab.problems import Problem
from signallab.protocols.mqtt.commands import HeardMqtt, ListenMqtt
from signallab.protocols.mqtt.packets import Publish
from signallab.protocols.udp.commands import DatagramHeard
from signallab.runtime.tasks import is_set_within
from workers.engine import payloads
from workers.engine.context import Context
from workers.engine.endpoints import packed
from workers.protocols.mqtt.channel import BrokerEndpoint, Subscriber
from workers.protocols.mqtt.showing import facts_of
from workers.runtime import JobContext

#: Of each payload, this many bytes are shown. `bytes` has its whole size.
MAX_SHOWN = 16 * 1024


async def work(task: ListenMqtt, job: JobContext) -> HeardMqtt:
    """Subscribe until the time is up or enough has come, streaming each message."""
    heard: list[dict[str, Any]] = []
    losses: list[Problem] = []

    def take(message: Publish) -> None:
        if len(heard) < task.max:
            payload = payloads.view(message.payload[:MAX_SHOWN]) | {"bytes": len(message.payload)}
            ms = round((time.perf_counter() - began) * 1000, 3)
            heard.append({"ms": ms, "from": broker.target, **facts_of(message), **payload})
            job.emit(DatagramHeard(heard[-1]))
        if len(heard) == task.max:
            job.stopping.set()

    def lose(why: Problem) -> None:
        losses.append(why)
        job.stopping.set()

    for text in texts(task):
        with located(field=text.path):
            text.check(text.value)
    with closing(Context(job.options)) as context:
        broker = BrokerEndpoint(context, packed(task.config))
        client = await broker.open(Subscriber, task.config)
        client.on_message, client.on_end = take, lose
        context.closers.append(client.release)
        began = time.perf_counter()
        # Before subscribing, since retained messages may arrive together with the answer.
        job.ready(protocol="mqtt", local=task.source())
        await client.subscribe(task.topic, task.qos)
        await is_set_within(job.stopping, task.seconds)
    if losses and not heard:
        raise LabError(losses[0])
    return HeardMqtt(heard, task.source(), losses[0] if losses else None)
