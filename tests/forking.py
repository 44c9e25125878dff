"""Starts a program of ours as a fork of a server that has imported it already.

Importing takes a new `signallab` command and its engine over a second, and a fork takes a tenth of
that. The fork is a real process with its own arguments, environment, folder, streams and signals.
It is a child of the server, though, and not of the process that asked for it.

This file is both ends: `popen` asks, and `python forking.py SOCKET` is the server.
"""

import atexit
import gc
import importlib
import os
import pickle
import pkgutil
import resource
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from signallab.runtime.accelerator import SWITCH
from signallab.wire import launch

SIGNALLAB = str(Path(sys.executable).with_name("signallab"))

#: How each program that can be forked is started, and the module that this runs.
_PROGRAMS = {
    (SIGNALLAB,): "cli_front",
    (sys.executable, "-P", "-m", "cli_front"): "cli_front",
    (sys.executable, "-P", "-m", "supervisor"): "supervisor",
}
_PACKAGES = ("signallab", "supervisor", "workers", "cli_front", "mcp_front", "http_front")
#: These run a program, or are slow to import and seldom needed.
_NOT_IMPORTED = ("__main__", "pytest_plugin", "workers.cluster", "tables.workbook")
#: Variables that are read while Python starts or imports, which a fork has behind it.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", SWITCH)
_INHERITED_LIMITS = (resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE)
_OPTIONS = {"stdin", "stdout", "stderr", "env", "cwd", "encoding", "start_new_session", "limits"}
_MOST_REQUEST_BYTES = 2**18


class Server:
    """The server as others reach it. Its process starts when the first fork is wanted."""

    def __init__(self, address, stack=None):
        self.address = address
        self._env = dict(os.environ)
        self._conditions = _conditions(self._env)
        self._starting = threading.Lock()
        #: Will stop the process. None once that runs.
        self._stack = stack

    def suits(self, env):
        return _conditions(env) == self._conditions

    def connect(self):
        with self._starting:
            if self._stack:
                self._start()
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        connection.connect(self.address)
        return connection

    def _start(self):
        command = [sys.executable, "-P", __file__, self.address]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        # numpy would otherwise start threads, and a process with threads cannot safely fork.
        env = self._env | {"OPENBLAS_NUM_THREADS": "1"}
        process = self._stack.enter_context(subprocess.Popen(command, env=env, **pipes))
        assert process.stdout.readline(), "the fork server could not start"
        self._stack = None


def _conditions(env):
    """What a fork takes from the server, and so must be the same for whoever asks."""
    network = Path("/proc/thread-self/ns/net").readlink()
    return network, {name: env[name] for name in env if name.startswith(_READ_AT_START)}


_server = None
_may_fork = True


@contextmanager
def serving():
    """Within this, `popen` forks where it can, and so does every engine that is started."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, ExitStack() as stack:
        _use(Server(f"{folder}/socket", stack))
        yield


@contextmanager
def afresh():
    """Within this, nothing is forked."""
    global _may_fork
    before, _may_fork = _may_fork, False
    try:
        yield
    finally:
        _may_fork = before


def _use(server):
    global _server
    _server = server
    launch.subprocess = SimpleNamespace(Popen=popen, PIPE=subprocess.PIPE)


def popen(command, **options):
    """Like `subprocess.Popen`, which it calls for all that a fork could not do in the same way.

    `limits` maps resources to their limits, as `resource.setrlimit` takes them.
    """
    command = list(map(os.fspath, command))
    env = options.get("env") or os.environ
    if _server and _may_fork and options.keys() <= _OPTIONS and _server.suits(env):
        for start, module in _PROGRAMS.items():
            if tuple(command[: len(start)]) == start:
                return Fork(module, [command[0], *command[len(start) :]], **options)
    if limits := options.pop("limits", None):
        options["preexec_fn"] = lambda: _set_limits(limits)
        options["env"] = env | {"PYTHONDONTWRITEBYTECODE": "1"}  # A limit could cut a file short.
    return subprocess.Popen(command, **options)


def _set_limits(limits):
    for kind, limit in limits.items():
        resource.setrlimit(kind, limit)


class Fork:
    """The part of `subprocess.Popen` that tests and the engine's launcher use."""

    def __init__(self, module, argv, *, encoding=None, **options):
        sys.audit("tests.fork", argv)
        self.args, self.returncode = argv, None
        self.stdin = self.stdout = self.stderr = None
        limits = {kind: resource.getrlimit(kind) for kind in _INHERITED_LIMITS}
        request = SimpleNamespace(
            module=module,
            argv=argv,
            env=dict(options.get("env") or os.environ),
            cwd=Path.cwd() / (options.get("cwd") or ""),
            limits=limits | options.get("limits", {}),
            new_session=options.get("start_new_session"),
        )
        self._keeper = _server.connect()
        with ExitStack() as lent:
            streams = []
            for number, name in enumerate(("stdin", "stdout", "stderr")):
                given = options.get(name)
                if given == subprocess.PIPE:
                    ours, given = os.pipe() if number else reversed(os.pipe())
                    mode = ("r" if number else "w") + ("" if encoding else "b")
                    setattr(self, name, os.fdopen(ours, mode, encoding=encoding))
                    lent.callback(os.close, given)
                elif given == subprocess.DEVNULL:
                    lent.callback(os.close, given := os.open(os.devnull, os.O_RDWR))
                elif given == subprocess.STDOUT:
                    given = streams[1]
                elif given is None:
                    given = number
                streams.append(given if isinstance(given, int) else given.fileno())
            socket.send_fds(self._keeper, [pickle.dumps(request)], streams)
        said = self._keeper.recv(16)
        assert said.startswith(b"pid "), f"{argv} ended before it began"
        self.pid = int(said.removeprefix(b"pid "))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            for stream in filter(None, (self.stdout, self.stderr, self.stdin)):
                stream.close()
        finally:
            self.wait()

    def wait(self, timeout=None):
        if self.returncode is None:
            self._keeper.settimeout(timeout)
            try:
                self.returncode = int(self._keeper.recv(16))
            except (TimeoutError, BlockingIOError):
                raise subprocess.TimeoutExpired(self.args, timeout) from None
            self._keeper.close()
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def communicate(self, timeout=None):
        with ThreadPoolExecutor() as pool:
            read = [each and pool.submit(each.read) for each in (self.stdout, self.stderr)]
            try:
                self.wait(timeout)
            finally:
                self.kill()  # After a time-out, the readers would otherwise never end.
        return tuple(each and each.result() for each in read)

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _import_everything():
    gc.disable()
    for package in map(importlib.import_module, _PACKAGES):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not any(each in found.name for each in _NOT_IMPORTED):
                importlib.import_module(found.name)
    # What every engine and every command works out first.
    from cli_front.declaring import output_options
    from signallab.commands import command_decoder, event_decoder
    from signallab.experiments.validation import validate
    from signallab.library.bundle import template

    command_decoder(), event_decoder(), output_options(), validate(template("http-check"))
    gc.freeze()
    gc.enable()
    assert len(list(Path("/proc/self/task").iterdir())) == 1, "an import has started a thread"


def _accept(address):
    """Gives each connection to a child of its own, the keeper, and returns only in that child."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        print("ready", flush=True)
        while True:
            ready, _, _ = select.select([listener, sys.stdin], [], [])
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            if sys.stdin in ready:  # It has ended, so the tests are over.
                os._exit(0)
            connection, _ = listener.accept()
            if not os.fork():
                return connection
            connection.close()


def _keep(connection):
    """Forks the program, tells its exit code, and returns only in the program."""
    request, streams, _, _ = socket.recv_fds(connection, _MOST_REQUEST_BYTES, 3)
    if not (pid := os.fork()):
        return pickle.loads(request), streams
    try:
        for each in streams:
            os.close(each)
        # It stays a zombie until its exit code is read, so a late signal cannot reach a stranger.
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        sign = 1 if ended.si_code == os.CLD_EXITED else -1
        connection.send(b"%d" % (sign * ended.si_status))
        connection.recv(1)
    finally:
        os.waitpid(pid, 0)
        os._exit(0)


def _become(request, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    if request.new_session:
        os.setsid()
    _set_limits(request.limits)
    os.chdir(request.cwd)
    os.environ.clear()
    os.environ.update(request.env)
    tempfile.tempdir = None
    sys.argv = request.argv
    sys.dont_write_bytecode = True  # A limit could cut a file short.


def _exit(ending):
    """Python would go on to take all the modules apart, which costs more than most commands do."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(ending.code)


def _serve(address):
    ending = SimpleNamespace(code=1)
    atexit.register(_exit, ending)  # The first to be registered runs last.
    _import_everything()
    _use(Server(address))
    with _accept(address) as connection:
        request, streams = _keep(connection)
        _become(request, streams)
        connection.send(b"pid %d" % os.getpid())
    try:
        runpy.run_module(request.module, run_name="__main__")
    except SystemExit as asked:  # Each of the programs ends by asking for it.
        ending.code = asked.code


if __name__ == "__main__":
    _serve(sys.argv[1])
