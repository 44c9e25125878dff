"""Single MQTT messages, and listening to a broker by hand."""

from collections.abc import Iterator
from typing import Annotated, Any

from signallab.command_types import JobWork, SingleSend
from signallab.documents import field_rules
from signallab.documents.fields import about
from signallab.documents.messages import Qos
from signallab.problems import Problem, problem
from signallab.protocols.mqtt import parts as mqtt
from signallab.protocols.mqtt.parts import MqttConfig
from signallab.protocols.udp.commands import Heard
from signallab.text import cut
from signallab.wording import Wording

#: Added to the reply when a version 5 broker says that nobody has subscribed.
UNHEARD = " (no matching subscribers)"


class MqttPublishOnce(SingleSend[str]):
    """Publish one message. The reply is a one-line summary."""

    config: MqttConfig
    topic: Annotated[str, about(rule=field_rules.topic)]
    payload: str = ""
    qos: Qos = 0
    retain: bool = False
    hex: mqtt.Hex = ""
    properties: mqtt.Properties | None = None

    def faults(self) -> Iterator[Problem]:
        yield from mqtt.payload_faults(self)
        yield from mqtt.properties_faults(self.config.version, self.properties)

    def summary(self, words: Wording) -> str:
        """What was published and where, in one line for a person."""
        facts = {"count": len(mqtt.payload_of(self)), "topic": cut(self.topic), "qos": self.qos}
        return words.text("step.mqtt", facts, target=str(self.config.broker().address))

    def warnings(self, reply: str) -> list[Problem]:
        """What the reply says beyond the summary."""
        is_unheard = reply.endswith(UNHEARD)
        return [problem("mqtt.no_subscribers", topic=cut(self.topic))] if is_unheard else []


class HeardMqtt(Heard):
    """Each of `received` is {ms, from, topic, qos, retained, properties, text, hex, bytes}."""

    #: Why the connection ended early, if it did.
    lost: Problem | None = None


class ListenMqtt(JobWork[HeardMqtt]):
    """Collect a broker's messages, the retained ones first, for `seconds` or until `max` came."""

    public = False
    worker = "workers.protocols.mqtt.listener"
    kind = "listener"

    config: MqttConfig
    topic: Annotated[str, about(rule=field_rules.topic_filter)]
    qos: Qos = 0
    seconds: Annotated[float, about(ge=0.1, le=60)] = 5
    max: Annotated[int, about(ge=1, le=1000)] = 100

    def source(self) -> str:
        """The broker and the filter, without any login."""
        return f"{self.config.broker().address} {cut(self.topic)}"

    def label(self) -> str:
        return f"mqtt {self.source()}"


def listening_to(url: str, /, topic: str | None = None, **config: Any) -> dict[str, Any]:
    """`config` and `topic` of a `ListenMqtt`. An MQTT URL's path is the filter by default."""
    if topic is None and not url.strip().lower().startswith("ws"):
        url, topic = mqtt.split_topic_url(url)
    return {"config": {"url": url, **config}, "topic": topic or "#"}
