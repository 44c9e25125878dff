"""The program that `WarmPopen` forks from. Its stdin is a socket on which the requests come."""

import atexit
import gc
import json
import os
import pkgutil
import runpy
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path

_PACKAGES = ("signallab", "supervisor", "workers", "cli_front", "mcp_front", "http_front")
#: These run when they are imported, or bring a library that only a few tests need.
_LEFT_OUT = ("__main__", "pytest_plugin", "cluster", "grpc")
#: What our code imports only at first use.
_LIBRARIES = ("typer._adapters", "httpcore", "anyio._backends._asyncio", "psutil", "yaml")


def import_everything():
    # numpy would start threads, which a fork does not inherit.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import_module("workers.preload")
    for package in _PACKAGES:
        import_below(package)
    for library in _LIBRARIES:
        import_module(library)
    commands = import_module("signallab.commands")
    commands.command_decoder()
    commands.event_decoder()


def import_below(name):
    # A module that cannot be imported fails the tests that need it, and not all of them.
    with suppress(Exception):
        for found in pkgutil.iter_modules(getattr(import_module(name), "__path__", [])):
            if found.name not in _LEFT_OUT:
                import_below(f"{name}.{found.name}")


def next_request(control):
    """A request and its three streams. The process ends when nobody can ask any more."""
    message, streams, _, _ = socket.recv_fds(control, warm.REQUEST_BYTES, 3)
    if not message:
        os._exit(0)
    return json.loads(message), streams


def serve(control):
    """Fork for each request. This returns only in a fork, with the request that it is for."""
    while True:
        request, streams = next_request(control)
        control.send(b"heard")
        control.recv(64)
        parent = os.fork()
        if not parent:
            if os.fork():
                os._exit(0)
            take_over(request, streams, control)
            return request
        os.waitpid(parent, 0)
        for stream in streams:
            os.close(stream)
        control.send(b"0")


def take_over(request, streams, control):
    """Give this process what a new program would have got, and tell the asker its id."""
    if request["new_session"]:
        os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    with control:
        control.send(b"%d" % os.getpid())
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    tempfile.tempdir = None
    sys.argv = request["argv"]
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)
        mode, buffering = "w" if number else "r", 1 if name == "stderr" else -1
        new = os.fdopen(number, mode, buffering, old.encoding, old.errors, "\n", closefd=False)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)


def make_a_spare(request):
    """Fork while the front has no threads. Gives the request that each process is to run."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if os.fork():
        theirs.close()
        warm.WarmPopen.source = warm.Spare(ours)
        atexit.register(ours.close)
        return request
    ours.close()
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in range(3):  # Whoever reads the front's output must not wait for the spare.
        os.dup2(nothing, number)
    os.close(nothing)
    request, streams = next_request(theirs)
    take_over(request, streams, theirs)
    return request


def run(request):
    """Run the program and end as Python does, but without freeing all that was imported."""
    status = 0
    try:
        runpy.run_module(request["module"], run_name="__main__", alter_sys=sys.argv[0] == "-m")
    except SystemExit as ending:
        status = ending.code or 0
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        if stream and not stream.closed:
            stream.flush()
    os._exit(status)


if __name__ == "__main__":
    gc.disable()
    sys.path.append(str(Path(__file__).parents[2]))
    warm = import_module("tests.warm")
    import_everything()
    import_module("signallab.wire.launch").Popen = warm.WarmPopen
    gc.freeze()
    gc.enable()
    asked = serve(socket.socket(fileno=os.dup(0)))
    run(make_a_spare(asked) if asked["module"] == "cli_front" else asked)
