"""The tool that publishes over MQTT, and the MQTT side of `listen`."""

from typing import Annotated, Any

from mcp_front.tool import Answer, Arguments, Call, tool
from mcp_front.tools.sends.base import Hex, TlsArgument, deliver, with_files, worded
from signallab.documents.fields import about
from signallab.documents.messages import Payload, Qos
from signallab.errors import located
from signallab.protocols.mqtt import parts as mqtt
from signallab.protocols.mqtt.commands import ListenMqtt, MqttPublishOnce, listening_to

_AS_IN_NODE = about("as in the mqtt node")


class Mqtt(Arguments):
    """The arguments of `send_mqtt`: a broker, how to log in to it, and one message to publish."""

    broker: Annotated[str, about("host, host:port, mqtts://host or ws(s)://host:port/path")]
    topic: str
    payload: Payload = ""
    hex: Hex = ""
    qos: Qos = 0
    retain: Annotated[bool, about("with an empty payload, clears the topic")] = False
    username: str = ""
    password: str = ""
    version: mqtt.Version = "3.1.1"
    client_id: str = ""
    properties: Annotated[dict[str, Any], _AS_IN_NODE] = {}
    will: Annotated[dict[str, Any], _AS_IN_NODE] = {}
    tls: TlsArgument = {}


@tool()
async def send_mqtt(arguments: Mqtt, call: Call) -> Answer:
    """Publish one MQTT message. To receive, use listen or a wait_mqtt node."""
    with located(field="broker"):
        where = mqtt.locate(arguments.broker)
    config = where | {
        "client_id": arguments.client_id,
        "username": arguments.username,
        "password": arguments.password,
        "version": arguments.version,
        "will": arguments.will or None,
        "tls": arguments.tls or None,
    }
    publish = await with_files(
        MqttPublishOnce,
        config=config,
        topic=arguments.topic,
        payload=arguments.payload,
        hex=arguments.hex,
        qos=arguments.qos,
        retain=arguments.retain,
        properties=arguments.properties or None,
    )
    return await deliver(publish, call)


@worded.register
def _published(command: MqttPublishOnce, reply: str, call: Call) -> Answer:
    summary = command.summary(call.words)
    return Answer({"sent": True, "summary": summary}, warnings=command.warnings(reply))


async def listen_to_broker(
    url: str, seconds: float, most: int, call: Call, client: dict[str, Any] | None = None
) -> Answer:
    """What the tool `listen` does with a broker's URL. `client` has further fields of its own."""
    with located(field="bind"):
        source = listening_to(url, **client or {})
    command = await with_files(ListenMqtt, **source, seconds=seconds, max=most)
    heard = await call.client.call(command)
    return Answer(
        {"received": heard.received},
        call.words.text("mqtt.heard", count=len(heard.received), source=heard.local),
        warnings=[heard.lost] if heard.lost else [],
        rest=call.words.text("mcp.rest_heard"),
    )
