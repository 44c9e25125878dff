"""What carries requests: one connection of one protocol, which knows nothing of users."""

from typing import Any

from workers.engine.answers import Answer, BodySink
from workers.engine.observer import Observer
from workers.engine.outcomes import RESET
from workers.engine.transport import Receiver, Transport


class Waiter:
    """Whoever awaits the end of a request."""

    def __init__(self) -> None:
        #: How much of its wait was spent in this process. That is left out of the latency.
        self.own_s = 0.0

    def resume(self, value: Any) -> None:
        """Call it exactly once for a request, and never from within `Channel.send`."""
        raise NotImplementedError

    def body_sink(self, answer: Answer) -> BodySink:
        """What takes the body of this answer, whose head has come."""
        raise NotImplementedError

    def allow(self, seconds: float) -> None:
        """The request has left, and its answer has a time-out of its own that begins now."""


class Channel(Receiver):
    """Carries one request at a time. One that carries many overrides `send`, `abandon` and
    `release`, and keeps its own table of waiters."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        #: False once it can take no further request. Its user then asks for a new one.
        self.is_open = False
        self.waiter: Waiter | None = None
        self.transport: Transport
        #: How long opening it waited for the network and the server, or -1 if that is not known.
        self.setup_s = -1.0

    def send(self, message: Any, waiter: Waiter) -> Answer | None:
        """Begin a request. If it has ended already, return its answer instead of resuming."""
        self.waiter = waiter
        self.transport.write(message)
        return None

    def abandon(self, waiter: Waiter) -> None:
        """The request has been given up. Its late answer must never count for another one."""
        self.waiter = None
        self.close()

    def release(self) -> None:
        """Its user is done with it, so close it in the orderly way of its protocol."""
        self.waiter = None
        if self.is_open:
            self.is_open = False
            self.transport.close()

    async def parted(self) -> None:
        """After `release`: wait until the peer has said goodbye too, if the protocol has it so."""

    def close(self) -> None:
        self.is_open = False
        self.transport.abort()

    def deliver(self, answer: Answer) -> None:
        """End the request under way, if there is one."""
        waiter = self.waiter
        if waiter is not None:
            self.waiter = None
            waiter.resume(answer)

    def arrived(self) -> float:
        """When the bytes that were read last reached this machine."""
        return self.transport.socket.arrived

    def deliver_arrived(self, answer: Answer) -> None:
        """As `deliver`, for an answer whose last bytes have just been read."""
        answer.ended = self.arrived()
        self.deliver(answer)

    def fail(self, answer: Answer) -> None:
        """Give up the connection, and with it the request under way."""
        self.close()
        self.deliver(answer)

    def connection_made(self, transport: Transport) -> None:
        self.transport = transport
        self.is_open = True
        transport.resume_reading()

    def pause_writing(self) -> None:
        """The request did not fit into one write, so our own delays now add to its latency."""
        self.observer.counts()["timed_by_reading"] += 1

    def stand_by(self) -> None:
        """Called if it was opened before the load began, and may lie idle for a long time."""

    def leaving(self, written: float, now: float) -> None:
        if self.waiter is not None:
            self.waiter.own_s += now - written

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_open = False
        self.deliver(Answer(RESET))
