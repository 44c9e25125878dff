"""Nodes for MQTT."""

from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from signallab.addresses import Address, parse_url
from signallab.documents import forms, mqtt
from signallab.documents.fields import about
from signallab.documents.messages import Payload, Port, Qos
from signallab.documents.nodes.base import PayloadWait, Send
from signallab.documents.tls import Tls
from signallab.errors import Problem

Setting = Annotated[str, about(sees="setup", form=mqtt.string)]


class Mqtt(Send, kw_only=True):
    """Publishes one MQTT message. QoS 1 and 2 wait for the broker, not for a subscriber."""

    schemes = ("mqtt",)
    example = {"host": "127.0.0.1", "topic": "lamp/set", "payload": "on"}

    host: Annotated[str, about(sees="run", form=mqtt.optional_host)] = ""
    port: Port = 1883
    topic: Annotated[str, about(sees="run", form=forms.topic, min_length=1)]
    payload: Payload = ""
    qos: Qos = 0
    retain: bool = False
    username: mqtt.String = ""
    password: mqtt.String = ""
    hex: mqtt.Hex = ""
    url: Annotated[
        str, about(mqtt.URL_FORMS, sees="run", form=mqtt.broker_url, accept=forms.trimmed)
    ] = ""
    version: mqtt.Version = "3.1.1"
    properties: mqtt.Properties | None = None
    client_id: Annotated[str, about("empty: a fresh one", sees="run", form=mqtt.string)] = ""
    keep_alive_s: mqtt.KeepAlive = 60
    will: mqtt.Will | None = None
    tls: Tls | None = None

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        yield from mqtt.MqttConfig.of(self).faults()
        yield from mqtt.payload_faults(self)
        yield from mqtt.properties_faults(self.version, self.properties)

    @classmethod
    def from_url(cls, url: str, body: Any, given: dict[str, Any]) -> list[dict[str, Any]]:
        parts = urlsplit(url)
        node = {"type": "mqtt", **parse_url(url, *cls.schemes)._asdict(), "payload": body or ""}
        node["topic"] = unquote(url.partition("://")[2].partition("/")[2])
        node["username"] = unquote(parts.username or "")
        node["password"] = unquote(parts.password or "")
        return [node | given]

    def shown_target(self) -> str:
        return f"{self.url or f'mqtt://{Address(self.host, self.port)}'}/{self.topic}"


class WaitMqtt(PayloadWait, kw_only=True):
    """Waits for an MQTT message. Stores as wait_udp, and topic, json, qos, retained, properties."""

    example = {"host": "127.0.0.1", "topic": "lamp/#"}

    host: Annotated[str, about(sees="params", form=mqtt.optional_host)] = ""
    port: Port = 1883
    topic: Annotated[str, about("a filter", sees="params", form=forms.topic_filter, min_length=1)]
    username: Setting = ""
    password: Setting = ""
    retained: Annotated[bool, about("also take what the broker retains")] = False
    qos: Qos = 0
    url: Annotated[
        str, about(mqtt.URL_FORMS, sees="setup", form=mqtt.broker_url, accept=forms.trimmed)
    ] = ""
    version: mqtt.Version = "3.1.1"
    client_id: Setting = ""
    keep_alive_s: mqtt.KeepAlive = 60
    will: mqtt.Will | None = None
    tls: Tls | None = None

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        yield from mqtt.MqttConfig.of(self).faults()
