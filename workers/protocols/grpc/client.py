"""One gRPC call of a single send or a step."""

import asyncio
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import httpx

from signallab.errors import LabError
from signallab.protocols.grpc.commands import GrpcCall, GrpcResponse
from signallab.protocols.grpc.nodes import GrpcStatus, parse_method
from signallab.protocols.grpc.protos import require_grpc
from workers.protocols.grpc import wire
from workers.protocols.http.answers import EventTimes
from workers.protocols.http.client import Trip
from workers.protocols.http.connections import Connections, Head, OriginConnection
from workers.protocols.http.requests import RawHeaders
from workers.protocols.http.streams import allowed_s
from workers.protocols.network import transport_errors

if TYPE_CHECKING:
    from workers.protocols.grpc.schemas import Method

#: Of a stream, the messages are kept until they have this many bytes together. All are counted.
MAX_KEPT = 2**20
#: What a message counts as at least, since even an empty one takes room as JSON.
_SMALLEST = 16


def load_protobuf() -> None:
    """Import the extra, which is slow enough that it should not happen while a step is timed."""
    require_grpc("grpc_reflection")
    import workers.protocols.grpc.reflection  # noqa: F401


class GrpcClient:
    """Remembers each method's types, so that a server is asked for them once."""

    def __init__(self, connections: Connections) -> None:
        load_protobuf()
        self._connections = connections
        self._methods: dict[Hashable, Method] = {}
        self._learning: dict[Hashable, asyncio.Lock] = {}

    async def method(self, call: GrpcCall) -> "Method":
        """The types of the call's method, from its `proto` or else from the server."""
        key = call.method, call.proto.content if call.proto else wire.destination_of(call).key()
        with transport_errors(wire.destination_of(call).origin.address):
            async with (
                asyncio.timeout(call.timeout_ms / 1000),
                self._learning.setdefault(key, asyncio.Lock()),
            ):
                if key not in self._methods:
                    self._methods[key] = await self._learn(call)
        return self._methods[key]

    async def call(self, call: GrpcCall) -> GrpcResponse:
        """Any status is a response. A failure of the network is raised."""
        method = await self.method(call)
        exchange = _Exchange(call, self._connections, is_streaming=method.is_streaming)
        await exchange.run(method.path, method.encode(call.message))
        messages: Any = [method.decode(each) for each in exchange.messages]
        if not method.is_streaming:
            if exchange.status == "OK":
                wire.check_unary(exchange.events.count)
            messages = messages[0] if messages else None
        return GrpcResponse(
            ok=exchange.status == "OK",
            status=exchange.status,
            status_message=exchange.status_message,
            latency_ms=round(exchange.trip.seconds * 1000, 3),
            headers=httpx.Headers(exchange.headers).multi_items(),
            trailers=httpx.Headers(exchange.trailers).multi_items(),
            json=messages,
            truncated=exchange.events.count > len(exchange.messages),
            stream=exchange.events.summary() if method.is_streaming else None,
        )

    async def _learn(self, call: GrpcCall) -> "Method":
        from workers.protocols.grpc.reflection import Reflection
        from workers.protocols.grpc.schemas import Method, files_in

        async def ask(path: str, message: bytes) -> tuple[str, str, list[bytes]]:
            exchange = _Exchange(call, self._connections, is_streaming=False)
            await exchange.run(path, message)
            return exchange.status, exchange.status_message, exchange.messages

        if call.proto:
            return Method(files_in(call.proto), call.method)
        reflection = Reflection(ask, str(wire.destination_of(call).origin.address))
        return Method(await reflection.files_of(parse_method(call.method)[0]), call.method)


class _Exchange:
    """One message out, and the messages and the status that come back."""

    def __init__(self, call: GrpcCall, connections: Connections, *, is_streaming: bool) -> None:
        self._call = call
        self._is_streaming = is_streaming
        self._kept_bytes = 0
        self._has_begun = False
        self.trip = Trip(connections)
        self.events = EventTimes(call.stream_max_events if is_streaming else None)
        #: A stream that we cut off has no status from the server, and counts as OK.
        self.status: GrpcStatus = "OK"
        self.status_message = ""
        self.headers: RawHeaders = []
        self.trailers: RawHeaders = []
        self.messages: list[bytes] = []

    async def run(self, path: str, message: bytes) -> None:
        call, destination = self._call, wire.destination_of(self._call)
        prepared = wire.prepare_call(call, path, message)
        began = asyncio.get_running_loop().time()
        with transport_errors(destination.origin.address):
            try:
                async with (
                    asyncio.timeout(allowed_s(call.timeout_ms, call.stream_max_ms)) as deadline,
                    self.trip.request(destination, prepared, []) as (head, connection),
                ):
                    self._has_begun = self._is_streaming
                    if self._has_begun and call.stream_max_ms:
                        deadline.reschedule(began + call.stream_max_ms / 1000)
                    await self._read(head, connection)
            except TimeoutError:
                if not self._has_begun:
                    raise
                if not call.stream_max_ms:
                    raise LabError("http.stream_open", events=self.events.count) from None
                self.events.is_cut_off = True

    async def _read(self, head: Head, connection: OriginConnection) -> None:
        self.headers, named = head.headers, dict(head.headers)
        has_messages = wire.is_grpc(head.status, named.get(b"content-type", b""))
        reader = wire.MessageReader(named.get(b"grpc-encoding", b""))
        while (data := await connection.read()) is not None:
            for message in reader.feed(data) if has_messages else ():
                self._take(message)
                if self.events.is_cut_off:
                    return
        self.trailers = connection.trailers
        said = named | dict(self.trailers)
        self.status = wire.status_of(head.status, said)
        self.status_message = wire.status_message(head.status, said)
        if self.status == "OK":
            reader.finish()

    def _take(self, message: bytes) -> None:
        self.events.add(self.trip.seconds)
        if self._kept_bytes < MAX_KEPT:
            self.messages.append(message)
            self._kept_bytes += max(len(message), _SMALLEST)
