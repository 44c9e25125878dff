"""Single MQTT messages."""

from typing import Annotated

from signallab.addresses import Address
from signallab.commands.base import SingleSend
from signallab.documents import forms
from signallab.documents.fields import Part, about
from signallab.documents.messages import Port, Qos
from signallab.text import cut
from signallab.wording import Wording


class MqttConfig(Part):
    host: Annotated[str, about(form=forms.host)]
    port: Port = 1883
    client_id: Annotated[str, about("empty: a fresh one")] = ""
    username: str = ""
    password: str = ""


class MqttPublishOnce(SingleSend[str]):
    """Publish one message. The reply is a one-line summary."""

    config: MqttConfig
    topic: Annotated[str, about(form=forms.topic)]
    payload: str = ""
    qos: Qos = 0
    retain: bool = False

    def summary(self, words: Wording) -> str:
        broker = Address(self.config.host, self.config.port)
        facts = {"count": len(self.payload.encode()), "topic": cut(self.topic), "qos": self.qos}
        return words.text("step.mqtt", facts, target=str(broker))
