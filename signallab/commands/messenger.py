"""The Signal messenger connection. A lab host's clients are offered none of it."""

from typing import Any

from msgspec import Struct

from signallab.command_types import JobQuery, JobStart
from signallab.problems import Problem
from signallab.results.events import Event
from signallab.settings import MessengerSettings


class MessengerStart(JobStart):
    """Keep a connection to signal-cli. The job is ready without waiting for signal-cli."""

    public = False
    worker = "workers.messenger.job"
    kind = "messenger"

    settings: MessengerSettings


class MessengerCall(JobQuery[Any]):
    """One JSON-RPC request, which is never sent twice. The reply is its result."""

    public = False
    kind = "messenger"

    method: str
    params: dict[str, Any]


class Mail(Struct):
    """Envelopes are numbered from 0. These begin at `first`, and `total` have come in all."""

    first: int
    total: int
    envelopes: list[Any]
    #: Why signal-cli is not connected, while reconnecting may still succeed.
    trouble: Problem | None = None


class MessengerRead(JobQuery[Mail]):
    """The envelopes from number `taken` on. Only earlier ones are dropped, so none can be lost."""

    public = False
    kind = "messenger"

    taken: int
    wait_s: float


class MessengerWatch(JobQuery[None]):
    """Stream MessageCame until cancelled, or until signal-cli is given up."""

    public = False
    kind = "messenger"


class MessageCame(Event):
    """Someone wrote or edited a message. It holds nothing, so the doorbell has nothing to leak."""
