"""`user.ws`, `user.grpc` and `user.mqtt`. `signallab.scripts.user` describes their methods."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import msgspec

from signallab.documents.messages import Qos
from signallab.documents.nodes import Node
from signallab.documents.reading import read
from signallab.documents.rendering import Given
from signallab.protocols.grpc.nodes import Grpc, GrpcStatus, parse_server
from signallab.protocols.mqtt.nodes import Mqtt
from signallab.protocols.mqtt.parts import Version
from signallab.protocols.ws.nodes import WaitWs, WsClose, WsConnect, WsSend
from signallab.scripts.user import RequestFailed
from workers.scripts.requests import Kind, Kinds, ScriptRequest, as_bytes, timeout_ms
from workers.scripts.session import ScriptSession


class _ReadRequest(ScriptRequest):
    """A request whose result for the script is made by `reading`, once it has passed."""

    def __init__(
        self,
        session: ScriptSession,
        kind: Kind,
        arguments: Sequence[str | bytes],
        reading: Callable[[Any], Any] = lambda _: None,
    ) -> None:
        super().__init__(session, kind.driver.node.id, kind, [])
        self.arguments.extend(map(as_bytes, arguments))
        self._reading = reading

    def read(self) -> Any:
        super().read()
        return self._reading(self)


class _ProtocolClient:
    def __init__(self, session: ScriptSession) -> None:
        self._session = session
        self._defaults = session.scripts.defaults

    def _kind(self, name: str, key: tuple[Hashable, ...], node: Callable[[str], Node]) -> Kind:
        """The cached kind of request. `key` must hold everything that `node` depends on."""
        kinds: Kinds = self._session.scripts.kinds
        step = kinds.step_name(name)
        return kinds.by_key.get((step, *key)) or kinds.add((step, *key), node(step))


class ScriptWs(_ProtocolClient):
    def __init__(self, session: ScriptSession) -> None:
        super().__init__(session)
        #: The open sockets, by the name of the step that opened each.
        self.sockets: dict[str, ScriptWebSocket] = {}

    def connect(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        protocols: Sequence[str] = (),
        timeout: float | None = None,
        name: str = "",
    ) -> Any:
        headers, defaults = headers or {}, self._defaults

        def node(step: str) -> Node:
            return WsConnect(
                id=step,
                url=Given(0),
                headers=[*defaults.headers, *_given_headers(headers)],
                protocols=list(protocols),
                timeout_ms=timeout_ms(timeout, defaults.timeout_ms),
                tls=defaults.tls,
                connect_to=defaults.connect_to,
            )

        def opened(request: ScriptRequest) -> ScriptWebSocket:
            self.sockets[request.step] = ScriptWebSocket(self._session, self, request.step)
            return self.sockets[request.step]

        kind = self._kind(name, (WsConnect, tuple(headers), tuple(protocols), timeout), node)
        return _ReadRequest(self._session, kind, [url, *headers.values()], opened)


class ScriptWebSocket(_ProtocolClient):
    def __init__(self, session: ScriptSession, client: ScriptWs, connection: str) -> None:
        super().__init__(session)
        self._client = client
        self._connection = connection

    def send(self, message: str | bytes, *, name: str = "") -> Any:
        is_binary = not isinstance(message, str)
        kind = self._step(name, WsSend, text=Given(0), binary=is_binary)
        return _ReadRequest(
            self._session, kind, [as_bytes(message).hex() if is_binary else message]
        )

    def receive(self, *, contains: str = "", timeout: float = 10, name: str = "") -> Any:
        kind = self._step(
            name,
            WaitWs,
            mode="contains" if contains else "any",
            pattern=Given(0),
            since="start",
            variable="ws_message",
            timeout_ms=timeout_ms(timeout, self._defaults.timeout_ms),
        )
        return _ReadRequest(self._session, kind, [contains], _message_of)

    def close(self, code: int = 1000, reason: str = "", *, name: str = "") -> Any:
        kind = self._step(name, WsClose, code=code, reason=Given(0))
        return _ReadRequest(self._session, kind, [reason])

    def _step(self, name: str, node: Callable[..., Node], **fields: Any) -> Kind:
        connection = self._connection
        if self._client.sockets[connection] is not self:
            raise RequestFailed("script.socket_replaced", name=connection)
        key = node, connection, *fields.values()
        return self._kind(name, key, lambda step: node(id=step, connection=connection, **fields))


class ScriptGrpc(_ProtocolClient):
    def call(
        self,
        target: str,
        method: str,
        message: Mapping[str, Any] | None = None,
        *,
        metadata: Mapping[str, str] | None = None,
        timeout: float | None = None,
        expect_status: Sequence[str] = (),
        name: str = "",
    ) -> Any:
        metadata, defaults = metadata or {}, self._defaults
        statuses = (expect_status,) if isinstance(expect_status, str) else tuple(expect_status)

        def node(step: str) -> Node:
            return Grpc(
                id=step,
                target=target,
                method=method,
                message=Given(0),
                metadata=[*defaults.headers, *_given_headers(metadata)],
                proto=defaults.proto,
                tls=defaults.tls if parse_server(target)[1] else None,
                connect_to=defaults.connect_to,
                timeout_ms=timeout_ms(timeout, defaults.timeout_ms),
                expect_status=read(statuses, list[GrpcStatus])[0],
            )

        kind = self._kind(name, (Grpc, target, method, tuple(metadata), timeout, statuses), node)
        arguments: list[str | bytes] = [msgspec.json.encode(message or {}), *metadata.values()]
        return _ReadRequest(self._session, kind, arguments, lambda call: call.answer.value())


class ScriptMqtt(_ProtocolClient):
    def publish(
        self,
        url: str,
        topic: str,
        payload: str | bytes = "",
        *,
        qos: int = 0,
        retain: bool = False,
        client_id: str = "",
        username: str = "",
        password: str = "",
        version: str = "3.1.1",
        name: str = "",
    ) -> Any:
        is_binary = not isinstance(payload, str)
        login = {"client_id": client_id, "username": username, "password": password}
        login = {field: value for field, value in login.items() if value}

        def node(step: str) -> Node:
            fields = ["topic", "hex" if is_binary else "payload", *login]
            given: dict[str, Any] = {field: Given(at) for at, field in enumerate(fields)}
            return Mqtt(
                id=step,
                url=url,
                qos=read(qos, Qos)[0],
                retain=retain,
                version=read(version, Version)[0],
                tls=self._defaults.tls if url.startswith(("mqtts:", "wss:")) else None,
                **given,
            )

        kind = self._kind(name, (Mqtt, url, qos, retain, version, is_binary, *login), node)
        data = as_bytes(payload).hex() if is_binary else payload
        return _ReadRequest(self._session, kind, [topic, data, *login.values()])


def _given_headers(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    """The headers, with placeholders for their values, which follow the first argument."""
    return [(name, Given(at)) for at, name in enumerate(headers, 1)]


def _message_of(request: Any) -> str | bytes:
    received = request.outgoing.message.wait.matched
    data: bytes = received.data
    return data.decode() if received.facts["kind"] == "text" else data
