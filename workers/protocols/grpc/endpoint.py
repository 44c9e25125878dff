"""One method of one gRPC server, and how its types are learnt."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.problems import problem
from signallab.protocols.grpc.nodes import Grpc, parse_method, parse_server
from signallab.protocols.grpc.protos import require_grpc
from workers.engine.answers import Answer, BodySink
from workers.engine.channel import Channel, Waiter
from workers.engine.context import Context
from workers.engine.endpoints import Endpoint
from workers.engine.observer import Observer
from workers.engine.outcomes import name_of
from workers.engine.user import Outgoing, User
from workers.network.origins import origin_of
from workers.network.routes import transport_errors
from workers.protocols.grpc import wire
from workers.protocols.grpc.channel import GrpcLane
from workers.protocols.http.endpoint import HttpEndpoint, endpoint_of
from workers.protocols.http.lanes import Http2Answer, Lane
from workers.protocols.http.multiplexing import Pool
from workers.protocols.http.requests import Prepared

if TYPE_CHECKING:
    from workers.protocols.grpc.reflection import Reflection
    from workers.protocols.grpc.schemas import Method


def load_protobuf() -> None:
    """Import the extra, which is slow enough that it should not happen while a step is timed."""
    require_grpc("grpc_reflection")
    import workers.protocols.grpc.reflection  # noqa: F401


def server_of(node: Grpc, context: Context) -> HttpEndpoint:
    """The HTTP/2 server that a call goes to, over TLS if its target or its `tls` says so."""
    address, secure = parse_server(node.target)
    origin = origin_of(f"{'https' if secure or node.tls else 'http'}://{address}")
    return endpoint_of(context, origin, "2", node.tls, node.connect_to)


class MethodEndpoint(Endpoint):
    """All methods of one server share its connections."""

    field = ("target",)

    def __init__(self, context: Context, server: HttpEndpoint, name: str, proto: Any) -> None:
        """`proto` has the name and the content of the node's file, if it has one."""
        super().__init__(context, server.target)
        self.origin = server.origin
        self.method: Method | None = None
        #: A node whose metadata is known before the load starts. Reflection is asked with it.
        self.early_node: Grpc | None = None
        self._server = server
        self._name = name
        self._learning = asyncio.Lock()
        if proto:
            from workers.protocols.grpc import schemas

            self.method = schemas.Method(schemas.files_in(*proto), name)

    async def prepare(self) -> None:
        await self._server.route()
        if self.early_node:
            await self._learn_method(self.early_node)

    def destinations(self) -> list[Address]:
        return self._server.destinations()

    async def connect(self, user: User) -> Channel:
        """Open a stream. A call that lacked its types is encoded here, outside its latency."""
        sent = user.request
        if sent and sent.message.request is None:
            await self._learn_method(sent.source)
            await self.with_any_types(sent.source, partial(sent.message.encode, self))
        return await GrpcLane(self._server.pool(), id(user), self.method).open()

    async def with_any_types(self, node: Grpc, work: Callable[[], object]) -> None:
        """Encode or decode with `work`, asking the server for each `Any` type that it lacks."""
        assert self.method
        types = self.method.any_types
        async with self._learning:
            while True:
                try:
                    work()
                    return
                except LabError as error:
                    if not types.may_look_up(error):
                        raise
                name, files = types.missing, []
                try:
                    async with self._reflection(node) as reflection:
                        files = await reflection.files_of(name)
                except LabError as error:
                    if error.code != "grpc.no_reflection":
                        raise
                types.add(name, files)

    async def _learn_method(self, node: Grpc) -> None:
        from workers.protocols.grpc.schemas import Method

        async with self._learning:
            if self.method is None:
                async with self._reflection(node) as reflection:
                    files = await reflection.files_of_service(parse_method(self._name)[0])
                self.method = Method(files, self._name)

    @asynccontextmanager
    async def _reflection(self, node: Grpc) -> AsyncIterator["Reflection"]:
        """A reflection client that uses this rendered node's metadata and time-out."""
        from workers.protocols.grpc.reflection import Reflection

        headers = wire.headers_of(node, self.origin)

        async def ask(path: str, message: bytes) -> tuple[str, str, list[bytes]]:
            question = _Question()
            request = Prepared(self.origin, b"POST", path.encode(), headers, wire.framed(message))
            lane.send(request, question)
            return self._read(await question.answer)

        with transport_errors(self.target):
            async with asyncio.timeout(node.timeout_ms / 1000):
                # This connection is no part of a load's numbers.
                lane = await Lane(Pool(self._server, Observer()), 0).open()
                try:
                    yield Reflection(ask, self.target)
                finally:
                    lane.release()

    def _read(self, answer: Answer) -> tuple[str, str, list[bytes]]:
        if not isinstance(answer, Http2Answer):
            lost = problem("transport.reset", target=self.target, detail=name_of(answer.outcome))
            raise LabError(answer.error or lost)
        said = dict(answer.fields + (answer.trailers or []))
        has_messages = wire.is_grpc(answer.outcome, said.get(b"content-type", b""))
        reader = wire.MessageReader(said.get(b"grpc-encoding", b""))
        messages = reader.feed(answer.body) if has_messages else []
        return (
            wire.status_of(answer.outcome, said),
            wire.status_message(answer.outcome, said),
            messages,
        )


class TypeLookup(Endpoint):
    """A stand-in endpoint, at which a user waits while the types in its answer are looked up.

    Connecting to it gives the same answer again, with its latency unchanged.
    """

    def __init__(self, request: Outgoing, answer: Answer) -> None:
        super().__init__(request.endpoint.context, request.endpoint.target)
        self._request = request
        self._answer = answer
        #: Why the lookup has failed, if it has.
        self.error: LabError | None = None

    async def try_to_connect(self, user: User) -> Answer:
        request = self._request
        try:
            await request.endpoint.with_any_types(request.source, self._answer.content)
        except LabError as error:
            self.error = error
        return self._answer


class _Question(Waiter):
    def __init__(self) -> None:
        super().__init__()
        self.answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()

    def resume(self, value: Any) -> None:
        if not self.answer.done():
            self.answer.set_result(value)

    def body_sink(self, answer: Answer) -> BodySink:
        return BodySink(wire.MAX_FRAMED)
