"""Starts our own programs as forks of one that has imported everything, which saves a second each.

`WarmPopen` is a `Popen`. What it starts is a real child with its own arguments, environment, folder
and standard streams, so signals, exit codes and pipes work as ever. Wherever a fork would differ
from a new program, such as in another network namespace, it starts a new program instead.

A fork does not show a missing import, and its /proc/PID/environ and cmdline are the template's.
A test of such things uses `subprocess`, or is marked `cold`. `pytest --cold` marks every test.
"""

import ctypes
import inspect
import json
import os
import resource
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

#: The most that a request may hold. A longer command line starts a new program.
REQUEST_BYTES = 2**16

_SCRIPT = str(Path(sys.executable).with_name("signallab"))
_PR_SET_CHILD_SUBREAPER = 36
#: Python or a C library reads these when a program starts, so a fork cannot change them.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ", "MPL")


class WarmPopen(subprocess.Popen):
    """Forks `signallab` or `python -P -m` one of our modules. Anything else starts as usual."""

    #: Who forks for this process: a `Template`, a `Spare`, or None for nobody.
    source = None

    def _execute_child(self, *arguments):
        usual = super()._execute_child
        given = inspect.signature(usual).bind(*arguments).arguments
        request = _request(given) if self.source else None
        if not request or not self.source.is_fit_for(request):
            usual(*arguments)
            return
        ends = (given["p2cread"], given["c2pwrite"], given["errwrite"])
        streams = [number if end == -1 else end for number, end in enumerate(ends)]
        self.pid = self.source.start(json.dumps(request).encode(), streams)
        self._child_created = True
        pipes = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
        self._close_pipe_fds(*(given[name] for name in pipes))


def run(command, *, timeout=90, **options):
    """As `subprocess.run`, with no input and both outputs captured."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with WarmPopen(command, **pipes | options) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        finally:
            process.kill()
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def _request(given):
    """What to tell a fork, or None if this command line or one of Popen's options rules it out."""
    words = [os.fsdecode(word) for word in given["args"]]
    if words[0] == _SCRIPT:
        module, argv = "cli_front", words
    elif words[:3] == [sys.executable, "-P", "-m"] and words[3] in ("cli_front", "supervisor"):
        module, argv = words[3], ["-m", *words[4:]]
    else:
        return None
    if given["preexec_fn"] or given["pass_fds"] or given["process_group"] != -1:
        return None
    request = {
        "module": module,
        "argv": argv,
        "env": {name: os.fsdecode(value) for name, value in (given["env"] or os.environ).items()},
        "cwd": str(Path(given["cwd"] or ".").absolute()),
        "new_session": given["start_new_session"],
    }
    return request if len(json.dumps(request)) < REQUEST_BYTES else None


def _surroundings(env):
    """What a new program would get from this thread, and a fork would get from its template."""
    thread = Path("/proc/thread-self")
    status = (thread / "status").read_text().splitlines()
    return (
        [line for line in status if line.startswith(("Umask", "Uid", "Cpus_allowed:"))],
        [(thread / "ns" / kind).readlink() for kind in ("net", "mnt", "user")],
        resource.getrlimit(resource.RLIMIT_NOFILE),
        {name: value for name, value in env.items() if name.startswith(_READ_AT_START)},
    )


class Template:
    """The process that a test process's children are forked from. It starts at its first use."""

    def __init__(self):
        self._env = dict(os.environ)
        self._surroundings = _surroundings(self._env)
        self._turn = threading.Lock()
        self._process = self._control = None

    def is_fit_for(self, request):
        return _surroundings(request["env"]) == self._surroundings

    def start(self, request, streams):
        """Give the new process's id."""
        with self._turn:
            if not self._process:
                self._launch()
            socket.send_fds(self._control, [request], streams)
            assert self._control.recv(64) == b"heard", "the template has ended"
            # The fork's parent ends at once, and the fork becomes our child.
            with _adopting_orphans():
                self._control.send(b"go")
                # One message is the fork's id, and the other says that its parent has ended.
                return max(int(self._control.recv(64)) for _ in range(2))

    def _launch(self):
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-P", Path(__file__).with_name("template.py")]
            self._process = subprocess.Popen(
                command, stdin=theirs, stdout=subprocess.DEVNULL, env=self._env
            )

    def close(self):
        if self._process:
            self._control.close()
            self._process.kill()
            self._process.wait()


class Spare:
    """A child that a forked front made in advance, to become its first supervisor."""

    def __init__(self, control):
        self._control = control
        self._surroundings = _surroundings(os.environ)

    def is_fit_for(self, request):
        return _surroundings(request["env"]) == self._surroundings

    def start(self, request, streams):
        """Give the new process's id."""
        WarmPopen.source = None
        with self._control:
            socket.send_fds(self._control, [request], streams)
            return int(self._control.recv(64))


@contextmanager
def _adopting_orphans():
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
