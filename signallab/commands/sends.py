"""The workers that send and listen by hand. A protocol's own commands are in its folder."""

from typing import Annotated, Literal

from signallab.command_types import JobWork
from signallab.documents.fields import about
from signallab.documents.messages import Bind
from signallab.protocols.osc.parts import Transport
from signallab.protocols.udp.commands import Heard


class ServeSends(JobWork[None]):
    """The sender's task: answer single sends until stopped."""

    public = False
    worker = "workers.sender"
    kind = "sender"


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
