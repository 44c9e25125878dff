"""Single datagrams, and what a listener heard."""

from typing import Annotated, Any, Literal

from msgspec import Struct

from signallab.command_types import SingleSend
from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.messages import HexPayload, TextPayload
from signallab.protocols.udp.nodes import Multicast
from signallab.results.events import Event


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
