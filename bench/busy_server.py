"""An HTTP server that is bound by its CPU. The number in a request's path is its work, in %."""

import asyncio
import hashlib
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvloop

from bench.machine import CHECKOUT, SERVER_CORE
from bench.peers import on_core

#: Rounds of key derivation for each per cent. 100 % takes a millisecond or two.
_ROUNDS = 50


@contextmanager
def busy_server() -> Iterator[str]:
    """Gives its URL, to which `/100` or `/110` is added."""
    command = [*on_core(SERVER_CORE), sys.executable, "-m", __name__]
    with subprocess.Popen(command, cwd=CHECKOUT, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.terminate()


class _Busy(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        percent = int(data.split(b" ", 2)[1][1:])
        key = hashlib.pbkdf2_hmac("sha256", uuid.uuid4().bytes, b"salt", percent * _ROUNDS)
        self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 64\r\n\r\n" + key.hex().encode())


async def _serve() -> None:
    server = await asyncio.get_running_loop().create_server(_Busy, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve())
