"""A Ray cluster of two nodes and a target host, in network namespaces that have no route out.

Ray looks for its own address by routing to a public one, and its usage statistics ask cloud
metadata addresses. So it is only ever started, and joined, from inside these namespaces.
"""

import ctypes
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from bench.peers import Missing, Nginx, nginx, program
from signallab.client.blocking import BlockingClient
from signallab.client.embedded import EmbeddedClient
from signallab.commands.runs import RunsList
from signallab.settings import engine_options

_CLONE_NEWNET = 0x40000000
_RAY_PORT = 6379


def _ip(*arguments: str) -> str:
    done = subprocess.run([program("ip"), *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Missing(f"network namespaces cannot be made here: {done.stderr.strip()}")
    return done.stdout


@dataclass
class Host:
    namespace: str
    address: str

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Move this thread into the namespace. What it starts meanwhile stays there."""
        with (
            Path("/proc/thread-self/ns/net").open("rb") as home,
            Path("/run/netns", self.namespace).open("rb") as there,
        ):
            _set_namespace(there.fileno())
            try:
                yield
            finally:
                _set_namespace(home.fileno())

    def pids(self) -> set[int]:
        return set(map(int, _ip("netns", "pids", self.namespace).split())) - {os.getpid()}

    def kill(self) -> None:
        """End every process in the namespace, as a power cut would. All were started by us."""
        while pids := self.pids():
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def _set_namespace(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")


@contextmanager
def hosts(count: int) -> Iterator[list[Host]]:
    """Hosts joined by veth pairs to a bridge in the first one's namespace."""
    prefix = f"signallab-{secrets.token_hex(3)}"
    made = [Host(f"{prefix}-{at}", f"10.77.0.{at + 1}") for at in range(count)]
    hub = made[0].namespace
    with ExitStack() as cleanup:
        for at, host in enumerate(made):
            _ip("netns", "add", host.namespace)
            cleanup.callback(_ip, "netns", "delete", host.namespace)
            cleanup.callback(host.kill)
            if at == 0:
                _ip("-n", hub, "link", "add", "lab", "type", "bridge")
            else:
                pair = ("type", "veth", "peer", "name", "lab", "netns", host.namespace)
                _ip("-n", hub, "link", "add", f"to{at}", *pair)
                _ip("-n", hub, "link", "set", f"to{at}", "master", "lab", "up")
            _ip("-n", host.namespace, "address", "add", f"{host.address}/24", "dev", "lab")
            _ip("-n", host.namespace, "link", "set", "lab", "up")
            _ip("-n", host.namespace, "link", "set", "lo", "up")
        yield made


class Arrival(NamedTuple):
    source: str
    at: float
    path: str


@dataclass
class Cluster:
    head: Host
    node: Host
    target: Host

    @property
    def address(self) -> str:
        return f"{self.head.address}:{_RAY_PORT}"

    @contextmanager
    def engine(self, **options: Any) -> Iterator[BlockingClient]:
        """An engine on the head that joins this cluster, unless `options` say otherwise."""
        options = {"ray": self.address, "allow_targets": [self.target.address], **options}
        with tempfile.TemporaryDirectory(prefix="cluster-") as folder:
            before = self.head.pids()
            with self.head.entered():
                client = BlockingClient(EmbeddedClient(engine_options(data_dir=folder, **options)))
            with client:
                client.call(RunsList(limit=1))
                children = {child.pid for child in psutil.Process().children()}
                if not children & (self.head.pids() - before):
                    raise RuntimeError("the engine did not start inside the namespace")
                yield client

    @contextmanager
    def nginx(self, **settings: Any) -> Iterator[Nginx]:
        with ExitStack() as running:
            with self.target.entered():
                server = running.enter_context(nginx(host=self.target.address, **settings))
            yield server

    @contextmanager
    def logging_nginx(self) -> Iterator[tuple[str, Callable[[], list[Arrival]]]]:
        """Its URL, and a way to read what has arrived so far."""
        with tempfile.NamedTemporaryFile(prefix="arrivals-") as log:

            def arrivals() -> list[Arrival]:
                lines = map(str.split, Path(log.name).read_text().split("\n")[:-1])
                return [Arrival(source, float(at), path) for source, at, path in lines]

            timed = "log_format timed '$remote_addr $msec $request_uri';"
            with self.nginx(http=timed, server=f"access_log {log.name} timed;", log=True) as server:
                yield server.url, arrivals


@contextmanager
def cluster(*, head_only: bool = False) -> Iterator[Cluster]:
    """One CPU on each of two nodes, with token authentication. The token is in the environment."""
    if find_spec("ray") is None:
        raise Missing("the extra `cluster` is not installed")
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp"))
        made = Cluster(*cleanup.enter_context(hosts(3)))
        for name in settings.keys() - os.environ.keys():
            cleanup.callback(os.environ.pop, name)
        cleanup.callback(os.environ.update, {k: os.environ[k] for k in settings if k in os.environ})
        os.environ.update(settings)
        head = [
            "--head",
            f"--port={_RAY_PORT}",
            "--include-dashboard=false",
            f"--temp-dir={folder}",
        ]
        _start_ray(made.head, Path(folder), head)
        if not head_only:
            _start_ray(made.node, Path(folder), [f"--address={made.address}"])
        yield made


def _start_ray(host: Host, folder: Path, role: list[str]) -> None:
    command = [str(Path(sys.executable).with_name("ray")), "start", *role, "--disable-usage-stats"]
    command += [f"--node-ip-address={host.address}", "--num-cpus=1"]
    command += [f"--object-store-memory={80 * 2**20}"]
    log = folder / f"{host.namespace}.log"
    with host.entered(), log.open("w") as output:
        done = subprocess.run(command, stdout=output, stderr=output, timeout=90, check=False)
    if done.returncode:
        raise RuntimeError(f"Ray did not start: {log.read_text()}")
