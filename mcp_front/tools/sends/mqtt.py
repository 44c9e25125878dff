"""The tool that publishes over MQTT."""

from typing import Annotated

from mcp_front.tool import Answer, Arguments, Call, tool
from mcp_front.tools.sends.base import deliver, worded
from signallab.addresses import parse_target
from signallab.commands import sends
from signallab.documents.fields import about
from signallab.documents.messages import Payload, Qos
from signallab.errors import located


class Mqtt(Arguments):
    broker: Annotated[str, about("host, or host:port")]
    topic: str
    payload: Payload = ""
    qos: Qos = 0
    retain: Annotated[bool, about("with an empty payload, clears the topic")] = False
    username: str = ""
    password: str = ""


@tool()
async def send_mqtt(arguments: Mqtt, call: Call) -> Answer:
    """Publish one MQTT 3.1.1 message. To receive, run an experiment with a wait_mqtt node."""
    with located(field="broker"):
        host, port = parse_target(arguments.broker.removeprefix("mqtt://"), default_port=1883)
    config = sends.MqttConfig(host, port, username=arguments.username, password=arguments.password)
    publish = sends.MqttPublishOnce(
        config, arguments.topic, arguments.payload, arguments.qos, arguments.retain
    )
    return await deliver(publish, call)


@worded.register
def _published(command: sends.MqttPublishOnce, _: str, call: Call) -> Answer:
    return Answer({"sent": True, "summary": command.summary(call.words)})
