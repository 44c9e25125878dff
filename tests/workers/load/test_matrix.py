"""No broken target passes and no healthy one fails, whatever the shape, protocol and processes.

The cases are a seeded draw. `VERDICT_CASES=300 pytest …` makes a larger one.
"""

import asyncio
import itertools
import os
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import NamedTuple

import pytest
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from signallab.load.verdict import OF_OVERLOAD
from tests.workers.load.targets import (
    OK,
    Streams,
    http_server,
    line_server,
    serving,
    threshold,
    udp_server,
)
from tests.workers.protocols.http2_servers import http2_server

CASES = int(os.environ.get("VERDICT_CASES", "36"))
USERS, MS = 4, 600
SHAPES = {
    "users": {"shape": "users", "users": USERS, "duration_ms": MS},
    "stages": {"shape": "users", "users": 2, "stages": [{"to": USERS, "duration_ms": MS}]},
    "max": {"shape": "max", "duration_ms": MS},
    "constant": {"shape": "constant", "rate": 40, "duration_ms": MS},
    "ramp": {"shape": "ramp", "from": 20, "to": 60, "duration_ms": MS},
    "poisson": {"shape": "poisson", "rate": 50, "duration_ms": MS},
}
CLOSED = ("users", "stages", "max")
PROTOCOLS = ("http", "http2", "tcp", "ws", "udp", "mqtt")
BROKEN = ("dead", "half stuck", "failing", "silent", "falls silent", "one step broken")
HEALTHY = ("quick", "slow", "thinking")
#: No latency here comes near the first, so it cannot be what fails a broken target.
THRESHOLDS = [threshold("p99_ms", "lt", 5000), threshold("error_rate", "lt", 5)]


class Case(NamedTuple):
    kind: str
    shape: str
    protocol: str
    processes: int
    is_journey: bool


def drawn(kinds, count):
    """Each kind meets each protocol before any pair comes again."""
    draw = random.Random(28)
    pairs = itertools.cycle(itertools.product(kinds, PROTOCOLS))
    for kind, protocol in itertools.islice(pairs, count):
        is_journey = kind in ("one step broken", "thinking") or draw.random() < 0.5
        yield Case(kind, draw.choice(list(SHAPES)), protocol, draw.choice((1, 2)), is_journey)


def behaviour(case):
    """Gives what the target does with a request: its delay and whether it is ok, or None."""
    numbers, first = itertools.count(), []

    def decide(request):
        number = next(numbers)
        first.append(first[0] if first else time.monotonic())
        # Half of the users hang on their first request, or at a rate half of all requests.
        is_stuck = number < USERS // 2 if case.shape in CLOSED else number % 2
        if case.kind == "silent" or (case.kind == "half stuck" and is_stuck):
            return None
        if case.kind == "falls silent" and time.monotonic() > first[0] + MS / 5000:
            return None
        delay_s = 0.25 if case.kind == "slow" else 0.002
        return delay_s, case.kind != "failing" and b"broken" not in request

    return decide


@contextmanager
def target(case):
    """Gives the port of a server that behaves as the case says."""
    decide = behaviour(case)

    def over_tcp(good, bad):
        async def answer(_, request, writer):
            if decision := decide(request):
                await asyncio.sleep(decision[0])
                writer.write(good if decision[1] else bad)

        return answer

    def over_udp(_, request):
        decision = decide(request)
        return [(decision[0], b"fine" if decision[1] else b"error")] if decision else []

    def over_http2(connection, request):
        if decision := decide(dict(request.headers)[b":path"]):
            time.sleep(decision[0] / 12)  # Its streams wait for each other.
            status = "200" if decision[1] else "500"
            connection.send_headers(request.stream, [(":status", status)], end_stream=True)

    async def over_ws(connection):
        with suppress(ConnectionClosed):
            async for message in connection:
                if decision := decide(message.encode()):
                    await asyncio.sleep(decision[0])
                    await connection.send("fine" if decision[1] else "error")

    async def over_mqtt(_, packet, writer):
        if packet[0] == 0x10:  # CONNECT
            writer.write(b"\x20\x02\0\0")
        elif packet[0] == 0x32 and (decision := decide(packet)):  # PUBLISH to the topic "t"
            await asyncio.sleep(decision[0])
            if decision[1]:
                writer.write(b"\x40\x02" + packet[5:7])
            else:
                writer.close()

    async def short_packet(reader):
        head = await reader.readexactly(2)
        return head + await reader.readexactly(head[1])

    @asynccontextmanager
    async def ws_server():
        async with serve(over_ws, "127.0.0.1", 0, close_timeout=0) as server:
            yield server.sockets[0].getsockname()[1]

    if case.kind == "dead":
        with socket.socket() as holder:
            holder.bind(("127.0.0.1", 0))
            with socket.socket(type=socket.SOCK_DGRAM) as deaf:
                # A datagram socket that is connected to itself refuses everyone else.
                deaf.bind(("127.0.0.1", 0))
                deaf.connect(deaf.getsockname())
                yield (deaf if case.protocol == "udp" else holder).getsockname()[1]
    elif case.protocol == "ws":
        with serving(ws_server) as port:
            yield port
    elif case.protocol == "udp":
        with udp_server(over_udp) as server:
            yield int(server.target.rpartition(":")[2])
    else:
        refusal = b"HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n"
        start = {
            "http": lambda: http_server(over_tcp(OK, refusal)),
            "http2": lambda: http2_server(over_http2),
            "tcp": lambda: line_server(over_tcp(b"fine\n", b"error\n")),
            "mqtt": lambda: serving(lambda: Streams(over_mqtt, short_packet, "127.0.0.1")),
        }
        with start[case.protocol]() as server:
            yield server.port


def request(case, port, word):
    limit = {"timeout_ms": 10_000 if case.kind in HEALTHY else MS + 100}
    reply = {"mode": "contains", "pattern": "fine"}
    match case.protocol:
        case "tcp":
            where = {"host": "127.0.0.1", "port": port}
            return {"type": "tcp", **where, "payload": f"{word}\n", "reply": reply | limit, **limit}
        case "ws":
            return {"type": "ws_send", "connection": "ws", "text": word, "reply": reply | limit}
        case "mqtt":
            where = {"host": "127.0.0.1", "port": port, "topic": "t"}
            return {"type": "mqtt", **where, "payload": word, "qos": 1}
        case "udp":
            where = {"target": f"127.0.0.1:{port}"}
            return {"type": "udp", **where, "text": word, "reply": reply | limit}
    version = "2" if case.protocol == "http2" else "1.1"
    url = f"http://127.0.0.1:{port}/{word}"
    return {"type": "http", "request": {"url": url, "version": version, **limit}}


def run(engine, case):
    load = {"profile": SHAPES[case.shape], "thresholds": THRESHOLDS, "processes": case.processes}
    load["concurrency"] = USERS if case.shape in CLOSED else 64
    with target(case) as port:
        opening = {"id": "ws", "type": "ws_connect", "url": f"ws://127.0.0.1:{port}"}
        before = [opening] if case.protocol == "ws" else []
        steps = [request(case, port, "hello")]
        if case.kind == "one step broken":
            steps.append(request(case, port, "broken"))
        elif case.kind == "thinking":
            steps.append({"type": "delay", "ms": MS // 2})
        # A load of one ws_send never begins if its ws_connect has failed.
        if case.is_journey or (before and case.kind == "dead"):
            return engine.run({"type": "journey", "setup": before, "steps": steps, "load": load})
        return engine.run(*before, steps[0] | {"load": load})


def errors(engine, cases):
    def error_of(case, result):
        for _ in range(3):
            # On a busy machine we may miss requests ourselves, which says nothing of the target.
            is_ours = any(each.limited_by == "generator" for each in result.loads.values())
            if result.passed or case.kind in BROKEN or not is_ours:
                break
            result = run(engine, case)  # Alone this time.
        return result.error

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda case: run(engine, case), cases))
    return dict(zip(cases, map(error_of, cases, results), strict=True))


@pytest.mark.timeout(60 + 3 * CASES)
def test_no_broken_target_passes(engine):
    found = errors(engine, list(drawn(BROKEN, CASES)))
    verdicts = {*OF_OVERLOAD, "load.no_pass"}
    assert {case: e for case, e in found.items() if not (e and e.code in verdicts)} == {}


@pytest.mark.timeout(60 + 3 * CASES)
def test_no_healthy_target_fails(engine):
    found = errors(engine, list(drawn(HEALTHY, CASES // 2)))
    assert {case: error for case, error in found.items() if error} == {}
