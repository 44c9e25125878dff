"""Nodes for UDP."""

from collections.abc import Iterator
from typing import Annotated, Any

from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.messages import Bind, Expectation, Name
from signallab.documents.nodes import PayloadWait, Send
from signallab.network.addresses import parse_url
from signallab.problems import Problem, problem


class Multicast(Part):
    """How a datagram to a multicast group leaves."""

    interface: Annotated[
        str,
        about("its name or IPv4 address", scope="run", accept=field_rules.trimmed, max_length=100),
    ] = ""
    ttl: Annotated[int, about("0: this machine; 1: this network", ge=0, le=255)] = 1


class UdpReply(Expectation):
    """Sends from `bind` and waits there for the answer; silence fails the step."""

    bind: Bind = "0.0.0.0:0"
    variable: Name = "reply"


class Udp(Send):
    """Sends a datagram: `text` or `hex`."""

    schemes = ("udp",)
    example = {"target": "127.0.0.1:7100", "text": "STATE?", "reply": {"mode": "any"}}

    target: Annotated[
        str,
        about(
            "host:port, or several with commas", scope="run", rule=field_rules.targets, min_length=1
        ),
    ]
    text: Annotated[
        str, about(scope="run", rule=field_rules.datagram_text, accept=field_rules.json_as_text)
    ] = ""
    hex: Annotated[str, about(scope="run", rule=field_rules.datagram_hex)] = ""
    reply: UdpReply | None = None
    multicast: Multicast | None = None

    @classmethod
    def from_url(cls, url: str, body: Any, given: dict[str, Any]) -> list[dict[str, Any]]:
        target = str(parse_url(url, *cls.schemes))
        return [{"type": "udp", "target": target, "text": body or ""} | given]

    def shown_target(self) -> str:
        return f"udp://{self.target}"

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        if self.text and self.hex:
            yield problem("node.text_or_hex", field="hex")

    def sets(self, port: str) -> tuple[str, ...]:
        return (self.reply.variable,) if self.reply and not self.load else ()


class WaitUdp(PayloadWait):
    """Waits for a datagram. Stores text, hex, bytes, match, from, ms."""

    example = {"bind": "127.0.0.1:7101", "mode": "contains", "pattern": "ON"}

    bind: Bind
