import asyncio
import errno
import socket
import sys
import time
from contextlib import closing

import pytest

from signallab.network.addresses import Address
from signallab.settings import EngineOptions
from tests.engines import PATIENCE_S
from workers.engine.channel import Waiter
from workers.engine.context import Context
from workers.engine.endpoints import packed
from workers.engine.inbox import payload_test
from workers.engine.system import clock
from workers.protocols.udp.channel import DatagramChannel, PacketQuery
from workers.protocols.udp.targets import Targets


class Awaiting(Waiter):
    def __init__(self):
        super().__init__()
        self.answer = asyncio.get_running_loop().create_future()

    def resume(self, value):
        self.answer.set_result(value)


class Faulty(socket.socket):
    """Each send fails with the next of its `errors`, unless that is 0."""

    def sendto(self, *arguments):
        if number := self.errors.pop(0):
            raise OSError(number, "as the test wants")
        return super().sendto(*arguments)


def test_a_full_buffer_is_waited_out_and_a_failure_spares_the_other_targets(udp, tmp_path):
    receiver, _ = udp
    target = Address.of(receiver.getsockname())

    async def send():
        with Faulty(type=socket.SOCK_DGRAM) as own:
            own.errors = [0, errno.EAGAIN, errno.EHOSTUNREACH, errno.EAGAIN, 0]
            context, waiter = Context(EngineOptions(data_dir=str(tmp_path))), Awaiting()
            channel = DatagramChannel(context, [target] * 3, {target: []}, lambda _: own)
            assert channel.send(b"on", waiter) is None
            return await asyncio.wait_for(waiter.answer, PATIENCE_S), own.errors

    sent, left = asyncio.run(send())
    assert (list(sent.failures), sent.error.code, left) == ([1], "transport.unreachable", [])
    assert [receiver.recv(9) for _ in range(2)] == [b"on", b"on"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux stamps packets")
def test_a_reply_under_load_ends_when_it_arrived_and_not_when_it_was_read(udp, tmp_path):
    device, target = udp

    async def ask():
        targets = Targets(
            Context(EngineOptions(data_dir=str(tmp_path))), target, packed(None), None, None
        )
        with closing(await targets.connect(None)) as channel:
            await asyncio.sleep(0.05)  # Linux turns its stamps on in the background.
            waiter = Awaiting()
            channel.send(PacketQuery(b"?", payload_test("any", ""), None), waiter)
            device.sendto(b"!", device.recvfrom(9)[1])
            answered = clock()
            time.sleep(0.1)
            return answered, await asyncio.wait_for(waiter.answer, PATIENCE_S)

    answered, reply = asyncio.run(ask())
    assert (reply.body, reply.value["from"]) == (b"!", target)
    assert reply.ended < answered + 0.05
