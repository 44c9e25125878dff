"""One client's call, and its answer: whole if it comes soon, else streamed."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

import msgspec
from starlette.responses import Response, StreamingResponse

from http_front.host import Host
from http_front.wire import error_fields, result_fields
from http_front.worded import worded
from signallab.command_types import Command
from signallab.commands.host import NDJSON
from signallab.commands.runs import ExperimentRun
from signallab.errors import LabError
from signallab.problems import unexpected
from signallab.results.events import Event
from signallab.runtime.tasks import is_set_within
from signallab.wording import Wording

HEARTBEAT_S = 15.0
#: A client that is this many bytes behind misses the next events. It always gets the result.
MAX_UNSENT_BYTES = 8 * 2**20

JSON = "application/json"
_lines: Callable[[Any], bytes] = msgspec.json.Encoder().encode_lines


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """A response whose body is the value, which may hold structs, as JSON."""
    return Response(msgspec.json.encode(value), status, headers, JSON)


class HostedCall:
    """A command under way for a client. It goes on to its end even if the client leaves."""

    def __init__(
        self,
        host: Host,
        command: Command[Any],
        *,
        as_lines: bool,
        words: Wording | None = None,
    ) -> None:
        self._host = host
        self._command = command
        self._words = words
        self._is_run = isinstance(command, ExperimentRun)
        self._as_lines = as_lines
        self._unsent = bytearray()
        self._news = asyncio.Event()
        self._is_done = False
        self._reply: Any = None
        self._error: LabError | None = None
        host.calls.start(command.command_name(), self._make())

    async def response(self) -> Response:
        """The answer, begun at the first event or heartbeat so that a refusal is still a 422."""
        keeps_alive = self._as_lines or self._is_run
        await (self._news_or_beat() if keeps_alive else self._news.wait())
        if self._is_done and not self._unsent:
            if self._error:
                raise self._error
            if not (self._is_run and self._as_lines):
                return json_response(self._reply)
        return StreamingResponse(
            self._as_ndjson() if self._as_lines else self._after_spaces(),
            media_type=NDJSON if self._as_lines else JSON,
            headers={"X-Accel-Buffering": "no"},  # Or nginx in front would hold the lines back.
        )

    async def _make(self) -> None:
        try:
            reply = await self._host.call(self._command, self._take)
            self._reply = result_fields(reply) if self._is_run else reply
            if self._words:
                self._reply = worded(reply, self._words)
        except LabError as error:
            self._error = error
        except Exception as error:
            self._error = LabError(unexpected(error))
            raise
        finally:
            self._is_done = True
            self._news.set()

    def _take(self, event: Event) -> None:
        if self._as_lines and len(self._unsent) < MAX_UNSENT_BYTES:
            self._unsent += _lines([event])
            self._news.set()

    async def _news_or_beat(self) -> None:
        """Wait for news, or until a heartbeat is due.

        None is due while the supervisor hangs, so that clients time out.
        """
        while not await is_set_within(self._news, HEARTBEAT_S):
            if await self._host.answers_within(HEARTBEAT_S):
                return

    async def _as_ndjson(self) -> AsyncIterator[bytes]:
        try:
            while self._unsent or not self._is_done:
                self._news.clear()
                lines = bytes(self._unsent)
                self._unsent.clear()
                yield lines or _lines([{"type": "heartbeat"}])
                if not self._is_done:
                    await self._news_or_beat()
        finally:
            self._as_lines = False  # Nothing is kept for a client that has left.
            self._unsent.clear()
        if self._error:
            yield _lines([{"type": "error", "error": error_fields(self._error, self._words)}])
        elif self._is_run:
            yield _lines([{"type": "ended", **self._reply}])
        else:
            yield _lines([{"type": "result", "result": self._reply}])

    async def _after_spaces(self) -> AsyncIterator[bytes]:
        """Plain JSON, after a space for each heartbeat to keep the connection alive."""
        while not self._is_done:
            yield b" "
            await self._news_or_beat()
        failure = self._error and {
            "outcome": "failed",
            "error": error_fields(self._error, self._words),
        }
        yield msgspec.json.encode(failure or self._reply)
