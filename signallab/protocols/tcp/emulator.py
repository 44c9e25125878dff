"""The document of the TCP device."""

from typing import Annotated

from signallab.documents.emulators.base import MAX_PERIODIC, MAX_RULES, StreamEmulator
from signallab.documents.emulators.payloads import PayloadPeriodic, PayloadRule, Sent
from signallab.documents.fields import about
from signallab.documents.framing import Delimiter, Framing


# A rule of the TCP device, which may also close the connection after its reply.
class TcpRule(PayloadRule):
    close: bool = False


class TcpEmulator(StreamEmulator, tag="tcp"):
    """`request` has text, json, match, groups, hex, bytes, from."""

    rules: Annotated[list[TcpRule], about(max_length=MAX_RULES)] = []
    greeting: Sent | None = None
    delimiter: Delimiter = "lf"
    framing: Annotated[Framing, about("instead of the delimiter")] | None = None
    every: Annotated[list[PayloadPeriodic], about(max_length=MAX_PERIODIC)] = []
