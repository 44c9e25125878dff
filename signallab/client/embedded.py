"""A client with a private supervisor, started as a child on first use and again if it is lost."""

import asyncio
import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from typing import TypeVar

import msgspec
import zmq

from signallab import sockets
from signallab.client import Client
from signallab.commands.base import Command
from signallab.errors import LabError, problem
from signallab.link import Emit, Link, refuse
from signallab.options import EngineOptions
from signallab.tasks import Tasks, is_set_within

R = TypeVar("R")

#: A socket's path holds 103 bytes on macOS, and the forkserver's is 51 longer than this folder's.
_LONGEST_TMPDIR = 48
_STOP_S = 10
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class EmbeddedClient(Client):
    def __init__(self, options: EngineOptions) -> None:
        self.options = options
        self._engine: _Engine | None = None

    def start(self) -> Link:
        """Start the supervisor unless it runs. A front calls this early to hide its start-up."""
        if self._engine is None or self._engine.ended.is_set():
            self._engine = _Engine(self.options)
        return self._engine.link

    async def call(self, command: Command[R], on_event: Emit | None = None) -> R:
        return await self.start().call(command, on_event)

    async def close(self) -> None:
        if self._engine:
            await self._engine.stop()


def _private_folder() -> str:
    try:
        short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TMPDIR
        return tempfile.mkdtemp(prefix="signallab-", dir=None if short else "/tmp")
    except OSError as error:
        raise LabError("file.unwritable", path="/tmp", detail=error.strerror) from error


class _Engine:
    """One supervisor process, with its folder and its socket."""

    def __init__(self, options: EngineOptions) -> None:
        self._folder = _private_folder()
        self._socket = sockets.open_socket(zmq.DEALER, sockets.FRONT)
        self._socket.connect(sockets.endpoint(self._folder))
        self._stopping = asyncio.Event()
        self.link = Link(self._socket.send, refuse)
        self.ended = asyncio.Event()
        self._tasks = Tasks()
        self._tasks.start("supervisor", self._supervise(options))

    async def stop(self) -> None:
        self._stopping.set()
        await self._tasks.finish()

    async def _supervise(self, options: EngineOptions) -> None:
        status = None
        try:
            # Its stdin is the lifeline: it stops at end-of-file, so also if we are killed.
            # Its own session keeps Ctrl+C in a terminal from reaching it before we do.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "supervisor"),
                *(self._folder, msgspec.json.encode(options)),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.DEVNULL,
                env=os.environ | _ONE_THREAD,
                start_new_session=True,
            )
            async with Tasks() as tasks:
                tasks.start("receive", sockets.receive_forever(self._socket, self.link.feed))
                tasks.start("stop", self._stop_when_asked(process))
                status = await process.wait()
            # Its group holds the forkserver, which a frozen worker would keep alive.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        finally:
            self.ended.set()
            self.link.close(problem("engine.lost", exit=status))
            sockets.close_socket(self._socket)
            shutil.rmtree(self._folder, ignore_errors=True)

    async def _stop_when_asked(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin
        try:
            await self._stopping.wait()
            process.stdin.write(b"\n")  # A goodbye, which a killed front cannot say.
        finally:
            process.stdin.close()
        if not await is_set_within(self.ended, _STOP_S):
            with suppress(ProcessLookupError):
                process.kill()
