"""A single WebSocket exchange."""

from contextlib import closing
from typing import Any

import msgspec
from msgspec.structs import asdict

from signallab.documents.nodes import Node
from signallab.errors import LabError
from signallab.protocols.ws import nodes
from signallab.protocols.ws.commands import WsExchange, WsHandshake, WsMessage, WsReply, WsResult
from signallab.settings import EngineOptions
from workers.engine.once import OnceContext, send_in, without_place
from workers.engine.user import User


async def exchange(command: WsExchange, options: EngineOptions) -> WsResult:
    """Connect, send, wait for the expected answer, and close."""
    talk = _talk_of(command)
    with closing(OnceContext(options, has_templates=False)) as context:
        connected = await _step(nodes.WsConnect(id="", **asdict(command.config)), context)
        assert connected.request and connected.answer
        socket, ms = connected.request.message.conversation, connected.answer.latency_ms
        try:
            user = await _step(talk, context, connected) if talk else connected
        finally:
            socket.release()
            await socket.parted()
    assert user.request
    sent, reply = user.request.message.message, user.scope.variables.get("reply")
    return WsResult(
        WsHandshake(socket.url, socket.peer, socket.local, socket.protocol.subprotocol, ms),
        sent and len(sent.data),
        reply and msgspec.convert(reply, WsReply),
        socket.closed(),
    )


def _talk_of(command: WsExchange) -> Node | None:
    """The step between connecting and closing."""
    given = command.message or WsMessage()
    expect: dict[str, Any] = asdict(command.expect) if command.expect else {}
    if given.text and given.hex:
        raise LabError("node.text_or_hex", field=("message", "hex"))
    is_binary = given.hex is not None and not given.text
    text = given.hex if is_binary else given.text
    if text is not None:
        reply = nodes.WsReply(**expect) if expect else None
        return nodes.WsSend(id="", connection="", text=text, binary=is_binary, reply=reply)
    return nodes.WaitWs(id="", connection="", since="start", **expect) if expect else None


async def _step(node: Node, context: OnceContext, before: User | None = None) -> User:
    user = await send_in(context, node, before.channels if before else {})
    if user.problem:
        raise LabError(without_place(user.problem, "url", "connection"))
    return user


SENDS = {WsExchange: exchange}
