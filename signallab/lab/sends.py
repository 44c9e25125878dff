"""`Lab`'s single sends. Templates are not filled in here: only documents have those.

A method names its positional arguments. Its other keywords are the options in its protocol's
`send.py`, which are the node's fields. A protocol needs no method here to have one.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

from signallab.errors import LabError
from signallab.lab.core import LabCore
from signallab.lab.warning import warn
from signallab.preparing.sweeps import sweep
from signallab.protocols.grpc.commands import GrpcResponse
from signallab.protocols.grpc.send import GrpcOptions
from signallab.protocols.http.commands import HttpResponse
from signallab.protocols.http.send import HttpOptions
from signallab.protocols.mcp.commands import McpResponse
from signallab.protocols.mcp.send import McpOptions
from signallab.protocols.mqtt.send import MqttOptions
from signallab.protocols.osc.send import OscOptions
from signallab.protocols.sending import SendOptions, declarations
from signallab.protocols.udp.commands import BroadcastResult
from signallab.protocols.udp.send import UdpOptions
from signallab.protocols.ws.commands import WsResult
from signallab.protocols.ws.send import WsOptions
from signallab.text import as_text


class SendMethods(LabCore):
    """Sends one message at a time."""

    def send_http(self, url: str, *, method: str = "GET", **request: Any) -> HttpResponse:
        """Any status is a result, and no answer an error. Keywords are an http node's `request`."""
        request |= {"url": url, "method": method}
        return cast(HttpResponse, self._send(HttpOptions.of(request)))

    def send_grpc(
        self, target: str, method: str = "", message: Any = None, **options: Any
    ) -> GrpcResponse:
        """Any status is a result, and no answer an error. Keywords are a grpc node's."""
        if proto := options.pop("proto", None):
            options["proto_file"] = str(proto)
        options |= {"target": target, "method": method, "message": message}
        return cast(GrpcResponse, self._send(GrpcOptions.of(options)))

    def send_mcp(
        self, url: str, tool: str = "", arguments: Any = None, **options: Any
    ) -> McpResponse:
        """Without `tool` it lists the tools. `isError` is raised. Keywords are an mcp node's."""
        options |= {"url": url, "tool": tool, "arguments": arguments}
        return cast(McpResponse, self._send(McpOptions.of(options)))

    def send_ws(
        self, url: str, message: Any = None, *, expect: str | None = None, **config: Any
    ) -> WsResult:
        """Connect, send, and wait for a message that contains `expect`. "" takes any message."""
        config |= {} if message is None else _content(message, "text")
        config |= {"wait": True} if expect == "" else {"expect": expect}
        config.setdefault("connect_timeout_ms", config.get("timeout_ms"))
        return cast(WsResult, self._send(WsOptions.of(config | {"url": url})))

    def send_udp(
        self, target: str, payload: Any, *, multicast: dict[str, Any] | None = None, **options: Any
    ) -> BroadcastResult:
        """One datagram to `host:port`, or to each of several with commas between."""
        options |= _content(payload, "text") | {"target": target, "multicast": multicast}
        return cast(BroadcastResult, self._send(UdpOptions.of(options)))

    def send_osc(
        self,
        target: str,
        address: str = "",
        args: Sequence[Any] = (),
        *,
        time_tag: str = "",
        **fields: Any,
    ) -> Any:
        """One message or `bundle`, with keywords as in an osc node. Gives its size in bytes.

        With `seconds` it sweeps, and gives that run's result.
        """
        typed = [{"type": "blob", "value": a.hex()} if isinstance(a, bytes) else a for a in args]
        fields |= {"target": target, "address": address, "args": typed, "time_tag": time_tag}
        sending = OscOptions.of(fields)
        if sending.seconds is None:
            return self._send(sending)
        plan = sweep(sending)
        return self.run(plan.document, timeout=plan.timeout)

    def send_mqtt(
        self,
        broker: str,
        topic: str,
        payload: Any = "",
        *,
        qos: int = 0,
        retain: bool = False,
        properties: dict[str, Any] | None = None,
        **config: Any,
    ) -> None:
        """Publish to `host:port` or a URL. Other keywords are an mqtt node's."""
        message = {"topic": topic, "qos": qos, "retain": retain, "properties": properties}
        config |= {"broker": broker, **message, **_content(payload, "payload")}
        command = MqttOptions.of(config).command()
        warn(command.warnings(self._client.call(command)))

    def _send(self, sending: SendOptions) -> Any:
        reply = self._client.call(sending.command())
        if failure := sending.failure(reply):
            raise LabError(failure)
        return reply


def _method_for(sending: type[SendOptions]) -> Callable[..., Any]:
    """A method whose positional arguments are those of `signallab send NAME`."""

    def send(self: SendMethods, *given: Any, **options: Any) -> Any:
        if len(given) > len(sending.positional):
            raise TypeError(f"the positional arguments are {', '.join(sending.positional)}")
        return self._send(sending.of(dict(zip(sending.positional, given, strict=False)) | options))

    send.__name__, send.__doc__ = f"send_{sending.name()}", sending.summary
    return send


for _method in map(_method_for, declarations()):
    if not hasattr(SendMethods, _method.__name__):
        setattr(SendMethods, _method.__name__, _method)


def _content(value: Any, name: str) -> dict[str, str]:
    """Bytes are sent as they are, by `hex`. Text, or anything else as JSON, goes under `name`."""
    return {"hex": value.hex()} if isinstance(value, bytes) else {name: as_text(value)}
