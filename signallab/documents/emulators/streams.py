"""The documents of the TCP device and the WebSocket server."""

from typing import Annotated

from signallab.documents.emulators.base import MAX_BODY, MAX_PERIODIC, MAX_RULES, StreamEmulator
from signallab.documents.emulators.payloads import PayloadPeriodic, PayloadRule
from signallab.documents.fields import about
from signallab.documents.framing import Delimiter, Framing


class TcpRule(PayloadRule):
    close: bool = False


class TcpEmulator(StreamEmulator, tag="tcp"):
    """`request` has text, match, hex, bytes, from."""

    rules: Annotated[list[TcpRule], about(max_length=MAX_RULES)] = []
    greeting: Annotated[str, about(sees="params", max_length=MAX_BODY)] = ""
    delimiter: Delimiter = "lf"
    framing: Annotated[Framing, about("instead of the delimiter")] | None = None
    every: Annotated[list[PayloadPeriodic], about(max_length=MAX_PERIODIC)] = []
