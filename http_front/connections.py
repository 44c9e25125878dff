"""Limits on clients' connections: how many there may be, and how long one may stay silent."""

import asyncio
import math
import time
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024
#: A body must arrive at this rate, on average, once `Limits.request_s` has passed.
SLOWEST_BYTES_PER_S = 8 * 1024


@dataclass(frozen=True)
class Limits:
    """What one server allows its clients. Times are in seconds."""

    #: Well under the 1,024 descriptors that a process is usually given.
    connections: int = 512
    #: From connecting, or from a later request's first byte, until the request is whole.
    request_s: float = 10
    #: How long a client may take none of what was sent to it.
    unread_s: float = 30
    #: How long requests under way may take once the server stops.
    drain_s: float = 3


DEFAULT_LIMITS = Limits()


class LimitedConnection(HttpToolsProtocol):
    """uvicorn's HTTP connection, with a deadline for each request and a limit on its head."""

    limits: ClassVar[Limits]
    _awaited: Literal["head", "body", "nothing"]
    #: When the request that is arriving must be whole. Between requests it is infinite.
    request_due: float

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request()
        if len(self.connections) > self.limits.connections:
            self._make_room()

    def data_received(self, data: bytes) -> None:
        """Count the head against its limit, and give a body more time as it arrives."""
        if self._awaited == "body":
            self.request_due += len(data) / SLOWEST_BYTES_PER_S
        elif self._awaited == "nothing":
            self._await_request()
        super().data_received(data)
        if self._awaited == "head":
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(f"A request's head may have {MAX_HEAD_BYTES} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        if self._awaited == "nothing":
            self._await_request()

    def on_headers_complete(self) -> None:
        self._awaited = "body"
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._awaited, self.request_due = "nothing", math.inf
        super().on_message_complete()

    def handle_websocket_upgrade(self) -> None:
        """Hold upgrades to the limit on connections too, which uvicorn does not."""
        if len(self.connections) > self.limits.connections:
            self.transport.abort()
        else:
            super().handle_websocket_upgrade()

    def _await_request(self) -> None:
        self._awaited = "head"
        self._head_bytes = 0
        self.request_due = time.monotonic() + self.limits.request_s

    def _make_room(self) -> None:
        """Drop the longest silent connection, so that silent ones cannot keep real clients out."""
        unserved = [
            each
            for each in self.connections
            if isinstance(each, LimitedConnection) and each is not self
            if each.cycle is None or each.cycle.response_complete
            if not each.transport.get_write_buffer_size()
        ]
        if unserved:
            oldest = min(unserved, key=lambda each: each.request_due)
            self.connections.discard(oldest)
            oldest.transport.abort()


def limited_to(limits: Limits) -> type[LimitedConnection]:
    """The class for uvicorn's `http` setting, which cannot be given arguments."""
    return type("LimitedConnection", (LimitedConnection,), {"limits": limits})


class ConnectionReaper:
    """Drops connections whose request is overdue, and those whose client has stopped reading."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        #: For each connection with unsent bytes: how many, and since when that has not changed.
        self._unsent: dict[Any, tuple[int, float]] = {}

    def sweep(self, connections: set[Any]) -> None:
        """Look at every connection once. Call this regularly."""
        now, before = time.monotonic(), self._unsent
        self._unsent = {}
        for connection in list(connections):
            since = now
            size = connection.transport.get_write_buffer_size()
            if size:
                if connection in before and before[connection][0] == size:
                    since = before[connection][1]
                self._unsent[connection] = size, since
            is_overdue = isinstance(connection, LimitedConnection) and now > connection.request_due
            if is_overdue or now - since > self._limits.unread_s:
                connection.transport.abort()
