"""The emulators on one core: beside nginx, over a million requests, and starting."""

import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import psutil

from bench.datagrams import loss_free_rate
from bench.harness import Bench
from bench.machine import CLIENT_CORE, SERVER_CORE, engine, pinned
from bench.peers import BODY, nginx, on_core
from bench.wrk import wrk
from signallab.client.blocking import BlockingClient
from signallab.command_types import Job
from signallab.commands.emulators import EmulatorExchanges, EmulatorReadState, EmulatorStart
from signallab.commands.jobs import JobStop
from signallab.experiments.emulators import Emulator
from signallab.network.addresses import Address, parse_bind

HAS_ROWS = True

_TEMPLATE = '{"id":"{{request.params.id}}","visit":{{counter}},"score":{{random_int(1, 100)}}}'
_ROUTES = [
    {"method": "GET", "path": "/fixed", "responses": [{"body": BODY}]},
    {"method": "GET", "path": "/users/:id", "responses": [{"body": _TEMPLATE}]},
]
#: Routes of a large API, which stand before those above, so that trying them in turn would show.
_OTHER_ROUTES = [
    {"method": "GET", "path": f"/{area}{number}/:id{rest}", "responses": [{"body": BODY}]}
    for number in range(333)
    for area in ("users", "orders")
    for rest in ("", "/items", "/items/:item")
]
_NEW_ID_EACH_TIME = """
local id = 0
request = function()
    id = id + 1
    return "GET /users/" .. id .. " HTTP/1.1\\r\\nHost: bench\\r\\n\\r\\n"
end
"""
_WITH_USUAL_HEADERS = """
local id = 0
request = function()
    id = id + 1
    return "GET /users/" .. id .. "?fields=name HTTP/1.1\\r\\nHost: bench\\r\\n"
        .. "User-Agent: client/1.0\\r\\nAccept: application/json\\r\\nAccept-Encoding: gzip\\r\\n"
        .. "Connection: keep-alive\\r\\nAuthorization: Bearer user-" .. id % 997
        .. "\\r\\nX-Request-Id: " .. id .. "\\r\\n\\r\\n"
end
"""
_BATCH = 500


def run(bench: Bench) -> None:
    with engine(SERVER_CORE) as client, pinned(CLIENT_CORE):
        with bench.optional("HTTP emulator"):
            _beside_nginx(bench, client)
        if bench.wants("Memory after many requests"):
            _many_requests(bench, client)
        if bench.wants("Memory after many creates"):
            _many_creates(bench, client)
        if bench.wants(name := "Warm start, HTTP"):
            bench.measure(name, "ms", partial(_start_ms, client), rounds=9, at_most=50)
        if bench.wants("UDP device"):
            _udp_device(bench, client)


@contextmanager
def _emulator(client: BlockingClient, protocol: str, **rest: Any) -> Iterator[tuple[Job, Address]]:
    document = msgspec.convert({"protocol": protocol, "bind": "127.0.0.1:0", **rest}, Emulator)
    job = client.call(EmulatorStart(document))
    try:
        yield job, parse_bind(job.params["local"])
    finally:
        client.call(JobStop(job.id))


def _rate(url: str, *options: str) -> float:
    result = wrk(url, seconds=1, options=options)
    if result.errors:
        raise RuntimeError(f"{url}: wrk counted {result.errors} errors")
    return result.rps


def _beside_nginx(bench: Bench, client: BlockingClient) -> None:
    with (
        _emulator(client, "http", routes=_ROUTES) as (_, local),
        _emulator(client, "http", routes=_OTHER_ROUTES + _ROUTES) as (_, large),
        nginx(prefix=on_core(SERVER_CORE)) as peer,
        tempfile.TemporaryDirectory(prefix="wrk-") as folder,
    ):
        ids, headers = Path(folder, "ids.lua"), Path(folder, "headers.lua")
        ids.write_text(_NEW_ID_EACH_TIME)
        headers.write_text(_WITH_USUAL_HEADERS)
        for name, address, path, options in (
            ("Fixed route", local, "/fixed", ()),
            ("Fixed route, the last of 2,000", large, "/fixed", ()),
            ("Templated route, new paths", local, "/", ("-s", str(ids))),
            ("Templated route, the last of 2,000", large, "/", ("-s", str(ids))),
            ("Templated route, new paths, 7 headers", local, "/", ("-s", str(headers))),
        ):
            if not bench.wants(name):
                continue
            contenders = {
                "signallab": partial(_rate, f"http://{address}{path}", *options),
                "nginx": partial(_rate, peer.url + path, *options),
            }
            rounds = 1 if bench.quick else 11
            bench.race(name, "req/s", contenders, rounds=rounds, at_least={"nginx": 0.7})


def _many_creates(bench: Bench, client: BlockingClient) -> None:
    """The newest 100,000 items are kept, so memory is compared once they have turned over."""
    total = 400_000 if bench.quick else 1_000_000
    with _emulator(client, "http", resources=[{"path": "/orders"}]) as (job, local):
        worker, memory = psutil.Process(job.pid), []
        with socket.create_connection(local) as connection:
            for sent in range(0, total, _BATCH):
                bodies = (b'{"sku":"item-%d","count":2}' % n for n in range(sent, sent + _BATCH))
                head = b"POST /orders HTTP/1.1\r\nContent-Length: %d\r\n\r\n"
                _exchange_batch(connection, b"".join(head % len(each) + each for each in bodies))
                if sent + _BATCH in (300_000, total):
                    memory.append(worker.memory_info().rss / 2**20)
        state = client.call(EmulatorReadState(job.id, limit=0))
    lost = abs(total - state.resources["/orders"].count - state.evicted)
    bench.record(f"Neither kept nor evicted of {total:,} creates", "items", lost, at_most=0)
    bench.record("Memory after 300,000 creates", "MB", memory[0])
    bench.record(
        f"Memory after {total:,} / 300,000 creates", "×", memory[1] / memory[0], at_most=1.05
    )


def _exchange_batch(connection: socket.socket, requests: bytes) -> None:
    """Send a batch of requests, and read their answers, each of which has one JSON object."""
    connection.sendall(requests)
    answered = 0
    while answered < _BATCH:
        answered += _receive(connection).count(b"}")


def _many_requests(bench: Bench, client: BlockingClient) -> None:
    """Every path is new, so that whatever is remembered per path would show."""
    total = 200_000 if bench.quick else 1_000_000
    with _emulator(client, "http", routes=_ROUTES) as (job, local):
        worker, memory = psutil.Process(job.pid), []
        with socket.create_connection(local) as connection:
            for sent in range(0, total, _BATCH):
                ids = range(sent, sent + _BATCH)
                request = b"GET /users/%d HTTP/1.1\r\n\r\n"
                _exchange_batch(connection, b"".join(request % each for each in ids))
                if ids.stop in (100_000, total):
                    memory.append(worker.memory_info().rss / 2**20)
        seen = client.call(EmulatorExchanges(job.id))
    counted = (seen.counts.total, seen.counts.hits[1], seen.dropped + len(seen.exchanges))
    miscounted = max(abs(each - total) for each in counted)
    bench.record(f"Miscounted of {total:,} requests", "requests", miscounted, at_most=0)
    bench.record("Memory after 100,000 requests", "MB", memory[0])
    bench.record(f"Memory after {total:,} / 100,000", "×", memory[1] / memory[0], at_most=1.05)


def _start_ms(client: BlockingClient) -> float:
    began = time.perf_counter()
    with _emulator(client, "http", routes=_ROUTES):
        return (time.perf_counter() - began) * 1000


def _receive(connection: socket.socket) -> bytes:
    if data := connection.recv(2**18):
        return data
    raise ConnectionError("the server closed the connection")


def _udp_device(bench: Bench, client: BlockingClient) -> None:
    rule = {"mode": "contains", "pattern": "PING", "reply": {"kind": "text", "text": "PONG"}}
    with _emulator(client, "udp", rules=[rule]) as (_, local):
        rate = loss_free_rate(bench, local)
    bench.record("UDP device, highest loss-free rate", "datagrams/s", rate)
