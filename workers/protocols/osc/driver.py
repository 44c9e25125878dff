"""OSC over UDP or TCP. A reply is recognised by its address and arguments."""

import time

from signallab.network.addresses import parse_target
from signallab.protocols.osc.nodes import Osc, OscReply
from signallab.protocols.osc.parts import is_relative
from signallab.templating import Scope
from signallab.text import cut
from workers.engine.endpoints import Endpoint
from workers.engine.inbox import Test
from workers.engine.user import Outgoing, Tracer
from workers.protocols.osc import packets as osc
from workers.protocols.osc.plan import PacketPlan
from workers.protocols.osc.tcp import TIMEOUT_S, OscDevice
from workers.protocols.udp.channel import data_of
from workers.protocols.udp.driver import DatagramDriver


class OscDriver(DatagramDriver):
    """Sends an osc node's messages and bundles."""

    packet_fields = ("address", "args", "bundle", "time_tag")
    #: The Unix time from which the node's due times count.
    _origin = 0.0

    def prepare(self) -> None:
        super().prepare()
        self._plan = PacketPlan(self.planned, self._due_time)
        if self.node.transport != "udp" and not self.node.reply:
            self.timeout_s = TIMEOUT_S

    def packet(self, scope: Scope) -> bytes:
        return self._plan.render(scope)

    def endpoint_for(self, node: Osc) -> Endpoint:
        if node.transport == "udp":
            return super().endpoint_for(node)
        return self.context.shared(OscDevice, parse_target(node.target), node.transport)

    def depends_on_user(self) -> bool:
        return is_relative(self.node.time_tag)

    def reply_test(self, reply: OscReply) -> Test:
        return osc.osc_test(reply.address, reply.args)

    def report_sent(self, tracer: Tracer, packet: bytes, target: str) -> None:
        tracer.note("step.osc", {"address": cut(_addresses(packet)), "target": target})

    def request_line(self, request: Outgoing) -> str:
        return _addresses(data_of(request.message))[:256]

    def _due_time(self, scope: Scope) -> float:
        """The Unix time from which a relative time tag counts: the due time, not the send time.

        That keeps our jitter out of the tags. A journey's steps have no due time, and use the
        present.
        """
        if self.is_plain_load:
            self._origin = self._origin or time.time() - time.perf_counter() + self.observer.start
        elif scope.user or not scope.due_s or not self._origin:
            self._origin = time.time() - scope.due_s
        return self._origin + scope.due_s


def _addresses(packet: bytes) -> str:
    return ", ".join(each.address for each in osc.decode(packet) or ())


DRIVERS = {"osc": OscDriver}
