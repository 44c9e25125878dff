"""Serving an ASGI application as a service: its socket, TLS, log and signals."""

import asyncio
import errno
import logging
import math
import os
import signal
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from http_front.connections import DEFAULT_LIMITS, ConnectionReaper, Limits, limited_to
from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.runtime.tasks import Tasks

#: Longer than clients and proxies keep an idle connection, so that they are the ones to close it.
IDLE_S = 75
#: uvicorn ticks ten times a second, and connections are swept at every fifth tick.
_TICKS_PER_SWEEP = 5

log = logging.getLogger("signallab")


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, limits: Limits) -> None:
        super().__init__(config)
        self._limits = limits
        self._sweeper = ConnectionReaper(limits)
        self.accepting = asyncio.Event()

    def capture_signals(self) -> Any:
        """Signals are our caller's, which has work to end before the connections close."""
        return nullcontext()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.accepting.set()

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SWEEP == 0:
            self._sweeper.sweep(self.server_state.connections)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Drop the remaining clients, because cancelling their handlers would log tracebacks."""
        timer = asyncio.get_running_loop().call_later(self._limits.drain_s, self._drop_clients)
        await super().shutdown(sockets)
        timer.cancel()

    def _drop_clients(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


@asynccontextmanager
async def serving(
    app: ASGIApp,
    listen: Address,
    tls: ssl.SSLContext | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> AsyncIterator[str]:
    """Serve `app` for as long as the block lasts, and give its URL with the real port."""
    server = _Server(
        uvicorn.Config(
            app,
            lifespan="off",
            log_config=None,
            log_level=logging.WARNING,
            access_log=False,
            proxy_headers=False,  # A client must not choose the address that is logged for it.
            server_header=False,
            http=limited_to(limits),
            ws="websockets-sansio",
            ws_max_size=4096,  # Clients have nothing to say on a WebSocket.
            ws_per_message_deflate=False,
            limit_concurrency=limits.connections + 1,  # It refuses at its limit.
            timeout_keep_alive=IDLE_S,
            timeout_graceful_shutdown=math.ceil(limits.drain_s) + 2,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        ),
        limits,
    )
    server.config.load()
    with _listening(listen) as listener:
        url = f"{'https' if tls else 'http'}://{Address.of(listener.getsockname())}"
        async with Tasks() as tasks:
            tasks.start("http", server.serve([listener]))
            await server.accepting.wait()
            try:
                yield url
            finally:
                server.should_exit = True
                await tasks.finish()


def _listening(listen: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
    try:
        return socket.create_server(listen, family=family, dualstack_ipv6=listen.host == "::")
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise LabError("transport.address_in_use", target=str(listen)) from None
        detail = os.strerror(error.errno or 0)
        raise LabError("server.cannot_listen", target=str(listen), detail=detail) from None


def server_tls(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    """The context for HTTPS, or None. Without `key`, the certificate's file holds the key too."""
    if not certificate and not key:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # The empty password keeps OpenSSL from asking for one on the terminal.
        context.load_cert_chain(certificate or "", key, password="")
    except OSError as error:
        raise LabError("serve.tls_invalid", detail=error.strerror) from None
    return context


def stop_signal() -> asyncio.Event:
    """An event that SIGTERM and Ctrl+C set from now on."""
    stopped = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    return stopped


class _JournalFormatter(logging.Formatter):
    """The journal adds the time itself, and reads a syslog priority from each line's start."""

    def format(self, record: logging.LogRecord) -> str:
        priority = {logging.INFO: 6, logging.WARNING: 4}.get(record.levelno, 3)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def log_to_stderr() -> None:
    """Send the log to stderr, in the journal's format under systemd."""
    stderr = os.fstat(2)
    is_journal = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    timed = logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler = logging.StreamHandler()
    handler.setFormatter(_JournalFormatter() if is_journal else timed)
    logging.basicConfig(handlers=[handler])
    log.setLevel(logging.INFO)
