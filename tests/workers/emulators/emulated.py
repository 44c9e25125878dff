"""Emulators that tests start, and plain sockets to them."""

import json
import socket

from signallab.commands.emulators import EmulatorDown, EmulatorExchanges, EmulatorStart
from signallab.documents.fields import rendered
from signallab.documents.reading import read
from signallab.experiments.emulators import Emulator
from signallab.experiments.validation import check_emulator
from signallab.network.addresses import parse_bind
from signallab.templating import Scope
from tests.engines import PATIENCE_S, eventually
from workers.emulators.context import EmulatorContext
from workers.protocols.http.emulator.api import EmulatedApi
from workers.protocols.http.emulator.requests import IncomingRequest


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


class Decided:
    """An HTTP emulator's decisions, with no process and no socket."""

    def __init__(self, *routes, params=None, **document):
        self.context = EmulatorContext(params or {}, 1)
        written = emulator_document("http", routes=list(routes), **document)
        check_emulator(written, self.context.params)
        self.context.state.values.write(written.state)
        self.api = EmulatedApi(rendered(written, Scope(self.context.params)), self.context)
        for resource in self.api.resources:
            resource.stock()

    def ask(self, line, body=b"", **headers):
        """`line` is such as `GET /a`. An object as `body` goes as JSON."""
        method, target = line.encode().split()
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        pairs = [(key.replace("_", "-").encode(), value.encode()) for key, value in headers.items()]
        return self.api.respond(IncomingRequest(method, target, pairs, data, "127.0.0.1:1"))

    def json(self, line, body=b"", **headers):
        reply = self.ask(line, body, **headers)
        return reply.head.status, json.loads(reply.body or "null")


def route(line, *when, **response):
    method, path = line.split()
    return {"method": method, "path": path, "when": list(when), "responses": [response]}
