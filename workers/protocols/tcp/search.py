"""Finds a reply in what a TCP server has sent."""

from collections import deque
from typing import Any

from signallab.documents.framing import MAX_FRAME, Framing
from signallab.protocols.framing import framer
from signallab.protocols.tcp.nodes import TcpReply
from signallab.templating.matching import payload_matcher
from workers.engine import payloads
from workers.engine.inbox import summary


class ReplyFinder:
    """Looks through a stream for the message that a reply describes. No I/O."""

    def __init__(self, reply: TcpReply, framing: Framing | None) -> None:
        self.message = b""
        self.match: str | None = None
        self._matches = payload_matcher(reply.mode, reply.pattern)
        self._framer = framer(framing, reply.delimiter)
        self._has_frames = framing is not None
        #: Without a delimiter or framing, everything that has arrived is one message.
        self._gathers = framing is None and reply.delimiter == "none"
        self._waiting: deque[bytes] = deque()
        #: How many messages were tried.
        self.tried = 0

    def feed(self, data: bytes) -> bool:
        """Take more of the stream, and return whether the reply has been found."""
        if self._gathers:
            return bool(data) and self._try((self.message + data)[-MAX_FRAME:], is_whole=False)
        self._waiting.extend(self._framer.feed(data))
        while self._waiting:
            if self._try(self._waiting.popleft()):
                return True
        return False

    def end(self) -> bool:
        """At the end of the stream, try its last line, which needs no delimiter."""
        last = b"" if self._has_frames else bytes(self._framer.rest)
        if last:
            self._framer.rest.clear()
        return bool(last) and self._try(last)

    def unread(self) -> bytes:
        """What came after the match, as it was on the wire."""
        return b"".join(map(self._framer.wrap, self._waiting)) + self._framer.rest

    def missed(self) -> dict[str, Any]:
        """The facts for an error: how many messages did not match, and what came last."""
        last = bytes(self._framer.rest) or self.message
        return {"count": self.tried, "detail": summary(payloads.view(last)) or None}

    def _try(self, message: bytes, *, is_whole: bool = True) -> bool:
        self.message, self.match = message, self._matches(message)
        self.tried = self.tried + 1 if is_whole else 1
        return self.match is not None
