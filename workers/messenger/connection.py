"""JSON-RPC with signal-cli, as a subprocess or a daemon, connected again whenever it is lost."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any

import msgspec

from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.runtime.tasks import Tasks, is_set_within
from signallab.settings import MessengerSettings
from signallab.text import cut, printable
from workers.messenger.failures import ended, last_words, refusal

#: Room for an attachment of 100 MB in base64.
MAX_LINE = 192 << 20
ANSWER_S = 120
DIAL_S = 5
DAEMON_PAUSE_S = 0.25
#: A silent connection counts as working only after this long, because a tunnel to a missing daemon
#: accepts and then hangs up.
SETTLED_S = 5
#: How long a subprocess may live on after it has closed its stdout.
EXIT_S = 5
#: How long the subprocess gets to close its database. Our whole job must stop within a second.
GOODBYE_S = 0.8
#: Starting Java is costly, so a subprocess that fails is tried ever more slowly, up to this.
LONGEST_PAUSE_S = 60

#: These methods are about the daemon as a whole, and take no account.
_WITHOUT_ACCOUNT = ("listAccounts", "version", "startLink", "finishLink")

log = logging.getLogger("signallab")


class SignalCliConnection:
    """Carries calls to signal-cli, and hands what it receives to `on_receive`."""

    def __init__(
        self,
        settings: MessengerSettings,
        on_receive: Callable[[dict[str, Any]], None],
        on_connect: Callable[[], None] = lambda: None,
    ) -> None:
        #: Why it is not connected, and whether waiting for a connection has become pointless.
        self.trouble: Problem | None = None
        self.is_hopeless = False
        self._settings = settings
        self._on_connect = on_connect
        self._on_receive = on_receive
        self._writer: asyncio.StreamWriter | None = None
        self._ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[dict[str, Any] | Problem]] = {}
        self._has_spoken = False
        self._stderr: deque[str] = deque(maxlen=20)
        self._changed = asyncio.Event()
        self._wanted = asyncio.Event()

    def was_tried(self) -> bool:
        """Whether the first attempt to connect has ended, either way."""
        return bool(self._writer or self.trouble)

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> None:
        """Test the condition after each arrival and each change of the connection."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._changed.wait()

    def raise_if_hopeless(self) -> None:
        """Raise why there is no connection, if waiting will not bring one."""
        if self.is_hopeless and self.trouble:
            raise LabError(self.trouble)

    async def connected(self) -> None:
        """Wait for a connection, or raise why there will be none."""
        if not self._writer:
            self.is_hopeless = False  # The user may have fixed the cause, so try once more.
            self._wanted.set()
            await self.until(lambda: self._writer or self.is_hopeless)
            self.raise_if_hopeless()

    async def call(self, method: str, params: dict[str, Any]) -> Any:
        """Send one request, never twice, and return its result."""
        await self.connected()
        if self._settings.daemon and self._settings.account and method not in _WITHOUT_ACCOUNT:
            params = {"account": self._settings.account} | params
        number = self._send(method, params)
        self._pending[number] = asyncio.get_running_loop().create_future()
        try:
            answer = await asyncio.wait_for(self._pending[number], ANSWER_S)
        except TimeoutError:
            raise LabError("messenger.unanswered", detail=last_words(self._stderr)) from None
        finally:
            del self._pending[number]
        if isinstance(answer, Problem):
            raise LabError(answer)
        if answer.get("error") is not None:
            raise LabError(refusal(answer["error"], self._settings.account))
        return answer.get("result")

    async def keep(self) -> None:
        """Stay connected to the daemon, or keep a subprocess running, until cancelled."""
        await (self._keep_daemon() if self._settings.daemon else self._keep_subprocess())

    async def _keep_daemon(self) -> None:
        settings, since = self._settings, monotonic()
        while True:
            self._has_spoken = False
            try:
                async with asyncio.timeout(DIAL_S):
                    reader, writer = await (
                        asyncio.open_connection(*settings.tcp, limit=MAX_LINE)
                        if settings.tcp
                        else asyncio.open_unix_connection(settings.socket, limit=MAX_LINE)
                    )
            except (OSError, UnicodeError) as error:
                detail = str(error) or None
            else:
                connected, detail = monotonic(), None
                await self._converse(reader, writer)
                self._fail_calls(problem("messenger.unanswered"))
                if self._has_spoken or monotonic() - connected >= SETTLED_S:
                    since = monotonic()
            away = problem("messenger.unreachable", target=settings.daemon, detail=detail)
            self._lose(away, is_hopeless=monotonic() - since >= settings.connect_s)
            await asyncio.sleep(DAEMON_PAUSE_S)

    async def _keep_subprocess(self) -> None:
        pause = DAEMON_PAUSE_S
        while True:
            self._has_spoken = False
            self._stderr.clear()
            reason = await self._run_subprocess()
            self._fail_calls(reason)
            self._lose(reason, is_hopeless=not self._has_spoken)
            pause = 1 if self._has_spoken else min(pause * 4, LONGEST_PAUSE_S)
            self._wanted.clear()
            await is_set_within(self._wanted, pause)

    async def _run_subprocess(self) -> Problem:
        program, account = self._settings.program, self._settings.account
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *(program, *(("-a", account) if account else ()), "jsonRpc"),
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                limit=MAX_LINE,
            )
        except OSError as error:
            return problem("messenger.missing", program=program, detail=error.strerror)
        assert process.stdin and process.stdout and process.stderr
        try:
            async with Tasks() as tasks:
                stderr = tasks.start("stderr", _keep_lines(process.stderr, self._stderr))
                await self._converse(process.stdout, process.stdin)
                await asyncio.wait([stderr, tasks.start("exit", process.wait())], timeout=EXIT_S)
                with suppress(ProcessLookupError):
                    process.kill()  # Pending calls await its exit, and a restart needs its lock.
        finally:
            with suppress(ProcessLookupError, TimeoutError):
                process.terminate()
                await asyncio.wait_for(process.wait(), GOODBYE_S)
        return ended(await process.wait(), self._stderr, has_spoken=self._has_spoken)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer, self.trouble, self.is_hopeless = writer, None, False
        self.announce()
        try:
            self._on_connect()
            while not reader.at_eof():
                try:
                    line = await reader.readline()
                    if line.strip():
                        self._take(msgspec.json.decode(line))
                except (ValueError, RecursionError) as error:
                    log.warning("Skipped a line from signal-cli: %s", error)
        except OSError as error:
            log.warning("Lost signal-cli: %s", error)
        finally:
            self._writer = None
            writer.close()

    def _take(self, message: Any) -> None:
        self._has_spoken = True
        match message:
            case {"method": "receive", "params": dict(params)}:
                self._on_receive(params)
                self.announce()
            case {"id": int(number)} if waiting := self._pending.get(number):
                if not waiting.done():
                    waiting.set_result(message)

    def _send(self, method: str, params: dict[str, Any]) -> int:
        assert self._writer
        number = next(self._ids)
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        if not self._writer.is_closing():  # Else the reader is about to fail the call.
            self._writer.write(msgspec.json.encode(request) + b"\n")
        return number

    def _fail_calls(self, reason: Problem) -> None:
        for waiting in self._pending.values():
            if not waiting.done():
                waiting.set_result(reason)

    def _lose(self, reason: Problem, *, is_hopeless: bool) -> None:
        if reason != self.trouble:
            log.warning("%s", LabError(reason))
        self.trouble, self.is_hopeless = reason, is_hopeless
        self.announce()

    def announce(self) -> None:
        """Have everyone in `until` test their condition again."""
        self._changed.set()
        self._changed.clear()


async def _keep_lines(stream: asyncio.StreamReader, lines: deque[str]) -> None:
    async for line in stream:
        lines.append(printable(cut(line.decode(errors="replace").strip(), 300)))
