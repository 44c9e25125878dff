"""The node for plain TCP."""

from collections.abc import Iterator
from typing import Annotated, Any

from signallab.documents import field_rules
from signallab.documents.emulators.base import switched
from signallab.documents.fields import about
from signallab.documents.framing import Delimiter, Framing
from signallab.documents.messages import Expectation, Name, Payload, Port, Timeout
from signallab.documents.nodes import Host, Send
from signallab.documents.tls import Tls
from signallab.network.addresses import Address, parse_url
from signallab.problems import Problem, problem
from signallab.text import as_text


class TcpReply(Expectation):
    """Waits for an answer that matches; silence fails the step."""

    delimiter: Annotated[Delimiter, about("ends it; none: it ends once it matches")] = "none"
    framing: Annotated[Framing, about("ends it instead; default: the node's")] | None = None
    variable: Name = "reply"


class Tcp(Send):
    """Connects, writes `payload` or `hex`, and closes. Without `reply` it reads for 250 ms."""

    schemes = ("tcp",)
    example = {
        "host": "127.0.0.1",
        "port": 7200,
        "payload": "PING\n",
        "reply": {"delimiter": "lf"},
    }

    host: Host
    port: Port
    payload: Payload = ""
    timeout_ms: Annotated[Timeout, about("to connect and write")] = 4000
    variable: Annotated[Name, about("keeps the answer")] | None = None
    hex: Annotated[str, about(scope="run", rule=field_rules.hex_text)] = ""
    framing: Annotated[Framing, about("of what is sent, and of the reply")] | None = None
    reply: TcpReply | None = None
    tls: Annotated[Tls, about("true, or its options", accept=switched)] | None = None
    connection: Annotated[
        str, about("a name: nodes that give it share one open connection", max_length=200)
    ] = ""
    close: Annotated[bool, about("ends the named connection after this step")] = False

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        if self.payload and self.hex:
            yield problem("node.text_or_hex", field="hex")

    @classmethod
    def from_url(cls, url: str, body: Any, given: dict[str, Any]) -> list[dict[str, Any]]:
        """The body is sent as a line, and a reply is read up to the end of its line."""
        text = "" if body is None else as_text(body)
        payload = text if text.endswith(("\n", "\r")) else f"{text}\n"
        node = {"type": "tcp", **parse_url(url, *cls.schemes)._asdict(), "payload": payload}
        if "reply" in given:
            given = given | {"reply": {"delimiter": "lf"} | given["reply"]}
        return [node | given]

    def shown_target(self) -> str:
        return f"tcp://{Address(self.host, self.port)}"

    @property
    def kept_as(self) -> str | None:
        """The variable that holds the answer."""
        return self.variable or (self.reply.variable if self.reply else None)

    def sets(self, port: str) -> tuple[str, ...]:
        return (self.kept_as,) if self.kept_as and not self.load else ()
