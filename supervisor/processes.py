"""Worker processes: forked from a warm server, watched, and their last output kept."""

import asyncio
import os
import signal
import socket
from contextlib import ExitStack, suppress

from signallab.errors import LabError
from supervisor.forks import Forks
from supervisor.forkserver import EXITED, FORK_FAILED, FORKED, NEWS

MAX_OUTPUT = 32 * 1024
#: How many forkservers may die over one request before it is given up.
FORK_ATTEMPTS = 5


class Process:
    """One worker process. Call `fork`, and then `wait`."""

    _lifeline: socket.socket
    _output: int

    def __init__(self, forks: Forks, module: str, briefing: bytes) -> None:
        """`briefing` is the line that the worker reads from its lifeline when it begins."""
        self.pid: int | None = None
        self.has_exited = False
        #: Its exit status, or minus its signal. None if the forkserver did not live to tell.
        self.status: int | None = None
        self._forks = forks
        self._module = module
        self._briefing = briefing
        self._loop = asyncio.get_running_loop()
        self._tail = b""

    @property
    def output(self) -> list[str]:
        """The last lines of its stdout and stderr. A line that the limit cut is left out."""
        lines = self._tail.decode(errors="replace").splitlines()
        return lines[1:] if len(self._tail) == MAX_OUTPUT else lines

    def signal(self, number: signal.Signals) -> None:
        if self.pid and not self.has_exited:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    async def fork(self) -> None:
        """Return once `pid` is known, or raise why there is no process."""
        detail = None
        try:
            async with self._forks.turn:
                for _ in range(FORK_ATTEMPTS):
                    await self._try_to_fork()
                    if self.pid:
                        return
        except OSError as error:
            detail = error.strerror
        self.has_exited = True
        raise LabError("engine.fork_failed", detail=detail)

    async def wait(self) -> None:
        """Brief the worker, and keep its output until it has exited."""
        assert self.pid
        os.set_blocking(self._output, False)
        self._loop.add_reader(self._output, self._read_output)
        with suppress(ConnectionError):
            await self._loop.sock_sendall(self._lifeline, self._briefing + b"\n")
        what, number = await self._news()
        while what == FORKED:
            what, number = await self._news()
        self.status = number if what == EXITED else None
        self.has_exited = True
        # A worker leads a process group, so this ends whatever it started and left behind.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._read_output()
        self._loop.remove_reader(self._output)
        os.close(self._output)
        self._lifeline.close()

    async def _try_to_fork(self) -> None:
        """Leaves `pid` unset if the forkserver died before it forked."""
        with ExitStack() as our_ends:
            with ExitStack() as their_ends:
                self._output, writer = os.pipe()
                our_ends.callback(os.close, self._output)
                their_ends.callback(os.close, writer)
                self._lifeline, theirs = socket.socketpair()
                our_ends.enter_context(self._lifeline).setblocking(False)
                their_ends.enter_context(theirs)
                self._forks.request(self._module, (writer, theirs.fileno()))
            what, number = await self._news()
            if what == FORK_FAILED:
                raise OSError(number, os.strerror(number))
            if what == FORKED:
                self.pid = number
                our_ends.pop_all()

    async def _news(self) -> tuple[bytes | None, int]:
        """The lifeline's next message, or None once worker and forkserver have closed it."""
        with suppress(ConnectionError):
            data = await self._loop.sock_recv(self._lifeline, NEWS.size)
            if data:
                return NEWS.unpack(data)
        return None, 0

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self._output, 2**20)
            self._tail = (self._tail + data)[-MAX_OUTPUT:]
            if not data:
                self._loop.remove_reader(self._output)
