"""The relays on one core: the most that they carry without loss, and how true their delay is."""

import select
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import quantiles
from time import perf_counter
from typing import Literal

from bench.datagrams import loss_free_rate
from bench.harness import Bench
from bench.machine import CLIENT_CORE, SERVER_CORE, engine, pinned
from bench.peers import nginx, on_core
from bench.wrk import wrk
from signallab.client.blocking import BlockingClient
from signallab.commands.jobs import JobStop
from signallab.commands.relays import NetsimStart, RelayConfig
from signallab.documents.relays import Impairments
from signallab.network.addresses import Address, parse_bind

Protocol = Literal["udp", "tcp"]

_LATENCY_MS = 20
_PROBES_PER_S = 700
_STAMP = struct.Struct("d")
_PATIENCE_S = 10


def run(bench: Bench) -> None:
    with engine(SERVER_CORE) as client, pinned(CLIENT_CORE):
        for name, latency_ms in (("clean", 0), ("5 ms", 5)):
            with _through(client, "udp", latency_ms) as (sender, receiver):
                rate = loss_free_rate(bench, Address.of(sender.getpeername()), receiver)
            bench.record(f"UDP relay, {name}, highest loss-free rate", "datagrams/s", rate)
            with _through(client, "tcp", latency_ms) as ends:
                bench.record(f"TCP relay, {name}, one stream", "MB/s", _carried(*ends, bench))
        with bench.optional("HTTP through the TCP relay"):
            _beside_nginx(bench, client)
        for protocol in ("udp", "tcp"):
            with _through(client, protocol, _LATENCY_MS) as ends:
                errors = [delay - _LATENCY_MS for delay in _delays_ms(*ends, bench.seconds)]
            name, ranks = f"{protocol.upper()} relay, delay error", quantiles(errors, n=100)
            bench.record(f"{name}, least", "ms", min(errors), at_least=0)
            bench.record(f"{name}, p50", "ms", ranks[49])
            bench.record(f"{name}, p99", "ms", ranks[98])


@contextmanager
def _relay(
    client: BlockingClient,
    protocol: Protocol,
    port: int,
    latency_ms: float = 0,
    *,
    capture: bool = False,
) -> Iterator[Address]:
    profile = Impairments(latency_ms=latency_ms)
    config = RelayConfig(
        "127.0.0.1:0", f"127.0.0.1:{port}", profile, protocol=protocol, capture=capture
    )
    job = client.call(NetsimStart(config))
    try:
        yield parse_bind(job.params["local"])
    finally:
        client.call(JobStop(job.id))


@contextmanager
def _through(
    client: BlockingClient, protocol: Protocol, latency_ms: float
) -> Iterator[tuple[socket.socket, socket.socket]]:
    """A sender and a receiver with a relay between them."""
    kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
    with ExitStack() as stack:
        sender, receiver = (stack.enter_context(socket.socket(type=kind)) for _ in range(2))
        receiver.bind(("127.0.0.1", 0))
        if protocol == "tcp":
            sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            receiver.listen()
        port = receiver.getsockname()[1]
        sender.connect(stack.enter_context(_relay(client, protocol, port, latency_ms)))
        yield sender, stack.enter_context(receiver.accept()[0]) if protocol == "tcp" else receiver


def _carried(sender: socket.socket, receiver: socket.socket, bench: Bench) -> float:
    """Megabytes a second, until the last byte that was sent has arrived."""
    block, sent, received = bytearray(2**18), 0, 0
    sender.setblocking(False)
    began = perf_counter()
    while (is_sending := perf_counter() - began < bench.seconds) or received < sent:
        readable, writable, _ = select.select([receiver], [sender] * is_sending, [], _PATIENCE_S)
        sent += sender.send(block) if writable else 0
        arrived = receiver.recv_into(block) if readable else 0
        if not (arrived or writable):
            raise RuntimeError(f"the relay lost {sent - received} bytes")
        received += arrived
    return received / 1e6 / (perf_counter() - began)


def _delays_ms(sender: socket.socket, receiver: socket.socket, seconds: float) -> list[float]:
    total, sent = int(seconds * _PROBES_PER_S), 0
    delays: list[float] = []
    began = perf_counter()
    while len(delays) < total:
        wait = began + sent / _PROBES_PER_S - perf_counter() if sent < total else _PATIENCE_S
        if select.select([receiver], [], [], max(wait, 0))[0]:
            [stamp] = _STAMP.unpack(receiver.recv(_STAMP.size, socket.MSG_WAITALL))
            delays.append((perf_counter() - stamp) * 1000)
        elif sent < total:
            sent += bool(sender.send(_STAMP.pack(perf_counter())))
        else:
            raise RuntimeError(f"the relay lost {total - len(delays)} probes")
    return delays


def _beside_nginx(bench: Bench, client: BlockingClient) -> None:
    """wrk and the origin share one core. The peer is an HTTP proxy, so it also parses."""

    def rate(url: str) -> float:
        result = wrk(url, seconds=1)
        if result.errors:
            raise RuntimeError(f"{result.errors} requests to {url} failed")
        return result.rps

    with (
        nginx(prefix=on_core(CLIENT_CORE)) as origin,
        nginx(
            http=f"upstream origin {{ server 127.0.0.1:{origin.port}; keepalive 128; }}",
            server="location /far { proxy_pass http://origin; proxy_http_version 1.1;"
            ' proxy_set_header Connection ""; }',
            prefix=on_core(SERVER_CORE),
        ) as proxy,
        _relay(client, "tcp", origin.port) as local,
        _relay(client, "tcp", origin.port, capture=True) as capturing,
    ):
        urls = {"signallab": f"http://{local}", "nginx proxy": proxy.url}
        urls["with capture"] = f"http://{capturing}"
        contenders = {who: partial(rate, f"{url}/far") for who, url in urls.items()}
        rounds = 1 if bench.quick else 7
        bench.race("HTTP through the TCP relay", "req/s", contenders, rounds=rounds)
