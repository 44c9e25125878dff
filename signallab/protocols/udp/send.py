"""The options of a single datagram."""

from collections.abc import Iterator
from typing import Annotated

from signallab.documents.messages import HexPayload, Payload, TextPayload
from signallab.problems import Problem, problem
from signallab.protocols.sending import HEX, TEXT, SendOptions
from signallab.protocols.udp.commands import BroadcastConfig, BroadcastSend
from signallab.protocols.udp.nodes import Udp


class UdpOptions(SendOptions, kw_only=True):
    """Send one UDP datagram, given as text or hex. Nothing confirms its arrival."""

    summary = "Send one datagram."
    node = Udp
    left_out = ("reply",)
    positional = {"target": "HOST:PORT"}
    may_be_empty = ("text", "hex")

    # Unlike the node's, these have no default, so that an empty datagram is sent only on purpose.
    text: Annotated[Payload | None, TEXT] = None
    hex: Annotated[str | None, HEX] = None

    def faults(self) -> Iterator[Problem]:
        if (self.text and self.hex) or (self.text is None and self.hex is None):
            yield problem("command.one_of", names=["text", "hex"])

    def command(self) -> BroadcastSend:
        payload = HexPayload(self.hex) if self.hex else TextPayload(self.text or "")
        return BroadcastSend(self.build(BroadcastConfig, mode="list", payload=payload))
