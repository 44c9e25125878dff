"""One method of one gRPC server, and how its types are learnt."""

import asyncio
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
from workers.engine.user import User
from workers.network.origins import origin_of
from workers.network.routes import transport_errors
from workers.protocols.grpc import wire
from workers.protocols.grpc.channel import GrpcLane
from workers.protocols.http.endpoint import HttpEndpoint, endpoint_of
from workers.protocols.http.lanes import Http2Answer, Lane
from workers.protocols.http.multiplexing import Pool
from workers.protocols.http.requests import Prepared

if TYPE_CHECKING:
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
        #: The node of the latest call. Its metadata and time-out serve to ask for the types.
        self.node: Grpc
        self._server = server
        self._name = name
        self._learning = asyncio.Lock()
        if proto:
            from workers.protocols.grpc import schemas

            self.method = schemas.Method(schemas.files_in(*proto), name)

    async def prepare(self) -> None:
        """This asks the server for the types, unless the node has `proto`."""
        await self._server.route()
        with transport_errors(self.target):
            async with asyncio.timeout(self.node.timeout_ms / 1000), self._learning:
                self.method = self.method or await self._learn()

    def destinations(self) -> list[Address]:
        return self._server.destinations()

    async def connect(self, user: User) -> Channel:
        if self.method is None:
            await self.prepare()
        return await GrpcLane(self._server.pool(), id(user), self).open()

    async def _learn(self) -> "Method":
        from workers.protocols.grpc.reflection import Reflection
        from workers.protocols.grpc.schemas import Method

        headers = wire.headers_of(self.node, self.origin)

        async def ask(path: str, message: bytes) -> tuple[str, str, list[bytes]]:
            question = _Question()
            request = Prepared(self.origin, b"POST", path.encode(), headers, wire.framed(message))
            lane.send(request, question)
            return self._read(await question.answer)

        # This connection is no part of a load's numbers.
        lane = await Lane(Pool(self._server, Observer()), 0).open()
        try:
            files = await Reflection(ask, self.target).files_of(parse_method(self._name)[0])
        finally:
            lane.release()
        return Method(files, self._name)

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


class _Question(Waiter):
    def __init__(self) -> None:
        super().__init__()
        self.answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()

    def resume(self, value: Any) -> None:
        if not self.answer.done():
            self.answer.set_result(value)

    def body_sink(self, answer: Answer) -> BodySink:
        return BodySink(wire.MAX_FRAMED)
