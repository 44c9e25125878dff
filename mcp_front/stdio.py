"""JSON-RPC lines on stdin and stdout, as the streams that the SDK's server reads and writes.

The SDK's own transport ignores batches and lines that are not JSON, and abandons the calls under
way when stdin closes. This one answers them all.
"""

import json
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import anyio
import mcp_types as types
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.dispatcher import as_request_id, coerce_request_id
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from signallab.text import compact_json

#: Room for a document of the largest size, sent as a string with every character escaped.
MAX_LINE = 32 * 2**20

_ID = rb'"id"\s*:\s*(-?[0-9]{1,19}|"[\w.:-]*")'
_ID_AT_AN_END = re.compile(rb'^\s*\{(?:\s*"\w+"\s*:\s*"[^"]*"\s*,)*\s*%b|%b\s*\}\s*$' % (_ID, _ID))
_END = 256

Incoming = SessionMessage | Exception


@dataclass
class _Line:
    """The answers that one line of input is owed."""

    is_batch: bool
    owed: int = 1
    answers: list[Any] = field(default_factory=list)


class Streams(NamedTuple):
    """What the SDK's server needs to talk over stdio: the messages that come in and go out."""

    incoming: MemoryObjectReceiveStream[Incoming]
    outgoing: MemoryObjectSendStream[SessionMessage]
    #: Promises to send this request's answer whatever comes. False if it was cancelled already.
    promise_answer: Callable[[types.RequestId | None], bool]


@asynccontextmanager
async def stdio_streams() -> AsyncIterator[Streams]:
    """Meanwhile descriptor 0 is empty and 1 is stderr, so that nothing else can reach the wire."""
    to_server, incoming = anyio.create_memory_object_stream[Incoming]()
    outgoing, from_server = anyio.create_memory_object_stream[SessionMessage]()
    with os.fdopen(os.dup(0), "rb") as source, os.fdopen(os.dup(1), "wb", buffering=0) as sink:
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        os.dup2(2, 1)
        wire = _Wire(source, sink, to_server)
        async with anyio.create_task_group() as group:
            group.start_soon(wire.read)
            group.start_soon(wire.write, from_server)
            yield Streams(incoming, outgoing, wire.promise_answer)


class _Wire:
    def __init__(
        self, source: BinaryIO, sink: BinaryIO, to_server: MemoryObjectSendStream[Incoming]
    ) -> None:
        self._source = source
        self._sink = sink
        self._to_server = to_server
        self._writing = anyio.Lock()
        self._unanswered: dict[types.RequestId, _Line] = {}
        self._promised: set[types.RequestId] = set()
        self._input_ended = False

    def promise_answer(self, request_id: types.RequestId | None) -> bool:
        if request_id is None or coerce_request_id(request_id) not in self._unanswered:
            return False
        self._promised.add(coerce_request_id(request_id))
        return True

    async def read(self) -> None:
        while True:
            data, is_whole = await anyio.to_thread.run_sync(self._read_line)
            if not data:
                break
            if not is_whole:
                await self._refuse_line(data, f"A message may have {MAX_LINE >> 20} MiB at most")
            elif data.strip():
                await self._take_line(data)
        self._input_ended = True
        self._end_if_idle()

    async def write(self, from_server: MemoryObjectReceiveStream[SessionMessage]) -> None:
        async with from_server:
            async for each in from_server:
                message = each.message.model_dump(by_alias=True, exclude_unset=True)
                if "method" in message:
                    await self._send(message)
                elif line := self._unanswered.pop(coerce_request_id(message["id"]), None):
                    self._promised.discard(coerce_request_id(message["id"]))
                    await self._settle(line, message)

    def _read_line(self) -> tuple[bytes, bool]:
        """A line and whether it is whole. Of one that is too long, only the two ends."""
        data = self._source.readline(MAX_LINE)
        if len(data) < MAX_LINE or data.endswith(b"\n"):
            return data, True
        tail = data[-_END:]
        while not tail.endswith(b"\n") and (more := self._source.readline(2**20)):
            tail = (tail + more)[-_END:]
        return data[:_END] + tail, False

    async def _take_line(self, data: bytes) -> None:
        try:
            value = json.loads(data)
        except RecursionError:
            await self._refuse_line(data, "The message is nested too deeply")
        except ValueError as error:
            await self._refuse_line(data, f"Parse error: {error}")
        else:
            line = _Line(is_batch=isinstance(value, list) and bool(value))
            for member in value if line.is_batch else [value]:
                await self._take(member, line)
            await self._settle(line)

    async def _take(self, value: Any, line: _Line) -> None:
        given = value if isinstance(value, dict) else {}
        number = as_request_id(given.get("id"))
        try:
            message = types.jsonrpc_message_adapter.validate_python(value, by_name=False)
        except ValidationError:
            line.answers.append(_error(number, types.INVALID_REQUEST, "Invalid request"))
            return
        if isinstance(message, types.JSONRPCRequest):
            if self._unanswered.get(coerce_request_id(message.id)):
                line.answers.append(_error(number, types.INVALID_REQUEST, "This id is in use"))
                return
            self._unanswered[coerce_request_id(message.id)] = line
            line.owed += 1
        elif isinstance(message, types.JSONRPCNotification):
            if "id" in given and not message.method.startswith("notifications/"):
                line.answers.append(_error(None, types.INVALID_REQUEST, "Invalid request id"))
                return
            if message.method == "notifications/cancelled":
                cancelled = as_request_id((message.params or {}).get("requestId"))
                if cancelled is None or coerce_request_id(cancelled) in self._promised:
                    return
                await self._expect_no_answer(coerce_request_id(cancelled))
        await self._to_server.send(SessionMessage(message))

    async def _expect_no_answer(self, request_id: types.RequestId) -> None:
        line = self._unanswered.pop(request_id, None)
        if line:
            await self._settle(line)

    async def _settle(self, line: _Line, *answers: Any) -> None:
        line.answers += answers
        line.owed -= 1
        if not line.owed and line.answers:
            await self._send(line.answers if line.is_batch else line.answers[0])
        self._end_if_idle()

    def _end_if_idle(self) -> None:
        if self._input_ended and not self._unanswered:
            self._to_server.close()

    async def _refuse_line(self, data: bytes, reason: str) -> None:
        """Answer an unreadable line. Its id is sought at both ends, or the caller would wait on."""
        found = _ID_AT_AN_END.search(data[:_END] + data[_END:][-_END:])
        number = None
        with suppress(ValueError):
            number = found and json.loads(found[1] or found[2])
        await self._send(_error(number, types.PARSE_ERROR, reason))

    async def _send(self, message: Any) -> None:
        data = compact_json(message).encode(errors="replace") + b"\n"
        async with self._writing:
            await anyio.to_thread.run_sync(self._write_all, memoryview(data))

    def _write_all(self, data: memoryview) -> None:
        with suppress(ConnectionError):  # The client has gone, and stdin will say so.
            while data:
                data = data[self._sink.write(data) :]


def _error(number: Any, code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": number, "error": {"code": code, "message": message}}
