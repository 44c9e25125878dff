"""A client with a private supervisor, started as a child on first use and again if it is lost."""

import asyncio
import math
import os
import signal
from contextlib import suppress
from typing import TypeVar

import msgspec
import zmq
from msgspec.structs import replace

from signallab.client import Client
from signallab.command_types import MAX_TEARDOWN_S, Command
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.runtime.tasks import Tasks, is_set_within
from signallab.settings import EngineOptions
from signallab.wire import sockets
from signallab.wire.launch import launch
from signallab.wire.link import Emit, Link, refuse

R = TypeVar("R")

#: How long the supervisor has to stop its jobs and write their reports.
_STOP_S = 10 + MAX_TEARDOWN_S


class EmbeddedClient(Client):
    """Runs an engine of its own, which ends when this client is closed or its process dies."""

    def __init__(self, options: EngineOptions) -> None:
        self.options = options
        self._engine: _Engine | None = None

    def start(self) -> Link:
        """Start the supervisor unless it runs. A front calls this early to hide its start-up."""
        if self._engine is None:
            self._engine = _Engine(self.options)
        elif self._engine.ended.is_set():
            # Whoever holds the id of a lost job must not reach a new job with it.
            self._engine = _Engine(replace(self.options, lasting_job_ids=True))
        return self._engine.link

    async def call(self, command: Command[R], on_event: Emit | None = None) -> R:
        return await self.start().call(command, on_event)

    async def close(self) -> None:
        if self._engine:
            await self._engine.stop()


class _Engine:
    """One supervisor process, with its socket."""

    def __init__(self, options: EngineOptions) -> None:
        try:
            self._supervisor = launch()
        except OSError as error:
            if error.filename:
                raise LabError("file.unwritable", path="/tmp", detail=error.strerror) from error
            raise LabError("engine.fork_failed", detail=error.strerror) from error
        self._say(msgspec.json.encode(options))
        self._socket = sockets.open_socket(zmq.DEALER, sockets.FRONT)
        self._socket.connect(sockets.endpoint(self._supervisor.folder))
        self.link = Link(self._socket.send, refuse)
        self.ended = asyncio.Event()
        self._heartbeat_s = options.heartbeat_s
        self._missed_heartbeats = 0
        self._was_heard = False
        self._tasks = Tasks()
        self._tasks.start("supervisor", self._supervise())

    async def stop(self) -> None:
        """Ask the supervisor to stop, and kill it if that takes too long."""
        if not self.ended.is_set():
            self._say(b"")  # An empty line tells it that we are leaving, and have not died.
            self._supervisor.signal(signal.SIGCONT)  # If it is frozen, it can still save its runs.
            if not await is_set_within(self.ended, _STOP_S):
                self._supervisor.signal(signal.SIGKILL)
        await self._tasks.finish()

    def _say(self, line: bytes) -> None:
        assert self._supervisor.process.stdin
        with suppress(BrokenPipeError):
            self._supervisor.process.stdin.write(line + b"\n")
            self._supervisor.process.stdin.flush()

    def _hear(self, frame: bytes) -> None:
        self._was_heard = True
        self._missed_heartbeats = 0
        self.link.feed(frame)

    async def _supervise(self) -> None:
        silence: Problem | None = None
        try:
            async with Tasks() as tasks:
                tasks.start("receive", sockets.receive_forever(self._socket, self._hear))
                silence = await self._until_gone_or_silent()
        finally:
            status = self._supervisor.remove()
            if status:
                _kill_session(self._supervisor.process.pid)
            self.ended.set()
            self.link.close(silence or problem("engine.lost", exit=status))
            sockets.close_socket(self._socket)

    async def _until_gone_or_silent(self) -> Problem | None:
        """Count missed heartbeats and not time, so that it is not killed after we were paused."""
        loop = asyncio.get_running_loop()
        gone = asyncio.Event()
        # Nothing is written to its stdout, which is readable only when it has exited.
        assert self._supervisor.process.stdout
        stdout = self._supervisor.process.stdout.fileno()
        loop.add_reader(stdout, gone.set)
        try:
            while not await is_set_within(gone, self._heartbeat_s):
                self._missed_heartbeats += 1
                if self._is_unresponsive():
                    seconds = math.ceil(self._missed_heartbeats * self._heartbeat_s)
                    return problem("engine.unresponsive", seconds=seconds)
        finally:
            loop.remove_reader(stdout)
        return None

    def _is_unresponsive(self) -> bool:
        beyond = self._missed_heartbeats - sockets.MAX_MISSED_ENGINE_HEARTBEATS
        if beyond <= 0:
            return False
        if self._was_heard or beyond > sockets.STARTING_HEARTBEATS:
            return True
        import psutil

        return psutil.Process(self._supervisor.process.pid).status() == psutil.STATUS_STOPPED


def _kill_session(leader: int) -> None:
    """Kill what a dead supervisor left. Workers end by themselves, but a frozen one cannot."""
    import psutil

    for pid in psutil.pids():
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == leader:
                os.kill(pid, signal.SIGKILL)
