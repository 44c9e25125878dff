"""Single OSC messages."""

from collections.abc import Iterator
from typing import Annotated

from signallab.command_types import SingleSend
from signallab.documents import field_rules
from signallab.documents.fields import about
from signallab.problems import Problem
from signallab.protocols.osc.parts import (
    Bundle,
    OscArgs,
    OwnAddress,
    TimeTag,
    Transport,
    sending_faults,
)
from signallab.protocols.udp.nodes import Multicast


class OscSend(SingleSend[int]):
    """Send one OSC message or bundle. The reply is its size in bytes."""

    target: Annotated[str, about("host:port", rule=field_rules.target)]
    address: OwnAddress = ""
    args: OscArgs = []
    bundle: Bundle = []
    time_tag: TimeTag = ""
    transport: Transport = "udp"
    multicast: Multicast | None = None

    def faults(self) -> Iterator[Problem]:
        return sending_faults(self)
