"""The options of a single MQTT message."""

from typing import Annotated

from signallab.documents.fields import about
from signallab.documents.options import option
from signallab.errors import located
from signallab.protocols.mqtt.commands import MqttPublishOnce
from signallab.protocols.mqtt.nodes import Mqtt
from signallab.protocols.mqtt.parts import MqttConfig, locate
from signallab.protocols.sending import HEX, INTEGER, OBJECT, SendOptions

_AS_IN_NODE = option(schema=OBJECT, about="as in the mqtt node")


class MqttOptions(SendOptions):
    """Publish one MQTT message. To receive, use listen or a wait_mqtt node."""

    summary = "Publish one MQTT message."
    node = Mqtt
    left_out = ("host", "port", "url")
    positional = {"broker": "BROKER", "topic": "TOPIC", "payload": "[PAYLOAD]"}
    marks = {
        "hex": HEX,
        "qos": option(metavar="0|1|2", help="The quality of service."),
        "retain": option(about="with an empty payload, clears the topic"),
        "version": option("--mqtt-version", metavar="3.1.1|5", help="The MQTT version."),
        "client_id": option(metavar="ID", help="The MQTT client id. [default: a fresh one]"),
        "keep_alive_s": option(
            "--keep-alive",
            metavar="SECONDS",
            help="The keep-alive; 0 for none.",
            schema=INTEGER,
        ),
        "properties": _AS_IN_NODE,
        "will": _AS_IN_NODE,
    }

    broker: Annotated[str, about("host, host:port, mqtts://host or ws(s)://host:port/path")]

    def command(self) -> MqttPublishOnce:
        with located(field="broker"):
            place = MqttConfig(**locate(self.broker))
        config = self.build(MqttConfig, host=place.host, port=place.port, url=place.url)
        return self.build(MqttPublishOnce, config=config)
