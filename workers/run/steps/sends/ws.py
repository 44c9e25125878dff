"""WebSocket steps, and the single exchange."""

import time

import msgspec

from signallab.errors import LabError, located
from signallab.network.addresses import parse_target
from signallab.protocols.ws.commands import WsConfig, WsExchange, WsMessage, WsReply, WsResult
from signallab.protocols.ws.nodes import WsClose, WsConnect, WsSend
from signallab.templating.hexadecimal import from_hex
from signallab.text import cut
from workers.network.routes import count_send
from workers.protocols.ws import client as ws
from workers.run.context import Done, Step, performs
from workers.run.sockets import Sockets
from workers.run.steps.sends.base import answers
from workers.run.steps.waits import receive
from workers.run.tracing import begin_action
from workers.runtime import JobContext


@performs(WsConnect)
async def ws_connect(node: WsConnect, step: Step) -> Done:
    """Open the node's WebSocket, closing the one that it opened before."""
    run, websockets = step.run, step.run.shared(Sockets).websockets
    earlier = websockets.pop(node.id, None)
    if earlier:
        await earlier.close()
    config = WsConfig.of(node)
    begin_action(step)
    with located(field="url"):
        connection, handshake = await ws.connect(
            config, run.job.options, secrets=run.task.secrets.values()
        )
    websockets[node.id] = ws.WebSocket(connection, handshake, run.job.tasks)
    await count_send(parse_target(handshake.peer), run.job.options)
    return Done("step.ws_connected", {"url": cut(handshake.url), "ms": handshake.ms})


@performs(WsSend)
async def ws_send(node: WsSend, step: Step) -> Done:
    """Send a message, and wait for a reply if one is expected."""
    socket = step.run.shared(Sockets).websocket(node.connection)
    begin_action(step)
    with located(field="connection"):
        await count_send(parse_target(socket.handshake.peer), step.run.job.options)
        size = await socket.send(from_hex(node.text) if node.binary else node.text)
    if node.reply:
        reply, test = node.reply, ws.message_test(node.reply.mode, node.reply.pattern)
        facts = await receive(step, test, reply.timeout_ms, reply.variable, socket.inbox)
        return Done("step.received", facts)
    return Done("step.sent", {"count": size, "target": socket.inbox.source})


@performs(WsClose)
async def ws_close(node: WsClose, step: Step) -> Done:
    """Close a connection that an earlier step opened. An unclean close is only a warning."""
    socket = step.run.shared(Sockets).websocket(node.connection)
    closed = await socket.close(node.code, node.reason)
    facts = {"url": socket.inbox.source, "close_code": closed.code, "by": closed.by}
    return Done("step.ws_closed", facts, warnings=[closed.error] if closed.error else [])


@answers(WsExchange)
async def send_ws_once(command: WsExchange, job: JobContext) -> WsResult:
    """Connect, send, wait for the expected answer, and close."""
    given, expect = command.message or WsMessage(), command.expect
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
            reply = msgspec.convert(answer, WsReply)
    finally:
        closed = await socket.close()
    return WsResult(socket.handshake, sent, reply, closed)
