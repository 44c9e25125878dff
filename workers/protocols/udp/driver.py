"""UDP: datagrams that are only sent, and those that await a reply."""

from typing import Any, cast

from msgspec.structs import replace

from signallab.documents.field_rules import MAX_DATAGRAM
from signallab.documents.rendering import Field, filler
from signallab.network.addresses import parse_bind
from signallab.problems import Problem
from signallab.templating.hexadecimal import from_hex
from signallab.templating.scope import Scope
from signallab.text import cut
from workers.engine.answers import Answer
from workers.engine.driver import Batcher, Driver
from workers.engine.endpoints import Endpoint, packed
from workers.engine.inbox import Test, payload_test
from workers.engine.user import Outgoing, Tracer, User
from workers.protocols.udp.channel import PacketQuery, PacketReply, RunReply
from workers.protocols.udp.sockets import SendingSockets
from workers.protocols.udp.targets import DatagramBatcher, Targets

#: The time that a step which runs once has for lookups and sending, besides its reply's.
_SENDING_S = 60


class DatagramDriver(Driver):
    """What the udp and osc drivers share."""

    endpoint_fields = ("target", "multicast")
    #: The node's fields that its packet is made of.
    packet_fields = cast(tuple[str, ...], ())

    def packet(self, scope: Scope) -> bytes:
        """A hot path."""
        raise NotImplementedError

    def reply_test(self, reply: Any) -> Test:
        raise NotImplementedError

    def report_sent(self, tracer: Tracer, packet: bytes, target: str) -> None:
        raise NotImplementedError

    def prepare(self) -> None:
        context, reply = self.context, self.node.reply
        self.render = filler(replace(self.planned, **dict.fromkeys(self.packet_fields)))
        is_test_fixed = reply and not any([text.path[0] == "reply" for text in self.varying])  # noqa: C419
        self._fixed_test = self.reply_test(reply) if is_test_fixed else None
        self._run_port = context.run_ports.get(self.node.id)
        self._source = None
        self.is_timed = reply is not None
        if context.plan is not None:
            self.timeout_s = reply.timeout_ms / 1000 if reply else self.timeout_s
            return
        self.timeout_s = _SENDING_S + (reply.timeout_ms / 1000 if reply else 0)
        sockets = SendingSockets()
        context.closers.append(sockets.close)
        self._source = (self._run_port or sockets).socket_for

    def endpoint_for(self, node: Any) -> Endpoint:
        bind = parse_bind(node.reply.bind) if node.reply else None
        return self.context.shared(Targets, node.target, packed(node.multicast), bind, self._source)

    def message(self, node: Any) -> Any:
        return self._message(node, self.packet(self.context.scope()))

    def build(self, user: User) -> Outgoing:
        node = self.render(user.scope)
        message = self._message(node, self.packet(user.scope))
        return Outgoing(self.endpoint or self.endpoint_for(node), message)

    def build_message(self, user: User) -> Any:
        return self.packet(user.scope)

    def keep(self, user: User, request: Outgoing, answer: Answer) -> None:
        if isinstance(answer, PacketReply):
            user.keep(self.node.reply.variable, answer.value | {"ms": answer.latency_ms})

    def report(self, tracer: Tracer, request: Outgoing, answer: Any) -> None:
        if isinstance(answer, RunReply):
            tracer.note("step.received", answer.facts)
        else:
            self.report_sent(tracer, request.message, cut(", ".join(map(str, answer.targets))))

    def problem(self, request: Outgoing, answer: Answer) -> Problem:
        if isinstance(answer, RunReply) and answer.error:
            return answer.error  # The packet has left, so `target` is not at fault.
        return Driver.problem(self, request, answer)

    def batcher(self) -> Batcher | None:
        if isinstance(self.endpoint, Targets) and not self.node.reply:
            return DatagramBatcher(self.endpoint)
        return None

    def _message(self, node: Any, packet: bytes) -> PacketQuery | bytes:
        if node.reply is None:
            return packet
        return PacketQuery(packet, self._fixed_test or self.reply_test(node.reply), self._run_port)


class UdpDriver(DatagramDriver):
    """Sends a udp node's text or bytes."""

    packet_fields = ("text", "hex")

    def prepare(self) -> None:
        DatagramDriver.prepare(self)
        text, digits = self.planned.text, self.planned.hex
        self._text = text if isinstance(text, Field) else None
        self._digits = digits if isinstance(digits, Field) else None
        if self._text is None and self._digits is None:
            self._data: bytes = from_hex(digits) if digits else text.encode()

    def packet(self, scope: Scope) -> bytes:
        if self._text is None:
            return self._data if self._digits is None else from_hex(self._digits.render(scope))
        data = self._text.render_bytes(scope)
        if len(data) > MAX_DATAGRAM:
            self._text.check(data)
        return data

    def reply_test(self, reply: Any) -> Test:
        return payload_test(reply.mode, reply.pattern)

    def report_sent(self, tracer: Tracer, packet: bytes, target: str) -> None:
        tracer.note("step.sent", {"count": len(packet), "target": target})


DRIVERS = {"udp": UdpDriver}
