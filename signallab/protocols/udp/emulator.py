"""The document of the UDP device."""

from typing import Annotated

from signallab.documents import field_rules
from signallab.documents.emulators.base import MAX_PERIODIC, MAX_RULES, BaseEmulator
from signallab.documents.emulators.payloads import PayloadPeriodic, PayloadRule
from signallab.documents.fields import about

ReplyTo = Annotated[
    str, about("default: the sender", scope="params", rule=field_rules.optional_target)
]
PeriodicTo = Annotated[
    str, about("default: the latest sender", scope="params", rule=field_rules.optional_target)
]


# A datagram that the device sends unasked, at a fixed interval.
class UdpPeriodic(PayloadPeriodic, kw_only=True):
    to: PeriodicTo = ""


# Matches datagrams by their bytes, and answers the sender or the address in `to`.
class UdpRule(PayloadRule):
    to: ReplyTo = ""


class UdpEmulator(BaseEmulator, tag="udp"):
    """`request` has text, match, hex, bytes, from."""

    rules: Annotated[list[UdpRule], about(max_length=MAX_RULES)] = []
    every: Annotated[list[UdpPeriodic], about(max_length=MAX_PERIODIC)] = []
