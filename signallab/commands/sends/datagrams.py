"""Single OSC messages and datagrams, and listening by hand."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Struct

from signallab.commands.base import JobWork, SingleSend
from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.messages import Bind, HexPayload, OscArgs, TextPayload
from signallab.documents.osc import (
    Bundle,
    Multicast,
    OwnAddress,
    TimeTag,
    Transport,
    sending_faults,
)
from signallab.problems import Problem
from signallab.results.events import Event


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


class BroadcastConfig(Part, kw_only=True):
    """One UDP payload, and the targets that each get a copy of it."""

    mode: Literal["list"] = "list"
    target: Annotated[str, about("host:port, or several with commas", rule=field_rules.targets)]
    payload: TextPayload | HexPayload
    multicast: Multicast | None = None


class BroadcastResult(Struct):
    """How many datagrams and bytes went out, to which addresses, and how many sends failed."""

    targets: int
    packets: int
    bytes: int
    errors: int
    resolved: list[str]
    summary: str


class BroadcastSend(SingleSend[BroadcastResult]):
    """Send one datagram to each target."""

    config: BroadcastConfig


#: {ms, from, osc: [{address, args: [{type, value}]}]} or {ms, from, bytes, text, hex}.
Datagram = dict[str, Any]


class DatagramHeard(Event):
    """Passes on one datagram as it arrives, while the listening continues."""

    datagram: Datagram


class Heard(Struct):
    """All the datagrams that a listener collected, and the address that it was bound to."""

    received: list[Datagram]
    local: str


class Listen(JobWork[Heard]):
    """Collect datagrams until `seconds` have passed or `max` have come."""

    public = False
    worker = "workers.listener"
    kind = "listener"

    bind: Bind
    protocol: Literal["osc", "udp"] = "osc"
    seconds: Annotated[float, about(ge=0.1, le=60)] = 5
    max: Annotated[int, about(ge=1, le=1000)] = 100
    groups: Annotated[list[str], about("multicast groups to join", max_length=20)] = []
    transport: Transport = "udp"

    def label(self) -> str:
        return f"{self.protocol} {self.bind}"
