"""`Lab`'s single sends. Templates are not filled in here: only documents have those."""

from collections.abc import Sequence
from typing import Any

from signallab.command_types import Command
from signallab.documents.attaching import attach
from signallab.errors import LabError
from signallab.lab.core import LabCore, R
from signallab.lab.warning import warn
from signallab.network.addresses import with_scheme
from signallab.preparing.sources import checked
from signallab.protocols.http.commands import HttpRequest, HttpResponse
from signallab.protocols.mqtt.commands import MqttPublishOnce
from signallab.protocols.osc.commands import OscSend
from signallab.protocols.udp.commands import BroadcastResult, BroadcastSend
from signallab.protocols.ws.commands import WsExchange, WsResult
from signallab.text import as_text


class SendMethods(LabCore):
    """Sends one message at a time."""

    def send_http(self, url: str, *, method: str = "GET", **request: Any) -> HttpResponse:
        """Any status is a result, and no answer an error. Keywords are an http node's `request`."""
        url = with_scheme(url)
        response = self._send(HttpRequest, request={"url": url, "method": method, **request})
        if not response.status:
            raise LabError(response.failure(url))
        return response

    def send_ws(
        self, url: str, message: Any = None, *, expect: str | None = None, **config: Any
    ) -> WsResult:
        """Connect, send, and wait for a message that contains `expect`. "" takes any message."""
        sent = None if message is None else _payload(message)
        wanted = {"mode": "contains" if expect else "any", "pattern": expect}
        return self._send(
            WsExchange,
            config={"url": url, **config},
            message=sent,
            expect=None if expect is None else wanted | {"timeout_ms": config.get("timeout_ms")},
        )

    def send_udp(
        self, target: str, payload: Any, *, multicast: dict[str, Any] | None = None
    ) -> BroadcastResult:
        """One datagram to `host:port`, or to each of several with commas between."""
        content = _payload(payload)
        kind = {"kind": next(iter(content))}
        config = {"target": target, "payload": kind | content, "multicast": multicast}
        return self._send(BroadcastSend, config=config)

    def send_osc(
        self,
        target: str,
        address: str = "",
        args: Sequence[Any] = (),
        *,
        time_tag: str = "",
        **fields: Any,
    ) -> int:
        """One message or `bundle`, with keywords as in an osc node. Gives its size in bytes."""
        typed = [{"type": "blob", "value": a.hex()} if isinstance(a, bytes) else a for a in args]
        fields |= {"target": target, "address": address, "args": typed, "timeTag": time_tag}
        return self._send(OscSend, **fields)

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
        """Publish to `host:port` or a URL. Other keywords are the connection's, as in a node."""
        content = _payload(payload)
        arguments = {
            "config": {"url": broker if "://" in broker else f"mqtt://{broker}", **config},
            "topic": topic,
            "payload": content.get("text"),
            "hex": content.get("hex"),
            "qos": qos,
            "retain": retain,
            "properties": properties,
        }
        command = checked(MqttPublishOnce, **attach(arguments, MqttPublishOnce))
        warn(command.warnings(self._client.call(command)))

    def _send(self, kind: type[Command[R]], /, **arguments: Any) -> R:
        return self._ask(kind, **attach(arguments, kind))


def _payload(value: Any) -> dict[str, str]:
    """Bytes and text are sent as they are, and anything else as JSON."""
    return {"hex": value.hex()} if isinstance(value, bytes) else {"text": as_text(value)}
