"""How an MQTT client connects and what it may add to a message, in nodes and single sends."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.messages import Port, Qos
from signallab.documents.tls import Tls
from signallab.errors import LabError
from signallab.network.addresses import Address, parse_host, parse_target, parse_url
from signallab.problems import Problem, problem
from signallab.templating.hexadecimal import from_hex
from signallab.text import cut

#: Maps the scheme of a URL whose path is a topic to the scheme of the broker's own URL.
TOPIC_SCHEMES = {"mqtt": "mqtt", "mqtts": "mqtts", "mqtt+ws": "ws", "mqtt+wss": "wss"}
_MAX_STRING = 65_535


def optional_host(text: str, _: Any) -> None:
    """Require a host name or an IP address, or nothing."""
    if text:
        parse_host(text)


def string(text: str, _: Any) -> None:
    """Require text that fits into an MQTT string."""
    size = len(text.encode())
    if size > _MAX_STRING:
        raise LabError("node.too_long", max=_MAX_STRING, size=size)


def optional_topic(text: str, _: Any) -> None:
    """Require a topic that can be published to, or nothing."""
    if text:
        field_rules.topic(text, None)


def _spelt_out(version: Any) -> Any:
    return {"5.0": "5", "3": "3.1.1", "4": "3.1.1", "311": "3.1.1"}.get(str(version), str(version))


Version = Annotated[Literal["3.1.1", "5"], about(accept=_spelt_out)]
KeepAlive = Annotated[int, about("0: none", ge=0, le=65_535)]
String = Annotated[str, about(scope="run", rule=string)]
Hex = Annotated[str, about("in place of payload", scope="run", rule=field_rules.hex_text)]
URL_FORMS = "in place of host and port: mqtt(s)://host:port or ws(s)://host:port/path"


def payload_faults(message: Any) -> Iterator[Problem]:
    """Refuse a message that has both `payload` and `hex`."""
    if message.payload and message.hex:
        yield problem("command.one_of", field="hex", names=["payload", "hex"])


def payload_of(message: Any) -> bytes:
    """The bytes of anything that has `payload` and `hex`."""
    return from_hex(message.hex) if message.hex else bytes(message.payload.encode())


class Will(Part, kw_only=True):
    """What the broker publishes if the connection ends without a DISCONNECT."""

    topic: Annotated[str, about(scope="run", rule=field_rules.topic, min_length=1)]
    payload: Annotated[str, about(scope="run", rule=string, accept=field_rules.json_as_text)] = ""
    qos: Qos = 0
    retain: bool = False
    trigger: Annotated[bool, about("leave without DISCONNECT")] = False


class Properties(Part, kw_only=True, omit_defaults=True):
    """Version 5 only."""

    content_type: String = ""
    response_topic: Annotated[str, about(scope="run", rule=optional_topic)] = ""
    correlation_data: String = ""
    expiry_s: Annotated[int, about(ge=0, le=2**32 - 1)] | None = None
    utf8: bool = False
    user: Annotated[
        list[tuple[String, String]], about(accept=field_rules.pairs, max_length=256)
    ] = []
    topic_alias: Annotated[bool, about("shorten repeated topics")] = False


class MqttConfig(Part):
    """A broker, by `host` and `port` or by `url`, and how to log in to it."""

    host: Annotated[str, about(rule=optional_host)] = ""
    port: Port = 1883
    client_id: Annotated[str, about("empty: a fresh one", rule=string)] = ""
    username: Annotated[str, about(rule=string)] = ""
    password: Annotated[str, about(rule=string)] = ""
    url: Annotated[
        str, about(URL_FORMS, rule=field_rules.broker_url, accept=field_rules.trimmed)
    ] = ""
    version: Version = "3.1.1"
    keep_alive_s: KeepAlive = 60
    will: Will | None = None
    tls: Tls | None = None

    @classmethod
    def of(cls, node: Any) -> "MqttConfig":
        """Take the connection's settings from a node, which has the same fields."""
        return cls(*(getattr(node, name) for name in cls.__struct_fields__))

    def faults(self) -> Iterator[Problem]:
        if self.host and self.url:
            yield problem("command.one_of", field="url", names=["host", "url"])
        elif not self.host and not self.url:
            yield problem("node.required", field="host")

    @property
    def place(self) -> str:
        """The field that names the broker, for errors."""
        return "url" if self.url else "host"

    def broker(self) -> "Broker":
        """Where to connect. With `host`, any `tls` turns TLS on."""
        if not self.url:
            address = Address(parse_host(self.host), self.port)
            return Broker(address, self.tls is not None, "", self.username, self.password)
        address, url = parse_url(self.url, *TOPIC_SCHEMES.values()), urlsplit(self.url)
        websocket = url._replace(netloc=url.netloc.rpartition("@")[2], fragment="").geturl()
        return Broker(
            address,
            url.scheme in ("mqtts", "wss"),
            websocket if url.scheme.startswith("ws") else "",
            self.username or unquote(url.username or ""),
            self.password or unquote(url.password or ""),
        )


class Broker(NamedTuple):
    """Where a config says to connect, and as whom."""

    address: Address
    is_secure: bool
    #: The URL to open, or empty for MQTT straight over TCP.
    websocket: str
    username: str
    password: str


def properties_faults(version: str, properties: Properties | None) -> Iterator[Problem]:
    """Refuse properties unless the version is 5."""
    if properties and version != "5":
        yield problem("mqtt_input.needs_version_5", field="properties")


def locate(broker: str) -> dict[str, Any]:
    """The fields for a broker as people type it: `host`, `host:port` or a URL."""
    if "://" in broker:
        return {"url": broker.strip()}
    return parse_target(broker, default_port=1883)._asdict()


def split_topic_url(url: str) -> tuple[str, str]:
    """Split a URL such as `mqtt://host/topic` into the broker's URL and the topic, keeping `#`."""
    scheme, _, rest = url.strip().partition("://")
    if scheme.lower() not in TOPIC_SCHEMES:
        schemes = [f"{each}://" for each in TOPIC_SCHEMES]
        raise LabError("node.url_invalid", value=cut(url, 120), schemes=schemes)
    server, _, topic = rest.partition("/")
    path = "/mqtt" if "+" in scheme else ""
    return f"{TOPIC_SCHEMES[scheme.lower()]}://{server}{path}", unquote(topic)
