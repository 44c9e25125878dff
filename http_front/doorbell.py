"""Tells anyone that a Signal message came, and nothing more."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from http_front.connections import Limits
from http_front.serving import log, log_to_stderr, serving, stop_signal
from http_front.systemd import Systemd
from signallab.client import Client
from signallab.client.signal_bridge import Bridge
from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.problems import problem
from signallab.runtime.clock import now_ms
from signallab.runtime.tasks import Tasks, is_set_within
from signallab.settings import MessengerSettings
from signallab.wording import wording

LONGEST_WAIT_S = 300
COMMENT_EVERY_S = 20
#: Below the usual limit of 1,024 open files, so that one more can still be told 503.
MAX_CONNECTIONS = 900

_UNCACHED = {"cache-control": "no-store"}


class _Poll(Struct):
    since: int | None = None
    timeout: Annotated[float, Meta(ge=0)] = LONGEST_WAIT_S


class Doorbell:
    """Serves the news of a message as server-sent events, and to long polls."""

    def __init__(self) -> None:
        self.app = Starlette(
            routes=[Route("/doorbell", self._stream), Route("/doorbell/wait", self._wait)]
        )
        #: The last arrival's time in Unix ms, raised if need be so that it always increases.
        self._cursor = 0
        self._rings = 0
        self._rang = asyncio.Event()
        self._is_closed = False

    def ring(self) -> None:
        """Wake every client that is waiting."""
        self._cursor = max(now_ms(), self._cursor + 1)
        self._rings += 1
        rang, self._rang = self._rang, asyncio.Event()
        rang.set()

    def close(self) -> None:
        """Answer those who wait, and end the streams."""
        self._is_closed = True
        self._rang.set()

    async def _stream(self, _: Request) -> Response:
        events = self._events(self._rings)
        return StreamingResponse(events, headers=_UNCACHED, media_type="text/event-stream")

    async def _events(self, told: int) -> AsyncIterator[bytes]:
        """One event for each message. A count is kept for a slow reader, so there is no queue."""
        yield b": connected\n\n"
        while not self._is_closed:
            if told < self._rings:
                told += 1
                yield b"event: message\ndata:\n\n"
            elif not await is_set_within(self._rang, COMMENT_EVERY_S):
                yield b": waiting\n\n"

    async def _wait(self, request: Request) -> Response:
        try:
            poll = msgspec.convert(dict(request.query_params), _Poll, strict=False)
        except msgspec.ValidationError as error:
            wrong = problem("command.args_invalid", detail=str(error))
            return JSONResponse({"error": wording().error(wrong)}, 400)
        since = self._cursor if poll.since is None else poll.since
        if poll.since is not None and self._cursor <= since:
            async with Tasks() as tasks:
                rang = tasks.start("ring", self._newer_than(since))
                left = tasks.start("leave", _until_gone(request))
                seconds = min(poll.timeout, LONGEST_WAIT_S)
                await asyncio.wait((rang, left), timeout=seconds, return_when="FIRST_COMPLETED")
        answer = {"new": self._cursor > since, "cursor": max(self._cursor, since)}
        return JSONResponse(answer, headers=_UNCACHED)

    async def _newer_than(self, since: int) -> None:
        while self._cursor <= since and not self._is_closed:
            await self._rang.wait()


async def _until_gone(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def serve_doorbell(client: Client, settings: MessengerSettings, listen: Address) -> None:
    """Serve until SIGTERM. Losing the daemon is an error, or it would look like silence."""
    log_to_stderr()
    stopped, bell, bridge = stop_signal(), Doorbell(), Bridge(client, settings)

    async def watch() -> LabError | None:
        try:
            await bridge.watch(lambda _: bell.ring())
        except LabError as error:
            return error
        finally:
            stopped.set()
        return None

    async with serving(bell.app, listen, None, Limits(MAX_CONNECTIONS)) as url, Tasks() as tasks:
        await bridge.start()
        watching = tasks.start("watch", watch())
        log.info("Listening on %s/doorbell", url)
        Systemd().notify("READY=1")
        await stopped.wait()
        bell.close()
        error = watching.result() if watching.done() else None
        if error:
            raise error
