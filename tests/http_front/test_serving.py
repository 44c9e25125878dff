import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from types import SimpleNamespace

import httpx
import pytest
import uvloop
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocketDisconnect

from http_front.connections import MAX_HEAD_BYTES, Limits
from http_front.doorbell import Doorbell
from http_front.serving import serving
from signallab.network.addresses import Address
from tests.engines import PATIENCE_S

LOOPBACK = Address("127.0.0.1", 0)
WHOLE = b"GET /size HTTP/1.1\r\nHost: a\r\n\r\n"
HALF_A_BODY = b"POST /size HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nhalf"
STREAM = b"GET /endless HTTP/1.1\r\nHost: a\r\n\r\n"
UPGRADE = (
    b"GET /endless HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


@asynccontextmanager
async def server(**limits):
    """A server with endless answers. `ended` gets an entry for each that it gave up."""
    ended = asyncio.Queue()

    async def size(request):
        with suppress(ClientDisconnect):
            return Response(str(len(await request.body())))
        return Response()

    async def chunks():
        while True:
            yield b"x" * 2**18
            await asyncio.sleep(0)

    class Endless:
        async def __call__(self, *request):
            await StreamingResponse(chunks())(*request)
            ended.put_nowait("stream")

    async def messages(socket):
        await socket.accept()
        with suppress(WebSocketDisconnect):
            while True:
                await socket.send_bytes(b"x" * 2**18)
                await asyncio.sleep(0)
        ended.put_nowait("socket")

    async def connect(sent):
        reader, writer = await asyncio.open_connection("127.0.0.1", url.rpartition(":")[2])
        clients.callback(writer.close)
        writer.write(sent)
        return reader

    routes = [
        Route("/size", size, methods=["GET", "POST"]),
        Route("/endless", Endless()),
        WebSocketRoute("/endless", messages),
    ]
    async with (
        asyncio.timeout(PATIENCE_S),
        AsyncExitStack() as clients,
        serving(Starlette(routes=routes), LOOPBACK, limits=Limits(**limits)) as url,
    ):
        yield SimpleNamespace(url=url, connect=connect, ended=ended)


async def until_closed(reader):
    with suppress(ConnectionResetError):
        return await reader.read()
    return b""


def test_one_connection_too_many_is_refused():
    async def statuses():
        bell = Doorbell()
        async with (
            serving(bell.app, LOOPBACK, limits=Limits(connections=1)) as url,
            httpx.AsyncClient(base_url=url, trust_env=False) as client,
            client.stream("GET", "/doorbell") as first,
        ):
            second = await client.get("/doorbell/wait")
            bell.close()
        return first.status_code, second.status_code

    assert uvloop.run(statuses()) == (200, 503)


def test_a_websocket_counts_against_the_limit():
    async def answers():
        async with server(connections=1, drain_s=0) as served:
            first = await (await served.connect(UPGRADE)).readline()
            return first[:12], await until_closed(await served.connect(UPGRADE))

    assert uvloop.run(answers()) == (b"HTTP/1.1 101", b"")


def test_silent_and_half_sent_requests_time_out():
    async def answers():
        async with server(request_s=0.5) as served:
            sent = (b"", WHOLE[:20], HALF_A_BODY, WHOLE + WHOLE[:20])
            readers = [await served.connect(each) for each in sent]
            return [(await until_closed(each)).count(b"200 OK") for each in readers]

    assert uvloop.run(answers()) == [0, 0, 0, 1]


def test_300_silent_connections_do_not_keep_a_client_out():
    async def answers():
        async with server(connections=20, request_s=3600, drain_s=0) as served:
            silent = [await served.connect(WHOLE[: number % 20]) for number in range(300)]
            answer = await (await served.connect(WHOLE)).readline()
            for reader in silent[:281]:
                await until_closed(reader)
            return answer, sum(reader.at_eof() for reader in silent[281:])

    assert uvloop.run(answers()) == (b"HTTP/1.1 200 OK\r\n", 0)


def test_an_endless_head_is_refused_and_a_large_body_is_not():
    async def answers():
        async with server() as served, httpx.AsyncClient(trust_env=False) as client:
            endless = await served.connect(WHOLE[:-2] + b"X: " + b"x" * MAX_HEAD_BYTES)
            large = await client.post(f"{served.url}/size", content=bytes(2**22))
            return (await endless.readline())[:12], large.text

    assert uvloop.run(answers()) == (b"HTTP/1.1 400", str(2**22))


@pytest.mark.parametrize(("sent", "kind"), [(STREAM, "stream"), (UPGRADE, "socket")])
def test_a_reader_that_never_reads_is_dropped(sent, kind):
    async def ended():
        async with server(unread_s=0.1) as served:
            _reader = await served.connect(sent)
            return await served.ended.get()

    assert uvloop.run(ended()) == kind


def test_stopping_with_stuck_clients_logs_nothing(caplog):
    async def stop():
        async with server(drain_s=0.3) as served:
            readers = [await served.connect(each) for each in (b"", HALF_A_BODY, STREAM, UPGRADE)]
            for reader in readers[2:]:
                await reader.readline()
        return served.ended.qsize()

    assert uvloop.run(stop()) == 2
    assert caplog.text == ""
