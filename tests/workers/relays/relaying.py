"""A relay in a real engine, between sockets that the test holds."""

import socket
from concurrent.futures import ThreadPoolExecutor

from signallab.commands.relays import NetsimRead, NetsimSetProfile, NetsimStart, RelayConfig
from signallab.commands.traffic import TrafficRead
from signallab.documents.reading import read
from signallab.documents.relays import RelayProfile
from signallab.network.addresses import Address, parse_target
from tests.engines import PATIENCE_S


def patient(each):
    each.settimeout(PATIENCE_S)
    return each


def datagram_socket():
    each = patient(socket.socket(type=socket.SOCK_DGRAM))
    each.bind(("127.0.0.1", 0))
    return each


class Relay:
    def __init__(
        self, engine, target, protocol="udp", listen="127.0.0.1:0", seed=1, capture=False, **profile
    ):
        config = RelayConfig(
            listen=listen,
            target=str(Address.of(target)),
            protocol=protocol,
            profile=read(profile, RelayProfile, strict=True)[0],
            seed=seed,
            capture=capture,
        )
        self.engine = engine
        self.job = engine.call(NetsimStart(config))
        self.address = parse_target(self.job.params["local"])

    def set(self, **profile):
        self.engine.call(NetsimSetProfile(self.job.id, read(profile, RelayProfile, strict=True)[0]))

    def read(self):
        return self.engine.call(NetsimRead(self.job.id))

    def traffic(self, **query):
        return self.engine.call(TrafficRead(self.job.id, **query))

    def count(self, name):
        return self.read().counts[name]


class Wire(Relay):
    def __init__(self, engine, stack, **profile):
        self.stack = stack
        self.server = patient(stack.enter_context(socket.create_server(("127.0.0.1", 0))))
        super().__init__(engine, self.server.getsockname(), "tcp", **profile)

    def connect(self):
        """The client's end and the target's."""
        client = self.stack.enter_context(socket.create_connection(self.address, PATIENCE_S))
        return client, patient(self.stack.enter_context(self.server.accept()[0]))


def to_the_end(receiver):
    return b"".join(iter(lambda: receiver.recv(1 << 20), b""))


def transfer(sender, receiver, data):
    with ThreadPoolExecutor() as pool:
        received = pool.submit(to_the_end, receiver)
        sender.sendall(data)
        sender.shutdown(socket.SHUT_WR)
        return received.result()
