"""Nodes for UDP and OSC."""

from collections.abc import Iterator
from typing import Annotated

from signallab.documents import forms
from signallab.documents.fields import Part, about
from signallab.documents.messages import (
    ArgTests,
    Bind,
    Expectation,
    Name,
    OscArgs,
    Timeout,
)
from signallab.documents.nodes.base import (
    PayloadWait,
    Send,
    Wait,
)
from signallab.errors import Problem, problem

OscPattern = Annotated[str, about("a pattern", sees="run", form=forms.osc_pattern)]


class UdpReply(Expectation):
    """Sends from `bind` and waits there for the answer; silence fails the step."""

    bind: Bind = "0.0.0.0:0"
    variable: Name = "reply"


class OscReply(Part):
    """Sends from `bind` and waits there for the answer; silence fails the step."""

    address: OscPattern = "/*"
    args: ArgTests = []
    timeout_ms: Timeout = 2000
    bind: Bind = "0.0.0.0:0"
    variable: Name = "reply"


class Osc(Send):
    """Sends an OSC message over UDP."""

    example = {"target": "127.0.0.1:9000", "address": "/dim", "args": [{"type": "int", "value": 1}]}

    target: Annotated[str, about("host:port", sees="run", form=forms.target, min_length=1)]
    address: Annotated[str, about(sees="run", form=forms.osc_address, min_length=1)]
    args: OscArgs = []
    reply: OscReply | None = None

    def sets(self, port: str) -> str | None:
        return self.reply.variable if self.reply and not self.load else None


class Udp(Send):
    """Sends a datagram: `text` or `hex`."""

    example = {"target": "127.0.0.1:7100", "text": "STATE?", "reply": {"mode": "any"}}

    target: Annotated[
        str,
        about("host:port, or several with commas", sees="run", form=forms.targets, min_length=1),
    ]
    text: Annotated[str, about(sees="run", form=forms.datagram_text, accept=forms.json_as_text)] = (
        ""
    )
    hex: Annotated[str, about(sees="run", form=forms.datagram_hex)] = ""
    reply: UdpReply | None = None

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        if self.text and self.hex:
            yield problem("node.text_or_hex", field="hex")

    def sets(self, port: str) -> str | None:
        return self.reply.variable if self.reply and not self.load else None


class WaitOsc(Wait):
    """Waits for an OSC message. Stores address, args, from, ms."""

    example = {"bind": "127.0.0.1:9001", "address": "/pong"}

    bind: Bind
    address: OscPattern = "/*"
    args: ArgTests = []


class WaitUdp(PayloadWait):
    """Waits for a datagram. Stores text, hex, bytes, match, from, ms."""

    example = {"bind": "127.0.0.1:7101", "mode": "contains", "pattern": "ON"}

    bind: Bind
