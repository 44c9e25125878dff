"""Nodes for MQTT."""

from collections.abc import Iterator
from typing import Annotated, Any

from signallab.documents import field_rules
from signallab.documents.fields import about
from signallab.documents.messages import Payload, Port, Qos
from signallab.documents.nodes import PayloadWait, Send
from signallab.documents.tls import Tls
from signallab.network.addresses import Address
from signallab.problems import Problem
from signallab.protocols.mqtt import parts as mqtt

Setting = Annotated[str, about(scope="setup", rule=mqtt.string)]


class Mqtt(Send, kw_only=True):
    """Publishes one MQTT message. QoS 1 and 2 wait for the broker, not for a subscriber."""

    schemes = tuple(mqtt.TOPIC_SCHEMES)
    example = {"host": "127.0.0.1", "topic": "lamp/set", "payload": "on"}

    host: Annotated[str, about(scope="run", rule=mqtt.optional_host)] = ""
    port: Port = 1883
    topic: Annotated[str, about(scope="run", rule=field_rules.topic, min_length=1)]
    payload: Payload = ""
    qos: Qos = 0
    retain: bool = False
    username: mqtt.String = ""
    password: mqtt.String = ""
    hex: mqtt.Hex = ""
    url: Annotated[
        str,
        about(mqtt.URL_FORMS, scope="run", rule=field_rules.broker_url, accept=field_rules.trimmed),
    ] = ""
    version: mqtt.Version = "3.1.1"
    properties: mqtt.Properties | None = None
    client_id: Annotated[str, about("empty: a fresh one", scope="run", rule=mqtt.string)] = ""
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
        broker, topic = mqtt.split_topic_url(url)
        node: dict[str, Any] = {"type": "mqtt", "topic": topic}
        given = dict(given)
        auth = given.get("auth")
        if isinstance(auth, dict) and auth.get("scheme") == "basic":  # This is what -u gives.
            given |= {name: value for name, value in given.pop("auth").items() if name != "scheme"}
        if "hex" not in given:
            node["payload"] = body or ""
        if not broker.startswith("mqtt://"):
            return [node | {"url": broker} | given]
        found = mqtt.MqttConfig(url=broker).broker()
        login = {"username": found.username, "password": found.password}
        return [node | found.address._asdict() | login | given]

    def shown_target(self) -> str:
        if not self.url:
            return f"mqtt://{Address(self.host, self.port)}/{self.topic}"
        scheme, _, rest = self.url.rpartition("://")
        prefix = "mqtt+" if scheme.lower().startswith("ws") else ""
        server = rest.partition("/")[0]
        return f"{prefix}{scheme or 'mqtt'}://{server}/{self.topic}"


class WaitMqtt(PayloadWait, kw_only=True):
    """Waits for an MQTT message. Stores as wait_udp, and topic, json, qos, retained, properties."""

    example = {"host": "127.0.0.1", "topic": "lamp/#"}

    host: Annotated[str, about(scope="params", rule=mqtt.optional_host)] = ""
    port: Port = 1883
    topic: Annotated[
        str, about("a filter", scope="params", rule=field_rules.topic_filter, min_length=1)
    ]
    username: Setting = ""
    password: Setting = ""
    retained: Annotated[bool, about("also take what the broker retains")] = False
    qos: Qos = 0
    url: Annotated[
        str,
        about(
            mqtt.URL_FORMS, scope="setup", rule=field_rules.broker_url, accept=field_rules.trimmed
        ),
    ] = ""
    version: mqtt.Version = "3.1.1"
    client_id: Setting = ""
    keep_alive_s: mqtt.KeepAlive = 60
    will: mqtt.Will | None = None
    tls: Tls | None = None

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        yield from mqtt.MqttConfig.of(self).faults()
