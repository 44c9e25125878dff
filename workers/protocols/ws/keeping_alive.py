"""A WebSocket's `auto_reply` and its pings, neither of which counts as a request."""

import asyncio
from collections.abc import Callable

from websockets.frames import Frame, Opcode

from signallab.protocols.ws.nodes import AutoReply, WsConnect
from signallab.templating.hexadecimal import from_hex
from signallab.templating.matching import payload_matcher


class KeepAlive:
    """Serves one connection. `write` sends a frame."""

    def __init__(self, node: WsConnect, write: Callable[[Frame], None]) -> None:
        self._write = write
        self._ping_ms = node.ping_ms
        self._next_ping: asyncio.TimerHandle | None = None
        self._rules = [
            (payload_matcher(each.mode, each.pattern), _frame_of(each)) for each in node.auto_reply
        ]

    def begin(self) -> None:
        """Call this once the handshake is done."""
        if self._ping_ms:
            loop = asyncio.get_running_loop()
            self._next_ping = loop.call_later(self._ping_ms / 1000, self._ping)

    def end(self) -> None:
        if self._next_ping:
            self._next_ping.cancel()

    def unanswered(self, messages: list[Frame]) -> list[Frame]:
        """Answer the messages that a rule matches, and return the others. A hot path."""
        return [each for each in messages if not self._answer(each)] if self._rules else messages

    def _answer(self, message: Frame) -> bool:
        data = bytes(message.data)
        for matches, reply in self._rules:
            if matches(data) is not None:
                self._write(reply)
                return True
        return False

    def _ping(self) -> None:
        self.begin()
        self._write(Frame(Opcode.PING, b""))


def _frame_of(rule: AutoReply) -> Frame:
    if rule.binary:
        return Frame(Opcode.BINARY, from_hex(rule.send))
    return Frame(Opcode.TEXT, rule.send.encode())
