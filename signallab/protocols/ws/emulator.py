"""The document of the WebSocket server."""

from typing import Annotated

from signallab.documents import field_rules
from signallab.documents.emulators.base import MAX_PERIODIC, MAX_RULES, StreamEmulator
from signallab.documents.emulators.payloads import PayloadPeriodic, Sent
from signallab.documents.fields import about
from signallab.protocols.tcp.emulator import TcpRule


class WsEmulator(StreamEmulator, tag="ws"):
    """A WebSocket server on any path. `request` is as for tcp, with path, query and headers."""

    rules: Annotated[list[TcpRule], about(max_length=MAX_RULES)] = []
    greeting: Sent | None = None
    protocols: Annotated[
        list[Annotated[str, about(rule=field_rules.token)]],
        about("subprotocols, best first; default: the client's first", max_length=16),
    ] = []
    every: Annotated[list[PayloadPeriodic], about(max_length=MAX_PERIODIC)] = []
