"""The document of the MQTT broker."""

from collections.abc import Iterator
from typing import Annotated

from signallab.documents import field_rules
from signallab.documents.emulators.base import (
    MAX_BODY,
    MAX_FOLLOW_UPS,
    MAX_PERIODIC,
    MAX_RULES,
    Body,
    DeviceRule,
    FollowUp,
    Periodic,
    RulePattern,
    StreamEmulator,
)
from signallab.documents.fields import Part, about
from signallab.documents.messages import Qos
from signallab.problems import Problem
from signallab.protocols.mqtt.parts import payload_faults
from signallab.templating.matching import Mode


# A message that the broker holds from its start, for whoever subscribes to its topic.
class Retained(Part):
    topic: Annotated[str, about(scope="params", rule=field_rules.topic)]
    payload: Annotated[
        str, about(scope="params", accept=field_rules.json_as_text, max_length=MAX_BODY)
    ] = ""
    hex: Annotated[
        str, about(scope="params", rule=field_rules.hex_text, max_length=3 * MAX_BODY)
    ] = ""
    qos: Qos = 0

    def faults(self) -> Iterator[Problem]:
        return payload_faults(self)


# A message that the broker itself publishes: as a reply, as a follow-up or periodically.
class MqttAnswer(Part):
    topic: Annotated[str, about(scope="request", rule=field_rules.topic)]
    payload: Body = ""
    hex: Annotated[
        str, about(scope="request", rule=field_rules.hex_text, max_length=3 * MAX_BODY)
    ] = ""
    qos: Qos = 0
    retain: bool = False

    def faults(self) -> Iterator[Problem]:
        return payload_faults(self)


# What an MQTT rule does some time after its reply, such as publishing another message.
class MqttFollowUp(FollowUp):
    send: MqttAnswer | None = None


# A message that the broker publishes unasked, at a fixed interval.
class MqttPeriodic(Periodic, kw_only=True):
    send: MqttAnswer


# Matches published messages by topic filter and payload, and says how to answer them.
class MqttRule(DeviceRule):
    topic: Annotated[str, about("a filter", scope="params", rule=field_rules.topic_filter)]
    mode: Mode = "any"
    pattern: RulePattern = ""
    reply: MqttAnswer | None = None
    then: Annotated[list[MqttFollowUp], about(max_length=MAX_FOLLOW_UPS)] = []


class MqttEmulator(StreamEmulator, tag="mqtt"):
    """3.1.1 and 5, and WebSocket on the same port. `request` has topic, levels, payload, hex,
    json, match, qos, retain, properties, client, from."""

    username: Annotated[str, about("empty: anyone", scope="params")] = ""
    password: Annotated[str, about(scope="params")] = ""
    retained: Annotated[list[Retained], about(max_length=64)] = []
    rules: Annotated[list[MqttRule], about(max_length=MAX_RULES)] = []
    every: Annotated[list[MqttPeriodic], about(max_length=MAX_PERIODIC)] = []
