"""Nodes for MQTT."""

from typing import Annotated

from signallab.documents import forms
from signallab.documents.fields import about
from signallab.documents.messages import (
    Payload,
    Port,
    Qos,
    Templated,
)
from signallab.documents.nodes.base import Host, PayloadWait, Send


class Mqtt(Send, kw_only=True):
    """Publishes one MQTT 3.1.1 message."""

    example = {"host": "127.0.0.1", "topic": "lamp/set", "payload": "on"}

    host: Host
    port: Port = 1883
    topic: Annotated[str, about(sees="run", form=forms.topic, min_length=1)]
    payload: Payload = ""
    qos: Qos = 0
    retain: bool = False
    username: Templated = ""
    password: Templated = ""


class WaitMqtt(PayloadWait, kw_only=True):
    """Waits for an MQTT message, but not a retained one. Stores as wait_udp, and topic."""

    example = {"host": "127.0.0.1", "topic": "lamp/#"}

    host: Annotated[str, about(sees="params", form=forms.host, min_length=1)]
    port: Port = 1883
    topic: Annotated[str, about("a filter", sees="params", form=forms.topic_filter, min_length=1)]
    username: Annotated[str, about(sees="setup")] = ""
    password: Annotated[str, about(sees="setup")] = ""
