"""The tool that publishes over MQTT, and the MQTT side of `listen`."""

from typing import Annotated

from mcp_front.tool import Answer, Arguments, Call, shown_as, tool
from mcp_front.tools.sends.base import Hex, deliver, worded
from signallab.commands.sends.mqtt import ListenMqtt, MqttPublishOnce, listening_to
from signallab.documents import mqtt
from signallab.documents.fields import about
from signallab.documents.messages import Payload, Qos
from signallab.documents.tls import Tls
from signallab.errors import located
from signallab.sources import checked

_AS_IN_NODE = shown_as(type="object")


class Mqtt(Arguments):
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
    properties: Annotated[mqtt.Properties, about("see the mqtt node"), _AS_IN_NODE] | None = None
    will: Annotated[mqtt.Will, about("see the mqtt node"), _AS_IN_NODE] | None = None
    tls: Annotated[Tls, _AS_IN_NODE] | None = None


@tool()
async def send_mqtt(arguments: Mqtt, call: Call) -> Answer:
    """Publish one MQTT message. To receive, use listen or a wait_mqtt node."""
    with located(field="broker"):
        where = mqtt.locate(arguments.broker)
    config = mqtt.MqttConfig(
        **where,
        client_id=arguments.client_id,
        username=arguments.username,
        password=arguments.password,
        version=arguments.version,
        will=arguments.will,
        tls=arguments.tls,
    )
    publish = MqttPublishOnce(
        config,
        arguments.topic,
        arguments.payload,
        arguments.qos,
        arguments.retain,
        arguments.hex,
        arguments.properties,
    )
    return await deliver(publish, call)


@worded.register
def _published(command: MqttPublishOnce, reply: str, call: Call) -> Answer:
    summary = command.summary(call.words)
    return Answer({"sent": True, "summary": summary}, warnings=command.warnings(reply))


async def listen_to_broker(url: str, seconds: float, most: int, call: Call) -> Answer:
    """What the tool `listen` does with a broker's URL."""
    with located(field="bind"):
        command = checked(ListenMqtt, **listening_to(url), seconds=seconds, max=most)
    heard = await call.client.call(command)
    return Answer(
        {"received": heard.received},
        call.words.text("mqtt.heard", count=len(heard.received), source=heard.local),
        warnings=[heard.lost] if heard.lost else [],
        rest=call.words.text("mcp.rest_heard"),
    )
