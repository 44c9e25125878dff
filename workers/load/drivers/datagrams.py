"""UDP and OSC: datagrams that are only paced, or one socket for each reply that is awaited."""

import asyncio
import errno
import socket
import struct
from collections.abc import Callable
from operator import length_hint

from msgspec.structs import replace

from signallab.addresses import Address, parse_bind, parse_targets
from signallab.documents.nodes import Osc, OscReply, Udp, UdpReply
from signallab.errors import LabError, located, problem
from signallab.matching import payload_matcher
from signallab.text import from_hex
from workers.load.driver import Connection, OneWayDriver
from workers.load.recorder import SENT, TIMEOUT
from workers.protocols import osc
from workers.protocols.network import bound_socket, family_of, transport_errors
from workers.protocols.udp import destination

#: How many given-up ports are avoided, since a late reply may still come to them.
_RETIRED = 8192
#: How long a send may wait for room in the system's buffer.
_SEND_S = 0.05
_BIND = ("reply", "bind")

Test = Callable[[bytes], bool]


class Question(bytes):
    """A datagram with the test of its reply, which `vary` may change too."""

    is_reply: Test


class DatagramDriver(OneWayDriver[Udp | Osc]):
    async def prepare(self) -> None:
        node, reply = self.node, self.node.reply
        self._targets = [await self.resolved(each, "target") for each in parse_targets(node.target)]
        self._sockets: list[socket.socket] = []
        self.retired: dict[int, None] = {}
        self.timeout_s = reply.timeout_ms / 1000 if reply else None
        self.build = payload = self._osc(node) if isinstance(node, Osc) else self._udp(node)
        if reply:
            if len(self._targets) > 1:
                raise LabError("load.one_target", field="target")
            with located(field=_BIND):
                self._reply_host = self._own_host(parse_bind(reply.bind))
            test = self._osc_test(reply) if isinstance(reply, OscReply) else self._udp_test(reply)

            def question() -> bytes:
                asked = Question(payload())
                asked.is_reply = test()
                return asked

            self.build = question

    async def open(self, connections: int) -> None:
        for target in self._targets:
            with transport_errors(target):
                self._sockets.append(own := _socket_for(target))
                own.connect(target)
                # Blocking in the system is much cheaper than a poll before each send.
                limit = struct.pack("ll", 0, round(_SEND_S * 1e6))
                own.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)

    def send(self, messages: list[bytes]) -> list[int]:
        """A hot path. Each message goes to every target, and fails if one send does."""
        outcomes = [SENT] * len(messages)
        for own in self._sockets:
            left, send = iter(messages), own.send
            while True:
                try:
                    for message in left:
                        send(message)
                    break
                except BlockingIOError:  # The link is stuck, and the rest would only wait too.
                    unsent = 1 + length_hint(left)
                    outcomes[-unsent:] = [TIMEOUT] * unsent
                    break
                except OSError as error:
                    outcomes[-1 - length_hint(left)] = self.failure(error)
        return outcomes

    def close(self) -> None:
        for own in self._sockets:
            own.close()

    async def connect(self) -> Connection:
        target = self._targets[0]
        for _ in range(100):
            own = _socket_for(target)
            try:
                own.bind((self._reply_host, 0))
            except OSError:
                own.close()
                raise
            if own.getsockname()[1] not in self.retired:
                return ReplySocket(self, own, target)
            own.close()
        raise OSError(errno.EADDRINUSE, "every free port awaits a late reply")

    def _own_host(self, bind: Address) -> str:
        """Checked now, since under load a wrong one would look like a lack of ports."""
        if bind.port:
            self.recorder.warn(problem("load.own_ports", field=_BIND))
        if bind.host in ("0.0.0.0", "::"):
            return ""
        with bound_socket(Address(bind.host, 0), socket.SOCK_DGRAM) as trial:
            destination(trial, self._targets[0])
        return bind.host

    def _udp(self, node: Udp) -> Callable[[], bytes]:
        text, digits = self.text(node.text, "text"), self.text(node.hex, "hex")
        return (lambda: from_hex(digits())) if node.hex else lambda: text().encode()

    def _osc(self, node: Osc) -> Callable[[], bytes]:
        address = self.text(node.address, "address")
        args = [(arg, self.text(arg.value, "args", n, "value")) for n, arg in enumerate(node.args)]
        return lambda: osc.encode(address(), [replace(arg, value=value()) for arg, value in args])

    def _udp_test(self, reply: UdpReply) -> Callable[[], Test]:
        pattern = self.text(reply.pattern, "reply", "pattern")

        def test() -> Test:
            matches = payload_matcher(reply.mode, pattern())
            return lambda data: matches(data) is not None

        return test

    def _osc_test(self, reply: OscReply) -> Callable[[], Test]:
        address = self.text(reply.address, "reply", "address")
        args = [
            (arg, self.text(arg.value, "reply", "args", n, "value"))
            for n, arg in enumerate(reply.args)
        ]

        def test() -> Test:
            matches = osc.matcher(address(), [replace(arg, value=value()) for arg, value in args])
            return lambda data: any(map(matches, osc.decode(data) or ()))

        return test


def _socket_for(target: Address) -> socket.socket:
    own = socket.socket(family_of(target), socket.SOCK_DGRAM)
    own.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    return own


class ReplySocket(Connection):
    """It is not connected, because a device may answer from another port than it listens on."""

    def __init__(self, driver: DatagramDriver, own: socket.socket, target: Address) -> None:
        self._driver = driver
        self._socket = own
        self._target = target
        self._loop = asyncio.get_running_loop()
        self._is_reply: Test = lambda _: False
        self.write = self._ask
        own.setblocking(False)
        self._loop.add_reader(own.fileno(), self._read)

    @property
    def is_open(self) -> bool:
        return True

    def close(self) -> None:
        retired = self._driver.retired
        retired[self._socket.getsockname()[1]] = None
        if len(retired) > _RETIRED:
            del retired[next(iter(retired))]
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()

    leave = close

    def _ask(self, question: bytes) -> None:
        assert isinstance(question, Question)
        self._is_reply = question.is_reply
        try:
            self._socket.sendto(question, self._target)
        except OSError as error:  # Not at once, or one failure after another would recurse.
            self._loop.call_soon(self.fail, self._driver.failure(error))

    def _read(self) -> None:
        try:
            data = self._socket.recv(65_536)
        except BlockingIOError:
            return
        if self.is_awaited and self._is_reply(data):
            self.answer(self._driver.judged(data))


DRIVER = DatagramDriver
