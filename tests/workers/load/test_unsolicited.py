"""Messages that answer no request must not pass for answers. Every server here takes 50 ms."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.workers.load.targets import (
    OK,
    Streams,
    constant,
    flat_out,
    http,
    http_server,
    line_server,
    outcome,
    serving,
    warnings,
)

TAKES_S = 0.05

pytestmark = pytest.mark.parametrize("processes", [1, 2])


def tcp(port, load, **more):
    node = {"id": "load", "type": "tcp", "host": "127.0.0.1", "port": port, "payload": "PING\n"}
    return node | {"load": load, **more}


def closed(processes):
    return flat_out(400, concurrency=2, processes=processes)


def twice(first, second):
    async def respond(_, __, writer):
        await asyncio.sleep(TAKES_S)
        writer.write(first)
        await asyncio.sleep(0.01)
        writer.write(second)

    return respond


class Greeter(Streams):
    """Greets, and hangs up after each answer, so that later connections are greeted too."""

    def __init__(self):
        super().__init__(self._pong, lambda reader: reader.readline(), "127.0.0.1")

    async def _serve(self, reader, writer):
        await asyncio.sleep(0.01)
        writer.write(b"220 ready\r\n")
        await super()._serve(reader, writer)

    async def _pong(self, _, __, writer):
        await asyncio.sleep(TAKES_S)
        writer.write(b"PONG\r\n")
        writer.close()


@asynccontextmanager
async def pusher():
    async def push(connection):
        with suppress(ConnectionClosed):
            while True:
                await connection.send("tick")
                await asyncio.sleep(0.01)

    async def echo(connection):
        with suppress(ConnectionClosed):
            async for message in connection:
                await asyncio.sleep(TAKES_S)
                await connection.send(f"re: {message}")

    async with serve(lambda each: asyncio.gather(push(each), echo(each)), "127.0.0.1", 0) as server:
        yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def test_a_greeting_is_waited_out(engine, processes):
    with serving(Greeter) as server:
        load = constant(5, 1000, concurrency=2, processes=processes)
        step = outcome(engine, tcp(server.port, load))
    assert step.load.min_ms >= 50
    assert step.load.unsolicited == server.connections > 2
    assert "load.unsolicited" not in warnings(step)


def test_a_second_line_is_told_from_the_answer_by_reply(engine, processes):
    reply = {"mode": "contains", "pattern": "PONG", "delimiter": "lf"}
    with line_server(twice(b"PONG\n", b"OK\n")) as server:
        told = outcome(engine, tcp(server.port, closed(processes), reply=reply))
        untold = outcome(engine, tcp(server.port, closed(processes)))
    assert told.load.min_ms >= 50
    assert told.load.unsolicited == told.load.sent == told.load.ok
    assert "load.unsolicited" not in warnings(told)
    assert "load.unsolicited" in warnings(untold)


def test_a_pushed_message_is_told_from_the_answer_by_reply(engine, processes):
    with serving(pusher) as url:
        connect = {"id": "socket", "type": "ws_connect", "url": url}
        send = {"id": "load", "type": "ws_send", "connection": "socket", "text": "hi"}
        send["load"] = closed(processes)
        told = outcome(engine, connect, send | {"reply": {"mode": "contains", "pattern": "re:"}})
        untold = outcome(engine, connect, send)
    assert told.load.min_ms >= 50
    assert told.load.unsolicited > told.load.sent == told.load.ok
    assert "load.unsolicited" not in warnings(told)
    assert "load.unsolicited" in warnings(untold)


def test_a_second_http_answer_is_warned_of(engine, processes):
    with http_server(twice(OK, OK)) as server:
        paced = outcome(engine, http(server.url, constant(20, 400, processes=processes)))
        unpaced = outcome(engine, http(server.url, closed(processes)))
    assert paced.load.min_ms >= 50
    assert paced.load.unsolicited == paced.load.sent
    assert "load.unsolicited" in warnings(paced).keys() & warnings(unpaced).keys()
