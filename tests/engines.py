"""A real engine for tests, and ways to wait for what it does."""

import itertools
import os
import queue
import socket
import time

import psutil
from msgspec.structs import replace

from signallab.client.blocking import BlockingClient
from signallab.client.embedded import EmbeddedClient
from signallab.commands.jobs import JobsStopAll
from signallab.commands.runs import ExperimentRun
from signallab.settings import HEARTBEAT_S, engine_options

PATIENCE_S = 30
#: For an engine whose time-outs a test waits for.
QUICK_HEARTBEAT_S = 0.3


class Engine(BlockingClient):
    def __init__(self, folder, heartbeat_s=HEARTBEAT_S, **options):
        self.data_dir = folder / "data"
        self.secrets_dir = folder / "secrets"
        self.secrets_dir.mkdir(parents=True, exist_ok=True)
        chosen = engine_options(data_dir=self.data_dir, secrets_dir=self.secrets_dir, **options)
        super().__init__(EmbeddedClient(replace(chosen, heartbeat_s=heartbeat_s)))
        #: For a test of asynchronous code: the client, and the loop that it belongs to.
        self.client, self.loop = self._client, self._loop

    def run(self, *nodes, seed=None, timeout=60, **more):
        """Run these nodes; `more` goes into the document."""
        return self.call(ExperimentRun(document(*nodes, **more), seed=seed, timeout=timeout))

    def begin(self, *nodes, **more):
        """Start a run, and give its future and its events."""
        events = Events()
        return self.submit(ExperimentRun(document(*nodes, **more)), events.put), events

    def set_secret(self, name, value):
        """The engine masks it from then on, so choose a value that no other test's text holds."""
        (self.secrets_dir / name).write_text(value)

    def stop_all(self):
        self.call(JobsStopAll())


class Events(queue.Queue):
    def wait_for(self, patience_s=PATIENCE_S, /, **facts):
        """The next event whose attributes have these values."""
        while True:
            event = self.get(timeout=patience_s)
            if all(getattr(event, name, None) == value for name, value in facts.items()):
                return event


def document(*nodes, **more):
    """A node without an id is named after its type, and its position if that is taken."""
    named = {}
    for position, node in enumerate(nodes):
        name = node.get("id") or node["type"]
        name = f"{name}{position}" if name in named else name
        named[name] = {**node, "id": name}
    return {"name": "Test", "nodes": list(named.values()), **more}


def edges(*wires):
    """Each wire is `a>b>c`, where `a:port` leaves by that output."""
    return [
        dict(zip(("from", "port"), source.split(":"), strict=False), to=to.partition(":")[0])
        for wire in wires
        for source, to in itertools.pairwise(wire.split(">"))
    ]


def last_step(result, node_id):
    return next(step for step in reversed(result.steps) if step.node_id == node_id)


def eventually(condition, seconds=PATIENCE_S):
    """Poll for what sends no event, such as another process's end. Gives the true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return value


def forkserver_of(job):
    """The parent of this job's worker."""
    return _own(psutil.Process(job.pid).parent())


def supervisor_of(job):
    """The parent of this job's forkserver."""
    return _own(forkserver_of(job).parent())


def _own(process):
    """An orphan's parent is init, and a test must never signal what it did not start."""
    assert psutil.Process() in process.parents(), f"{process} was not started by this test"
    return process


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
_ports = itertools.count(os.getpid() * 37)


def fixed_port():
    """For a document that must name a port before the run binds it.

    It lies below the range that the system hands out, in a band of this test process's own.
    """
    while True:
        port = 20_000 + _worker % 12 * 1000 + next(_ports) % 1000
        with socket.socket() as stream, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
            try:
                stream.bind(("127.0.0.1", port))
                datagrams.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
