"""A relay in a real engine, between sockets that the test holds."""

import socket

from signallab.addresses import Address, parse_target
from signallab.commands.relays import NetsimRead, NetsimSetProfile, NetsimStart, RelayConfig
from signallab.documents.relays import Impairments
from tests.engines import PATIENCE_S


def patient(each):
    each.settimeout(PATIENCE_S)
    return each


def datagram_socket():
    each = patient(socket.socket(type=socket.SOCK_DGRAM))
    each.bind(("127.0.0.1", 0))
    return each


class Relay:
    def __init__(self, engine, target, protocol="udp", listen="127.0.0.1:0", seed=1, **profile):
        config = RelayConfig(
            listen=listen,
            target=str(Address.of(target)),
            protocol=protocol,
            profile=Impairments(**profile),
            seed=seed,
        )
        self.engine = engine
        self.job = engine.call(NetsimStart(config))
        self.address = parse_target(self.job.params["local"])

    def set(self, **profile):
        self.engine.call(NetsimSetProfile(self.job.id, Impairments(**profile)))

    def read(self):
        return self.engine.call(NetsimRead(self.job.id))

    def count(self, name):
        return self.read().counts[name]
