"""The workers' hand-written fast paths, each beside the library that could do its job."""

import time
from collections.abc import Callable
from functools import partial

import httpx
from google.protobuf import json_format
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from pythonosc.osc_message_builder import OscMessageBuilder

from bench.harness import Bench
from signallab.documents.reading import read
from signallab.documents.rendering import planned
from signallab.protocols.osc.nodes import Osc
from signallab.templating import Scope
from workers.protocols.grpc.plain import PlainWriter
from workers.protocols.http.emulator.parsing import RequestReader
from workers.protocols.osc.plan import PacketPlan
from workers.scripts.headers import Headers

#: Each round does the work this often.
COUNT = 3000

Work = Callable[[], object]


def run(bench: Bench) -> None:
    for name, contenders in (
        ("gRPC messages from JSON", _protobuf()),
        ("Emulator's requests parsed", _requests()),
        ("OSC messages written", _osc()),
        ("Scripts' headers read", _headers()),
    ):
        bench.race(name, "/s", {who: partial(_rate, work) for who, work in contenders.items()})


def _rate(work: Work) -> float:
    began = time.process_time()
    for _ in range(COUNT):
        work()
    return COUNT / (time.process_time() - began)


def _protobuf() -> dict[str, Work]:
    value = {"name": "pay", "kind": "SPAN_KIND_CLIENT", "flags": 1, "events": [{"name": "paid"}]}
    ours = partial(PlainWriter(Span.DESCRIPTOR).write, value)

    def theirs() -> object:
        return json_format.ParseDict(value, Span()).SerializeToString()

    assert ours() == theirs()
    return {"signallab": ours, "json_format": theirs}


class _Reader(RequestReader):
    peer = ""

    def take(self, message: object) -> None:
        pass

    def await_body(self, wants_continue: bool) -> None:
        raise AssertionError("the request is whole")


def _requests() -> dict[str, Work]:
    data = b"GET /items/7 HTTP/1.1\r\nHost: shop\r\nAccept: */*\r\nUser-Agent: bench\r\n"
    data += b"Accept-Encoding: gzip\r\nAuthorization: Bearer abc\r\n\r\n"
    return {
        "signallab": partial(_Reader().parse, data),
        "httptools": partial(_Reader().parse_fully, data),
    }


def _osc() -> dict[str, Work]:
    """The library is given the counter as a number, and so has no template to render."""
    written = {"id": "a", "type": "osc", "target": "127.0.0.1:9", "address": "/fader"}
    args = [{"type": "int", "value": "{{counter}}"}, {"type": "str", "value": "main"}]
    node, scope = read(written | {"args": args}, Osc)[0], Scope({})
    scope.begin(1)
    ours = partial(PacketPlan(planned(node, scope, lambda _: True), lambda _: 0).render, scope)

    def theirs() -> bytes:
        builder = OscMessageBuilder("/fader")
        builder.add_arg(1, "i")
        builder.add_arg("main", "s")
        return builder.build().dgram

    assert ours() == theirs()
    return {"signallab": ours, "python-osc": theirs}


def _headers() -> dict[str, Work]:
    raw = [(b"Header-%d" % number, b"a value") for number in range(8)]
    return {
        "signallab": lambda: Headers(raw)["header-5"],
        "httpx": lambda: httpx.Headers(raw)["header-5"],
    }
