"""The node for plain TCP."""

from typing import Annotated

from signallab.documents.fields import about
from signallab.documents.messages import (
    Name,
    Payload,
    Port,
    Timeout,
)
from signallab.documents.nodes.base import Host, Send


class Tcp(Send):
    """Connects, writes, reads up to 1,024 bytes for 250 ms, and closes."""

    example = {"host": "127.0.0.1", "port": 7200, "payload": "PING\n"}

    host: Host
    port: Port
    payload: Payload = ""
    timeout_ms: Timeout = 4000
    variable: Annotated[Name, about("keeps the answer")] | None = None

    def sets(self, port: str) -> str | None:
        return None if self.load else self.variable
