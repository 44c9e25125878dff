"""Worker processes: forked from a warm server, watched, and their last output kept."""

import asyncio
import importlib
import multiprocessing
import os
import resource
import signal
import tempfile
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path
from typing import Any

#: Preloaded by the forkserver. Its `main` is where every worker begins.
RUNTIME = "workers.runtime"
MAX_OUTPUT = 32 * 1024

_MOST_DESCRIPTORS = 2**20
_context = multiprocessing.get_context("forkserver")


def start_forkserver(folder: str) -> None:
    """Start it before any loop or ZeroMQ context exists, with its socket in our private folder."""
    _raise_descriptor_limit()
    tempfile.tempdir = folder
    _context.set_forkserver_preload([__name__, RUNTIME, "workers.preload"])
    # It must not hold our stdin, which is the front's lifeline.
    lifeline = os.dup(0)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    forkserver.ensure_running()
    os.dup2(lifeline, 0, inheritable=False)
    os.close(lifeline)


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else hard
    for wanted in (most, min(most, 10_240)):  # macOS refuses more than its own maximum.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
            return


def _enter(*arguments: Any) -> None:
    importlib.import_module(RUNTIME).main(*arguments)


class Process:
    """One worker process. `exited` gives its exit status, or minus the signal that killed it."""

    def __init__(self, *arguments: Any) -> None:
        self._loop = asyncio.get_running_loop()
        self._tail = b""
        self._output, writer = _context.Pipe(duplex=False)
        with writer:
            self._process = _context.Process(target=_enter, args=(writer, *arguments))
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
