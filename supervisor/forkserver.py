"""The warm process that workers are forked from. It has no thread, loop or ZeroMQ context.

A request on its control socket is a module's name with two descriptors: the worker's output, and
its lifeline to the supervisor. News of that worker goes back on the lifeline, so a worker needs
nothing more from the forkserver once it runs, and outlives it.
"""

import importlib
import os
import resource
import select
import signal
import socket
import struct
import sys
import traceback
from contextlib import suppress
from typing import NamedTuple, NoReturn

from signallab.commands import command_decoder, event_decoder
from signallab.runtime.startup import loading_for_good

#: A request is padded to this length.
REQUEST_BYTES = 64
#: One piece of news on a lifeline: what happened, and the process id, errno or exit status.
NEWS = struct.Struct("=ci")
FORKED, FORK_FAILED, EXITED = b"F", b"E", b"X"

_MOST_DESCRIPTORS = 2**20
#: What the supervisor and every worker need, beside the commands.
_SHARED = ("uvloop", "signallab.wire.link", "signallab.wire.sockets", "signallab.wording")
#: After this long without work it sends a heartbeat, and may warm up further.
_IDLE_S = 2


class Started(NamedTuple):
    """A forkserver as the supervisor holds it."""

    pid: int
    control: socket.socket


def fork_the_forkserver(first_worker: str, withheld: int) -> Started:
    """Start the first one as a copy of this process, which spares it the imports that we share.

    It imports `first_worker` at once. `withheld` is a descriptor that it must not keep.
    """
    _raise_descriptor_limit()
    for module in _SHARED:
        importlib.import_module(module)
    command_decoder()
    event_decoder()
    ours, theirs = socket.socketpair()
    pid = os.fork()
    if not pid:
        ours.close()
        os.close(withheld)
        _serve(theirs, first_worker)
    theirs.close()
    return Started(pid, ours)


def spawn_a_forkserver() -> Started:
    """Start a replacement. It is a new program, because the supervisor has threads by now."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", "-m", __name__]
        as_stdin = (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)
        try:
            pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=[as_stdin])
        except OSError:
            ours.close()
            raise
    return Started(pid, ours)


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else hard
    for wanted in (most, min(most, 10_240)):  # macOS refuses more than its own maximum.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
            return


def _serve(control: socket.socket, first_worker: str = "") -> NoReturn:
    try:
        # Neither it nor a worker may hold the supervisor's stdin, which is the front's lifeline.
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        _Forkserver(control).serve(first_worker)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


class _Forkserver:
    def __init__(self, control: socket.socket) -> None:
        with loading_for_good():
            self._runtime = importlib.import_module("workers.runtime")
            self._preload = importlib.import_module("workers.preload")
        self._control = control
        self._lifelines: dict[int, int] = {}
        self._child_exited, self._signal_writer = os.pipe()

    def serve(self, first_worker: str) -> None:
        """Serve until the supervisor is gone, and then take its workers along."""
        os.set_blocking(self._signal_writer, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._signal_writer, warn_on_full_buffer=False)
        self._preload.warm_up_for(first_worker)
        with suppress(ConnectionError, EOFError):
            while True:
                self._take_turn()
        for pid in self._lifelines:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)

    def _take_turn(self) -> None:
        self._control.send(b".")  # A heartbeat.
        watched = [self._control.fileno(), self._child_exited]
        ready, _, _ = select.select(watched, [], [], _IDLE_S)
        if self._child_exited in ready:
            os.read(self._child_exited, 4096)
            self._reap()
        if self._control.fileno() in ready:
            self._take_request()
        # Importing takes a core, so it never happens beside a job that may be measuring.
        if not ready and not self._lifelines:
            self._preload.warm_up_further()

    def _take_request(self) -> None:
        request, descriptors, _, _ = socket.recv_fds(self._control, REQUEST_BYTES, 2)
        if not request:
            raise EOFError
        module = request.decode().strip()
        self._preload.warm_up_for(module)
        if len(descriptors) == 2:
            self._fork(module, *descriptors)
        else:  # Only an order to warm up, or we had no room for both descriptors.
            for descriptor in descriptors:
                os.close(descriptor)

    def _fork(self, module: str, output: int, lifeline: int) -> None:
        try:
            pid = os.fork()
        except OSError as error:
            _tell(lifeline, FORK_FAILED, error.errno or 0)
            os.close(lifeline)
        else:
            if not pid:
                self._become_worker(module, output, lifeline)
            _tell(lifeline, FORKED, pid)
            self._lifelines[pid] = lifeline
        os.close(output)

    def _become_worker(self, module: str, output: int, lifeline: int) -> NoReturn:
        try:
            os.setpgid(0, 0)
            # The forkserver also reports this id, but may be killed before it has.
            _tell(lifeline, FORKED, os.getpid())
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            self._control.close()
            os.set_inheritable(lifeline, False)
            os.dup2(output, 1)
            os.dup2(output, 2)
            for each in (output, self._child_exited, self._signal_writer):
                os.close(each)
            for each in self._lifelines.values():
                os.close(each)
            self._runtime.main(module, lifeline)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self) -> None:
        while self._lifelines:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            lifeline = self._lifelines.pop(pid)
            _tell(lifeline, EXITED, os.waitstatus_to_exitcode(status))
            os.close(lifeline)


def _tell(lifeline: int, what: bytes, number: int) -> None:
    with suppress(ConnectionError):
        os.write(lifeline, NEWS.pack(what, number))


if __name__ == "__main__":
    _serve(socket.socket(fileno=os.dup(0)))
