"""A service that dies on purpose, to show what a model is told when a real one does."""

import asyncio
import os
import sys
from contextlib import closing
from typing import NoReturn, cast

from signallab.commands.probe import CrasherStart
from signallab.network.addresses import Address
from signallab.runtime.tasks import is_set_within
from workers.runtime import JobContext

EXIT_STATUS = 7

_HEALTHY = b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\nok\n"


class _Healthy(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, _: bytes) -> None:
        self._transport.write(_HEALTHY)
        self._transport.close()


async def work(task: CrasherStart, job: JobContext) -> None:
    """Answer 200 to everything, and exit with `EXIT_STATUS` after the delay."""
    if task.doomed:
        _die("the configuration cannot be read; giving up before the port is open")
    with closing(
        await asyncio.get_running_loop().create_server(_Healthy, "127.0.0.1", 0)
    ) as server:
        job.ready(url=f"http://{Address.of(server.sockets[0].getsockname())}")
        # Wait at least briefly, so that the ready event is sent before the crash.
        if not await is_set_within(job.stopping, max(task.delay_seconds, 0.1)):
            _die(f"simulated crash after {task.delay_seconds:g} s")


def _die(reason: str) -> NoReturn:
    print(f"FATAL: {reason}", file=sys.stderr, flush=True)
    os._exit(EXIT_STATUS)
