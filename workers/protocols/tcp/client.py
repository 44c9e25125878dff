"""A TCP client: connecting within the fence, writing, and reading what answers."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from typing import Any, Self

from signallab.documents.framing import MAX_FRAME, Framing
from signallab.documents.tls import Tls
from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.protocols.framing import framer
from signallab.protocols.tcp.nodes import TcpReply
from signallab.settings.engine import EngineOptions
from signallab.templating.matching import payload_matcher
from signallab.text import CUT
from workers.engine import payloads
from workers.engine.inbox import summary
from workers.network.routes import find_route, transport_errors

#: Without a `reply`, this much is read for this long.
MAX_ANSWER = 1024
ANSWER_S = 0.25
_READ = 64 * 1024
_GOODBYE_S = 0.3


class Client:
    """One connection. What a step leaves unread is there for the next."""

    def __init__(
        self, target: Address, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._target = target
        self._reader = reader
        self._writer = writer
        self._peer = str(Address.of(writer.get_extra_info("peername") or target))
        self._unread = b""
        writer.transport.set_write_buffer_limits(0)  # So `drain` waits until the system has it all.

    @classmethod
    async def connect(cls, target: Address, tls: Tls | None, options: EngineOptions) -> Self:
        """Raises OSError, which the caller's `transport_errors` names."""
        route = await find_route(target, options, secure=tls is not None, tls=tls)
        streams = await route.attempt(
            lambda address: asyncio.open_connection(
                *address, ssl=route.context, server_hostname=route.server_name
            )
        )
        return cls(target, *streams)

    async def write(self, data: bytes) -> None:
        if data and (self._writer.is_closing() or self._reader.at_eof()):
            raise ConnectionResetError
        self._writer.write(data)
        await self._writer.drain()

    async def close(self) -> None:
        try:
            if self._writer.get_extra_info("ssl_object"):  # TLS has a last message of its own.
                self._writer.close()
                with suppress(OSError):
                    await asyncio.wait_for(self._writer.wait_closed(), _GOODBYE_S)
        finally:
            self._writer.transport.abort()

    async def whatever_comes(self, began: float) -> dict[str, Any]:
        """The answer as a payload, with `ms` to its last byte. Silence is an empty answer."""
        answer, self._unread, answered = self._unread, b"", time.perf_counter()
        with transport_errors(self._target):
            try:
                async with asyncio.timeout(ANSWER_S):
                    # One byte more than is kept shows whether the answer was cut.
                    while chunk := await self._reader.read(max(MAX_ANSWER + 1 - len(answer), 0)):
                        answer, answered = answer + chunk, time.perf_counter()
            except TimeoutError:
                pass
            except ConnectionResetError:
                if not answer:
                    raise
        seen = payloads.view(answer[:MAX_ANSWER], self._peer)
        if len(answer) > MAX_ANSWER:
            seen["text"] += CUT
            self._unread = answer[MAX_ANSWER:]
        return seen | {"ms": round((answered - began) * 1000, 3) if answer else None}

    async def answer(
        self, reply: TcpReply, framing: Framing | None, began: float
    ) -> dict[str, Any]:
        """The first message that matches. Those before it are skipped."""
        search = Search(reply, reply.framing or framing)
        data, self._unread = self._unread, b""
        try:
            async with asyncio.timeout(reply.timeout_ms / 1000):
                while not search.feed(data):
                    with transport_errors(self._target):
                        data = await self._reader.read(_READ)
                    if not data and not search.end():
                        raise LabError("tcp.closed", target=str(self._target), **search.missed())
                    if not data:
                        break
        except TimeoutError:
            facts = {"source": str(self._target), "ms": reply.timeout_ms, "dropped": 0}
            raise LabError("wait.timeout", **facts, **search.missed()) from None
        finally:
            self._unread = search.unread()
        seen = payloads.view(search.message, self._peer, search.match)
        return seen | {"ms": round((time.perf_counter() - began) * 1000, 3)}


class Search:
    """Looks through a stream for the message that a reply describes. No I/O."""

    def __init__(self, reply: TcpReply, framing: Framing | None) -> None:
        self.message = b""
        self.match: str | None = None
        self._matches = payload_matcher(reply.mode, reply.pattern)
        self._framer = framer(framing, reply.delimiter)
        self._has_frames = framing is not None
        #: With nothing to end a message, all that has arrived is one.
        self._gathers = framing is None and reply.delimiter == "none"
        self._waiting: deque[bytes] = deque()
        #: How many messages were tried.
        self.tried = 0

    def feed(self, data: bytes) -> bool:
        """Whether it has been found."""
        if self._gathers:
            return bool(data) and self._try((self.message + data)[-MAX_FRAME:], is_whole=False)
        self._waiting.extend(self._framer.feed(data))
        while self._waiting:
            if self._try(self._waiting.popleft()):
                return True
        return False

    def end(self) -> bool:
        """The last line of a stream needs no delimiter."""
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
