"""Nodes for OSC."""

from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import unquote

from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.messages import Bind, Name, Timeout
from signallab.documents.nodes import Send, Wait
from signallab.network.addresses import parse_url
from signallab.problems import Problem, problem
from signallab.protocols.osc.parts import (
    ArgTests,
    Bundle,
    OscArgs,
    OwnAddress,
    TimeTag,
    Transport,
    messages_of,
    sending_faults,
)
from signallab.protocols.udp.nodes import Multicast
from signallab.templating import structured

OscPattern = Annotated[str, about("a pattern", scope="run", rule=field_rules.osc_pattern)]


class OscReply(Part):
    """Sends from `bind` and waits there for the answer; silence fails the step."""

    address: OscPattern = "/*"
    args: ArgTests = []
    timeout_ms: Timeout = 2000
    bind: Bind = "0.0.0.0:0"
    variable: Name = "reply"


class Osc(Send):
    """Sends an OSC message or bundle. A run keeps one TCP connection for each target."""

    schemes = ("osc",)
    example = {"target": "127.0.0.1:9000", "address": "/dim", "args": [{"type": "int", "value": 1}]}

    target: Annotated[str, about("host:port", scope="run", rule=field_rules.target, min_length=1)]
    address: OwnAddress = ""
    args: OscArgs = []
    reply: OscReply | None = None
    bundle: Bundle = []
    time_tag: TimeTag = ""
    transport: Transport = "udp"
    multicast: Multicast | None = None

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        yield from sending_faults(self)
        if self.transport != "udp" and self.reply and self.reply.bind != OscReply().bind:
            yield problem("osc.reply_bind", field="reply")

    @classmethod
    def from_url(cls, url: str, body: Any, given: dict[str, Any]) -> list[dict[str, Any]]:
        """The body is a JSON list of arguments, one JSON value, or else one string."""
        value = structured(body or "[]") if isinstance(body, str | None) else body
        args = value if isinstance(value, list) else [value]
        address = "/" + unquote(url.partition("://")[2].partition("/")[2])
        target = str(parse_url(url, *cls.schemes))
        return [{"type": "osc", "target": target, "address": address, "args": args} | given]

    def shown_target(self) -> str:
        return f"osc://{self.target}{messages_of(self)[0].address}"

    def sets(self, port: str) -> tuple[str, ...]:
        return (self.reply.variable,) if self.reply and not self.load else ()


class WaitOsc(Wait):
    """Waits for an OSC message. Stores address, args, from, ms, and a bundle's time_tag."""

    example = {"bind": "127.0.0.1:9001", "address": "/pong"}

    bind: Bind
    address: OscPattern = "/*"
    args: ArgTests = []
    transport: Transport = "udp"
