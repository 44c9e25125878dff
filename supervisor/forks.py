"""The supervisor's end of the forkserver: asks it for workers, and replaces it when it is lost."""

import asyncio
import os
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress

from signallab.runtime.tasks import Tasks
from signallab.wire import sockets
from supervisor.forkserver import REQUEST_BYTES, Started, spawn_a_forkserver


class Forks:
    """One forkserver at a time. The next request after its death starts another."""

    def __init__(self, first: Started, heartbeat_s: float) -> None:
        #: Held from a request until its answer, so that requests cannot fill the control socket.
        self.turn = asyncio.Lock()
        self._loop = asyncio.get_running_loop()
        self._server: Started | None = None
        self._missed_heartbeats = 0
        # A shorter `heartbeat_s` makes its imports no faster, so it keeps the usual time limit.
        self._most_missed = sockets.MAX_MISSED_ENGINE_HEARTBEATS / min(heartbeat_s, 1)
        self._tasks = Tasks()
        self._adopt(first)

    def request(self, module: str, descriptors: Sequence[int] = ()) -> None:
        """Ask for a worker with this output and lifeline or, without them, only for its imports."""
        server = self._server or self._adopt(spawn_a_forkserver())
        try:
            socket.send_fds(server.control, [module.encode().ljust(REQUEST_BYTES)], descriptors)
        except ConnectionError:  # The caller sees the lifeline close, and asks again.
            self.dismiss()

    def check_pulse(self) -> None:
        """Replace a forkserver that is dead, silent or stopped by a signal. That harms no job."""
        if self._server:
            self._missed_heartbeats += 1
            changed, status = os.waitpid(self._server.pid, os.WNOHANG | os.WUNTRACED)
            if changed and not os.WIFSTOPPED(status):
                self._let_go(self._server)
            elif changed or self._missed_heartbeats > self._most_missed:
                self.dismiss()

    def dismiss(self) -> None:
        """Kill the forkserver. Its workers go on."""
        server = self._server
        if server:
            os.kill(server.pid, signal.SIGKILL)
            self._let_go(server)
            self._tasks.start("reap forkserver", asyncio.to_thread(os.waitpid, server.pid, 0))

    def _adopt(self, server: Started) -> Started:
        self._server = server
        self._missed_heartbeats = 0
        server.control.setblocking(False)
        self._loop.add_reader(server.control.fileno(), self._hear, server)
        return server

    def _let_go(self, server: Started) -> None:
        self._server = None
        self._loop.remove_reader(server.control.fileno())
        server.control.close()

    def _hear(self, server: Started) -> None:
        with suppress(ConnectionError):
            if server.control.recv(4096):
                self._missed_heartbeats = 0
                return
        self.dismiss()
