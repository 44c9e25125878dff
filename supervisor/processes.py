"""Worker processes: forked from a warm server, watched, and their last output kept."""

import asyncio
import os
import signal
from contextlib import suppress
from typing import Any

from supervisor.forkserver import CONTEXT, enter

MAX_OUTPUT = 32 * 1024


class Process:
    """One worker process. `exited` gives its exit status, or minus the signal that killed it."""

    def __init__(self, *arguments: Any) -> None:
        self._loop = asyncio.get_running_loop()
        self._tail = b""
        self._output, writer = CONTEXT.Pipe(duplex=False)
        with writer:
            self._process = CONTEXT.Process(target=enter, args=(writer, *arguments))
            self._process.start()
        assert self._process.pid
        self.pid = self._process.pid
        self.exited: asyncio.Future[int] = self._loop.create_future()
        os.set_blocking(self._output.fileno(), False)
        self._loop.add_reader(self._output.fileno(), self._read)
        self._loop.add_reader(self._process.sentinel, self._reap)

    @property
    def output(self) -> list[str]:
        """The last lines of its stdout and stderr. A line that the limit cut is left out."""
        lines = self._tail.decode(errors="replace").splitlines()
        return lines[1:] if len(self._tail) == MAX_OUTPUT else lines

    def signal(self, number: signal.Signals) -> None:
        if not self.exited.done():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self._output.fileno(), 2**20)
            self._tail = (self._tail + data)[-MAX_OUTPUT:]
            if not data:
                self._loop.remove_reader(self._output.fileno())

    def _reap(self) -> None:
        self._loop.remove_reader(self._process.sentinel)
        status = self._process.exitcode
        # A worker leads a process group, so this ends whatever it started and left behind.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._read()
        self._loop.remove_reader(self._output.fileno())
        self._output.close()
        self._process.close()
        assert status is not None
        self.exited.set_result(status)
