"""Emulators that tests start, and plain sockets to them."""

import socket

from signallab.addresses import parse_bind
from signallab.commands.emulators import EmulatorDown, EmulatorExchanges, EmulatorStart
from signallab.documents.emulators import Emulator
from signallab.documents.reading import read
from tests.engines import PATIENCE_S, eventually


def emulator_document(protocol, **document):
    return read({"protocol": protocol, "bind": "127.0.0.1:0", **document}, Emulator, strict=True)[0]


class Emulated:
    def __init__(self, engine, protocol, *, params=None, seed=None, **document):
        self.engine = engine
        start = EmulatorStart(emulator_document(protocol, **document), params or {}, seed)
        self.job = engine.call(start)
        self.address = parse_bind(self.job.params["local"])
        self.url = f"http://{self.address}"

    def read(self, **page):
        return self.engine.call(EmulatorExchanges(self.job.id, **page))

    def after(self, total):
        """What it reports once it has counted this many."""
        return eventually(lambda: (seen := self.read()).counts.total >= total and seen)

    def set_down(self, down=True, fault="unavailable"):
        self.engine.call(EmulatorDown(self.job.id, down, fault))

    def connect(self):
        return socket.create_connection(self.address, timeout=PATIENCE_S)

    def datagrams(self):
        client = socket.socket(type=socket.SOCK_DGRAM)
        client.settimeout(PATIENCE_S)
        client.connect(self.address)
        return client


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(2**16), b""))
