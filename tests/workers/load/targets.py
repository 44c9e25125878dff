"""Small servers that misbehave on demand, and a short way to put a load on them."""

import asyncio
import re
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from signallab.runtime.tasks import Tasks
from tests.engines import last_step

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


@contextmanager
def serving(start):
    """Run `async with start() as value` on a loop of its own, and give the value."""
    ready, shared = threading.Event(), SimpleNamespace()

    async def main():
        shared.loop, shared.stop = asyncio.get_running_loop(), asyncio.Event()
        async with start() as shared.value:
            ready.set()
            await shared.stop.wait()

    thread = threading.Thread(target=asyncio.run, args=(main(),))
    thread.start()
    assert ready.wait(30)
    try:
        yield shared.value
    finally:
        shared.loop.call_soon_threadsafe(shared.stop.set)
        thread.join()


class Streams:
    """Calls `answer(number, request, writer)` for each request, numbered from 0."""

    def __init__(self, answer, read, host):
        self.requests, self.connections = [], 0
        self._answer, self._read, self._host = answer, read, host
        self._writers = []

    async def __aenter__(self):
        self._tasks = Tasks()
        self._server = await asyncio.start_server(self._accept, self._host, 0, backlog=1024)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http://{self._host}:{self.port}/"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await asyncio.sleep(0.01)  # Connections that were just accepted are still on their way.
        await self._tasks.__aexit__()
        for writer in self._writers:
            writer.transport.abort()
        await asyncio.sleep(0)

    def _accept(self, reader, writer):
        self.connections += 1
        self._writers.append(writer)
        self._tasks.start("serve", self._serve(reader, writer))

    async def _serve(self, reader, writer):
        with suppress(OSError, EOFError):
            while not writer.is_closing():
                self.requests.append(request := await self._read(reader))
                await self._answer(len(self.requests) - 1, request, writer)
        writer.close()


async def _http_request(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)content-length: (\d+)", head)
    return head + await reader.readexactly(int(length[1]) if length else 0)


def says(*parts, after=0, close=False):
    """An answer that is written in these parts."""

    async def answer(_, __, writer):
        await asyncio.sleep(after)
        for position, part in enumerate(parts):
            await asyncio.sleep(0.005 if position else 0)
            writer.write(part)
        if close:
            writer.close()

    return answer


async def resets(_, __, writer):
    linger = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


def http_server(answer=None, host="127.0.0.1"):
    return serving(lambda: Streams(answer or says(OK), _http_request, host))


def line_server(answer):
    return serving(lambda: Streams(answer, lambda reader: reader.readuntil(b"\n"), "127.0.0.1"))


class Datagrams(asyncio.DatagramProtocol):
    """`answer(number, data)` gives the replies, each as its delay and its bytes."""

    def __init__(self, answer):
        self.requests, self._answer = [], answer

    async def __aenter__(self):
        self._loop = asyncio.get_running_loop()
        self._transport, _ = await self._loop.create_datagram_endpoint(
            lambda: self, ("127.0.0.1", 0)
        )
        own = self._transport.get_extra_info("socket")
        own.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        self.target = f"127.0.0.1:{own.getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._transport.close()
        await asyncio.sleep(0)

    def datagram_received(self, data, peer):
        self.requests.append(data)
        for delay, reply in self._answer(len(self.requests) - 1, data):
            self._loop.call_later(delay, self._reply, reply, peer)

    def _reply(self, reply, peer):
        if not self._transport.is_closing():
            self._transport.sendto(reply, peer)


def udp_server(answer=lambda *_: ()):
    return serving(lambda: Datagrams(answer))


def constant(rate, ms=300, **more):
    return {"profile": {"shape": "constant", "rate": rate, "duration_ms": ms}, **more}


def flat_out(ms=300, **more):
    """No request of this shape can be missed, however slow the machine is."""
    return {"profile": {"shape": "max", "duration_ms": ms}, "concurrency": 1, **more}


def threshold(metric, op, value, **more):
    return {"metric": metric, "op": op, "value": value, **more}


def http(url, load, **request):
    return {"id": "load", "type": "http", "request": {"url": url, **request}, "load": load}


def outcome(engine, *nodes, **more):
    """The last event of the step `load`."""
    return last_step(engine.run(*nodes, **more), "load")


def warnings(step):
    return {warning.code: warning.params for warning in step.warnings}
