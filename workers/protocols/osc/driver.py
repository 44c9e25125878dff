"""OSC over UDP or TCP: packets whose reply is told by its address and arguments."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from signallab.errors import LabError
from signallab.network.addresses import Address, parse_target
from signallab.protocols.osc.nodes import Osc
from signallab.protocols.osc.parts import Transport, is_relative
from signallab.templating import Scope
from workers.engine.answers import Answer
from workers.engine.channel import Channel, Waiter
from workers.engine.connecting import open_channel
from workers.engine.context import Context
from workers.engine.endpoints import Endpoint, StreamEndpoint
from workers.engine.messages import MessageChannel, Question, Test
from workers.engine.observer import Observer
from workers.engine.outcomes import FAILED, OK
from workers.engine.user import Outgoing, User
from workers.protocols.osc import packets as osc
from workers.protocols.osc.tcp import Framing
from workers.protocols.osc.templates import packet_builder
from workers.protocols.udp.driver import DatagramDriver, Reply


class OscDriver(DatagramDriver):
    """Builds an osc node's messages and bundles.

    A relative time tag counts from the due time, or in a journey from the moment of sending.
    """

    #: The Unix time from which the tag of the packet that is being built counts.
    _due = 0.0

    def endpoint_for(self, node: Osc) -> Endpoint:
        if node.transport == "udp":
            return super().endpoint_for(node)
        return self.context.shared(OscDevice, parse_target(node.target), node.transport)

    def depends_on_user(self) -> bool:
        return is_relative(self.node.time_tag)

    def build(self, user: User) -> Outgoing:
        is_journey = not self.is_plain_load
        self._due = time.time() if is_journey else self._start + user.scope.due_s
        return super().build(user)

    def datagram(self, node: Osc) -> bytes:
        return osc.packet_of(node, self._due)

    def build_message(self, user: User) -> Any:
        if self._build_packet is None:
            return super().build_message(user)
        packet, limit = self._build_packet(user.scope), osc.largest_packet(self.node.transport)
        field = "bundle" if self.node.bundle else "args"
        return packet if len(packet) <= limit else osc.within(limit, packet, field)

    @cached_property
    def _build_packet(self) -> Callable[[Scope], bytes] | None:
        return packet_builder(self.node, self.varying, lambda: self._start)

    def reply_test(self, node: Osc) -> Test:
        assert node.reply
        matches = osc.matcher(node.reply.address, node.reply.args)
        return lambda data: next(filter(matches, osc.decode(data) or ()), None)

    def kept(self, test: Test, reply: Reply) -> dict[str, Any]:
        message: osc.Message = test(reply.body)
        return message.plain() | {"from": reply.peer}

    def request_line(self, request: Outgoing) -> str:
        messages = osc.decode(getattr(request.message, "data", request.message)) or ()
        return ", ".join(each.address for each in messages)[:256]

    @cached_property
    def _start(self) -> float:
        """When the load began, in Unix seconds."""
        return time.time() - time.perf_counter() + self.observer.start


class OscDevice(StreamEndpoint):
    """A device that takes OSC over TCP. Each user has a connection to it."""

    field = ("target",)

    def __init__(self, context: Context, address: Address, transport: Transport) -> None:
        super().__init__(context, address)
        self._transport = transport

    async def connect(self, user: User) -> Channel:
        def make() -> OscChannel:
            return OscChannel(self.observer, self._transport, str(self.address))

        return await open_channel(await self.route(), make, self.context)


class OscChannel(MessageChannel):
    """One TCP connection."""

    def __init__(self, observer: Observer, transport: Transport, peer: str) -> None:
        super().__init__(observer)
        self._framing = Framing(transport)
        self._peer = peer

    def send(self, message: Question | bytes, waiter: Waiter) -> Answer | None:
        packet, test = (
            (message, None) if isinstance(message, bytes) else (message.data, message.test)
        )
        return super().send(Question(self._framing.wrap(packet), test), waiter)

    def data_received(self, data: bytes) -> None:
        try:
            self.messages_received(list(self._framing.feed(data)))
        except LabError as error:
            self.fail(Answer(FAILED, error=error.problem))

    def deliver(self, answer: Answer) -> None:
        if answer.outcome == OK:
            answer = Reply(answer.body, self._peer)
        super().deliver(answer)


DRIVERS = {"osc": OscDriver}
