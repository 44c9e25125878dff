"""The worker that stays warm and does single sends, each as soon as it is asked."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec

from signallab.commands import sends
from signallab.commands.base import SingleSend
from signallab.documents.fields import texts
from signallab.documents.forms import MAX_DATAGRAM
from signallab.errors import LabError, located
from signallab.link import Emit
from signallab.text import cut, from_hex
from signallab.wording import wording
from workers.protocols import http, osc, udp, ws
from workers.runtime import JobContext

Send = Callable[[Any, JobContext], Awaitable[Any]]


async def work(_: sends.ServeSends, job: JobContext) -> None:
    for kind, send in _SENDS.items():
        job.answer(kind, partial(_checked, send, job))
    job.ready()
    await job.stopping.wait()


async def _checked(send: Send, job: JobContext, command: SingleSend[Any], _: Emit) -> Any:
    """A single send is no template, so its text must have its form as it stands."""
    for text in texts(command):
        with located(field=text.path):
            text.check(text.value)
    return await send(command, job)


async def _send_osc(command: sends.OscSend, job: JobContext) -> int:
    data = osc.encode(command.address, command.args)
    (target,) = await udp.resolve_targets(command.target, job.options)
    await udp.send(data, target)
    return len(data)


async def _send_udp(command: sends.BroadcastSend, job: JobContext) -> sends.BroadcastResult:
    """A target that fails is counted. It is an error only if all do."""
    data = command.config.payload.data()
    if len(data) > MAX_DATAGRAM:
        raise LabError("node.too_long", field="payload", max=MAX_DATAGRAM, size=len(data))
    targets = await udp.resolve_targets(command.config.target, job.options)
    reached, failures = [], []
    for target in targets:
        try:
            await udp.send(data, target)
            reached.append(str(target))
        except LabError as error:
            failures.append(error)
    if not reached:
        raise failures[0]
    sent = wording().text("step.sent", count=len(data), target=cut(", ".join(reached)))
    return sends.BroadcastResult(
        targets=len(targets),
        packets=len(reached),
        bytes=len(data) * len(reached),
        errors=len(failures),
        resolved=[str(target) for target in targets],
        summary="; ".join((sent, *map(str, failures[:1]))),
    )


async def _send_http(command: sends.HttpRequest, job: JobContext) -> sends.HttpResponse:
    response = await http.exchange(command.request, job.options, http.cookie_jar())
    response.error = wording().problem(response.problem) if response.problem else None
    return response


async def _send_mqtt(command: sends.MqttPublishOnce, job: JobContext) -> str:
    from workers.protocols import mqtt

    config, topic, data = command.config, command.topic, command.payload.encode()
    await mqtt.publish_once(config, topic, data, command.qos, command.retain, job.options)
    return command.summary(wording())


async def _send_ws(command: sends.WsExchange, job: JobContext) -> sends.WsResult:
    given, expect = command.message or sends.WsMessage(), command.expect
    if given.text and given.hex:
        raise LabError("node.text_or_hex", field=("message", "hex"))
    message = given.text if given.hex is None or given.text else from_hex(given.hex)
    socket = ws.WebSocket(*await ws.connect(command.config, job.options), job.tasks)
    try:
        began = time.perf_counter()
        sent = None if message is None else await socket.send(message)
        reply = None
        if expect:
            test = ws.message_test(expect.mode, expect.pattern)
            answer = await socket.inbox.take(test, began, expect.timeout_ms)
            reply = msgspec.convert(answer, sends.WsReply)
    finally:
        closed = await socket.close()
    return sends.WsResult(socket.handshake, sent, reply, closed)


_SENDS: dict[type[SingleSend[Any]], Send] = {
    sends.OscSend: _send_osc,
    sends.BroadcastSend: _send_udp,
    sends.HttpRequest: _send_http,
    sends.MqttPublishOnce: _send_mqtt,
    sends.WsExchange: _send_ws,
}
