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
from workers.load.answers import FAILED, OK, Answer
from workers.load.channel import Channel, Waiter, open_channel
from workers.load.driver import Endpoint, Outgoing, StreamEndpoint
from workers.load.drivers.udp import DatagramDriver, Reply
from workers.load.messages import MessageChannel, Question, Test
from workers.load.recorder import Recorder
from workers.load.setting import Setting
from workers.load.user import User
from workers.protocols import osc
from workers.protocols.osc_tcp import Framing
from workers.protocols.osc_templates import packet_builder


class OscDriver(DatagramDriver[Osc]):
    """Builds an osc node's messages and bundles.

    A relative time tag counts from the due time, or in a journey from the moment of sending.
    """

    #: The Unix time from which the tag of the packet that is being built counts.
    _due = 0.0

    def endpoint_for(self, node: Osc) -> Endpoint:
        if node.transport == "udp":
            return super().endpoint_for(node)
        return self.setting.shared(OscDevice, parse_target(node.target), node.transport)

    def depends_on_user(self) -> bool:
        return is_relative(self.node.time_tag)

    def build(self, user: User) -> Outgoing:
        is_journey = self.plan.is_journey
        self._due = time.time() if is_journey else self._start + user.scope.due_s
        return super().build(user)

    def datagram(self, node: Osc) -> bytes:
        return osc.packet_of(node, self._due)

    def message_builder(self, user: User) -> Callable[[Scope], bytes]:
        quick = packet_builder(self.node, self.varying, lambda: self._start)
        if quick is None:
            return super().message_builder(user)
        limit = osc.largest_packet(self.node.transport)
        field = "bundle" if self.node.bundle else "args"

        def build(scope: Scope) -> bytes:
            packet = quick(scope)
            return packet if len(packet) <= limit else osc.within(limit, packet, field)

        return build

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
        return time.time() - time.perf_counter() + self.recorder.start


class OscDevice(StreamEndpoint):
    """A device that takes OSC over TCP. Each user has a connection to it."""

    field = ("target",)

    def __init__(self, setting: Setting, address: Address, transport: Transport) -> None:
        super().__init__(setting, address)
        self._transport = transport

    async def connect(self, user: User) -> Channel:
        def make() -> OscChannel:
            return OscChannel(self.recorder, self._transport, str(self.address))

        return await open_channel(await self.route(), make, self.recorder)


class OscChannel(MessageChannel):
    """One TCP connection."""

    def __init__(self, recorder: Recorder, transport: Transport, peer: str) -> None:
        super().__init__(recorder)
        self._framing = Framing(transport)
        self._peer = peer

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        # A packet counts as sent only once the system has it, so the load's end cannot lose it.
        transport.set_write_buffer_limits(0)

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
            answer = Reply(OK, answer.body, len(answer.body), peer=self._peer)
        super().deliver(answer)


DRIVER = OscDriver
