"""OSC: datagrams whose reply is told by its address and arguments."""

from typing import Any

from signallab.documents.nodes import Osc
from workers.load.driver import Outgoing
from workers.load.drivers.udp import DatagramDriver, Reply
from workers.load.messages import Test
from workers.protocols import osc


class OscDriver(DatagramDriver[Osc]):
    def datagram(self, node: Osc) -> bytes:
        return osc.encode(node.address, node.args)

    def reply_test(self, node: Osc) -> Test:
        assert node.reply
        matches = osc.matcher(node.reply.address, node.reply.args)
        return lambda data: next(filter(matches, osc.decode(data) or ()), None)

    def kept(self, test: Test, reply: Reply) -> dict[str, Any]:
        message = test(reply.body)
        return {"address": message.address, "args": message.args, "from": reply.peer}

    def request_line(self, request: Outgoing) -> str:
        return super().request_line(request).partition("\0")[0]


DRIVER = OscDriver
