"""The server under the probe. It is spoken to without the SDK, which would tidy what it says."""

import asyncio
import itertools
import json
import os
import signal
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

import psutil

from cli_front.probe.control import as_line
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.runtime.tasks import Tasks, is_set_within
from signallab.text import CUT, compact_json, cut, how_it_ended
from signallab.version import __version__

PROTOCOL_VERSION = "2025-06-18"
MAX_LINE = 64 * 2**20
MAX_LOG_LINES = 10_000
MAX_LOG_LINE = 4000
MAX_PAGES = 1000
INITIALISE_S = 300

_TOO_LONG = f"{CUT} (too long)"
_LAST_LINES = 5
_GRACE_S = 2.0
#: How long its pipes are still read after its exit. Its children may keep them open for ever.
_DRAIN_S = 0.5
_METHOD_NOT_FOUND = {"code": -32601, "message": "Method not found"}


class ProbedServer:
    """An MCP server in a subprocess, with all that it has written."""

    def __init__(self, command: Sequence[str]) -> None:
        #: Its stderr, its notifications and its noise, in the order they came.
        self.log: deque[str] = deque(maxlen=MAX_LOG_LINES)
        #: The lines on its stdout that are not JSON-RPC.
        self.noise: deque[str] = deque(maxlen=20)
        self._command = command
        self._stderr: deque[str] = deque(maxlen=_LAST_LINES)
        self._ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._process: asyncio.subprocess.Process | None = None
        self._descendants: set[psutil.Process] = set()
        self._failure: Problem | None = None
        self._spawned = asyncio.Event()
        self._settled = asyncio.Event()
        self._ended = asyncio.Event()

    async def run(self) -> None:
        """Start and initialise the server, and read its output until it exits."""
        pipe = asyncio.subprocess.PIPE
        try:
            self._process = process = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                limit=MAX_LINE,
                start_new_session=True,
            )
        except OSError as error:
            self._fail(problem("probe.not_started", command=self._command[0], detail=str(error)))
            return
        finally:
            self._spawned.set()
        async with Tasks() as tasks:
            tasks.start("initialise", self._initialise())
            readers = [
                tasks.start("stdout", self._read_stdout(process.stdout)),
                tasks.start("stderr", self._read_stderr(process.stderr)),
            ]
            status = await process.wait()
            await asyncio.wait(readers, timeout=_DRAIN_S)
            _signal_group(process, signal.SIGKILL)  # At once, before the id is used again.
            self._fail(self._death(status))
            self._ended.set()

    async def tool_pages(self) -> list[Any]:
        """The result of `tools/list`, page by page."""
        pages = [await self._ask("tools/list", {})]
        while isinstance(pages[-1], dict) and (cursor := pages[-1].get("nextCursor")):
            if len(pages) == MAX_PAGES:
                raise LabError("probe.endless", max=MAX_PAGES)
            pages.append(await self._ask("tools/list", {"cursor": cursor}))
        return pages

    async def call_tool(self, params: dict[str, Any]) -> Any:
        """The result of `tools/call`. Progress is asked for, and goes to the log."""
        token = f"{params['name']}-{next(self._ids)}"
        return await self._ask("tools/call", params | {"_meta": {"progressToken": token}})

    async def stop(self) -> None:
        """Close its stdin, then signal it, then kill whatever it started that is still there."""
        await self._spawned.wait()
        process = self._process
        if not process:
            return
        self._note_descendants()
        assert process.stdin
        process.stdin.close()
        for number, grace in ((signal.SIGTERM, 0.5), (signal.SIGKILL, _GRACE_S)):
            if not await is_set_within(self._ended, grace):
                _signal_group(process, number)
        await self._ended.wait()
        self._process = None
        for descendant in self._descendants:
            with suppress(psutil.Error):
                descendant.kill()

    async def _initialise(self) -> None:
        hello = {
            "protocolVersion": PROTOCOL_VERSION,
            "capabilities": {},
            "clientInfo": {"name": "signallab-probe", "version": __version__},
        }
        try:
            async with asyncio.timeout(INITIALISE_S):
                answer = await self._request("initialize", hello)
        except TimeoutError:
            self._fail(problem("probe.init_silent", seconds=INITIALISE_S))
        except LabError as error:
            self._fail(error.problem)
        else:
            if "error" in answer:
                self._stderr.append(cut(compact_json(answer["error"]), 400))
                self._fail(problem("probe.init_failed", detail=self._last_words()))
            else:
                self._send(method="notifications/initialized")
                self._settled.set()

    async def _ask(self, method: str, params: dict[str, Any]) -> Any:
        await self._settled.wait()
        answer = await self._request(method, params)
        self._note_descendants()
        if "error" in answer:
            raise LabError("probe.refused", method=method, detail=compact_json(answer["error"]))
        return answer.get("result")

    async def _request(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if self._failure:
            raise LabError(self._failure)
        number = next(self._ids)
        answer: asyncio.Future[dict[str, Any]] = asyncio.get_running_loop().create_future()
        self._pending[number] = answer
        self._send(id=number, method=method, params=params)
        try:
            return await answer
        except asyncio.CancelledError:
            self._send(method="notifications/cancelled", params={"requestId": number})
            raise
        finally:
            del self._pending[number]

    def _send(self, **message: Any) -> None:
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(as_line({"jsonrpc": "2.0", **message}))

    async def _read_stdout(self, stream: asyncio.StreamReader | None) -> None:
        async for line in _lines(stream):
            if line is _TOO_LONG:  # It may be the answer to any call, so fail them all.
                self._fail_calls(problem("probe.too_long", max_mib=MAX_LINE >> 20))
                continue
            try:
                message = json.loads(line, parse_constant=int)  # NaN is not JSON: int refuses it.
            except (ValueError, RecursionError):
                message = None
            match message:
                case {"jsonrpc": "2.0", "method": "ping", "id": number}:
                    self._send(id=number, result={})
                case {"jsonrpc": "2.0", "method": _, "id": number}:
                    self._send(id=number, error=_METHOD_NOT_FOUND)
                case {"jsonrpc": "2.0", "id": int(number)} if number in self._pending:
                    self._settle(number, message)
                case {"jsonrpc": "2.0", "id": None, "error": _} if len(self._pending) == 1:
                    self._settle(min(self._pending), message)  # It could not read the request's id.
                case {"jsonrpc": "2.0"}:
                    self.log.append(cut(line, MAX_LOG_LINE))
                case _:
                    self.noise.append(cut(line))
                    self.log.append(f"[stdout] {cut(line, MAX_LOG_LINE)}")

    def _settle(self, number: int, answer: dict[str, Any]) -> None:
        if not self._pending[number].done():
            self._pending[number].set_result(answer)

    async def _read_stderr(self, stream: asyncio.StreamReader | None) -> None:
        async for line in _lines(stream):
            self.log.append(cut(line, MAX_LOG_LINE))
            if line.strip():
                self._stderr.append(cut(line, 400))

    def _death(self, status: int) -> Problem:
        was_ready = self._settled.is_set() and not self._failure
        return problem(
            "probe.died" if was_ready else "probe.died_starting",
            exit=status,
            how=how_it_ended(status),
            detail=self._last_words(),
        )

    def _last_words(self) -> str | None:
        return " | ".join(self._stderr) or None

    def _fail(self, reason: Problem) -> None:
        self._failure = reason
        self._settled.set()
        self._fail_calls(reason)

    def _fail_calls(self, reason: Problem) -> None:
        for answer in self._pending.values():
            if not answer.done():
                answer.set_exception(LabError(reason))

    def _note_descendants(self) -> None:
        """Note the server's descendants now, since after its death they cannot be traced to it."""
        if self._process and self._process.returncode is None:
            with suppress(psutil.Error):
                found = psutil.Process(self._process.pid).children(recursive=True)
                self._descendants = {*found, *filter(psutil.Process.is_running, self._descendants)}


def _signal_group(process: asyncio.subprocess.Process, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


async def _lines(stream: asyncio.StreamReader | None) -> AsyncIterator[str]:
    while stream:
        try:
            line = await stream.readline()
        except ValueError:  # It was longer than MAX_LINE, and the reader has dropped it.
            yield _TOO_LONG
            continue
        if not line:
            return
        yield line.decode(errors="replace").rstrip("\r\n")
