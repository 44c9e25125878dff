"""Servers that nginx cannot play, each in a process on the server's core."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import uvloop
from websockets.asyncio.server import ServerConnection, serve

from bench.machine import CHECKOUT, SERVER_CORE
from bench.peers import on_core

DELAY_MS = 20
#: The whole server stands still when it is asked for this path.
FREEZES_AT = b"GET /500 "


@contextmanager
def target(kind: Literal["slow", "echo", "ws"]) -> Iterator[int]:
    """Gives its port. `slow` is HTTP that takes DELAY_MS, and 1 s more for FREEZES_AT."""
    command = [*on_core(SERVER_CORE), sys.executable, "-m", __name__, kind]
    with subprocess.Popen(command, cwd=CHECKOUT, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield int(process.stdout.readline())
        finally:
            process.terminate()


class Echo(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.transport.write(data)


class Slow(Echo):
    def data_received(self, data: bytes) -> None:
        if data.startswith(FREEZES_AT):
            time.sleep(1)
        asyncio.get_running_loop().call_later(DELAY_MS / 1000, self._answer)

    def _answer(self) -> None:
        if not self.transport.is_closing():
            self.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")


async def _ws_echo(connection: ServerConnection) -> None:
    async for message in connection:
        await connection.send(message)


async def _serve(kind: str) -> None:
    server: Any
    if kind == "ws":
        server = await serve(_ws_echo, "127.0.0.1", 0)
    else:
        protocol = Slow if kind == "slow" else Echo
        server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[1]))
