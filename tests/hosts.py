"""A real lab host for tests: `signallab serve` on a port that the system chooses."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from websockets.sync.client import connect

from http_front.wire import public_commands, read_arguments
from signallab.client.blocking import BlockingClient
from signallab.client.remote import RemoteClient
from tests.engines import PATIENCE_S, document, eventually
from tests.forking import SIGNALLAB, popen

TOKEN = "a-token-for-tests-0123456789abcdef"

QUICK = document({"type": "delay", "ms": 1})
LONG = document({"type": "delay", "ms": 60_000})
EMULATOR = {"protocol": "http", "bind": "127.0.0.1:0", "routes": [{"path": "/", "responses": [{}]}]}


class LabHost:
    """`options` are the flags with which a client command reaches it."""

    def __init__(self, folder, token):
        self.token = token
        self.token_file = folder / "token"
        self.data_dir = folder / "data"
        self.secrets_dir = folder / "secrets"
        self.log_file = folder / "serve.log"
        self.process = self.url = None

    @property
    def options(self):
        return ["--server", self.url, *(["--token-file", str(self.token_file)] * bool(self.token))]

    @property
    def log(self):
        return self.log_file.read_text()

    def client(self):
        """A blocking client, to be used in a `with`."""
        return BlockingClient(RemoteClient(self.url, self.token))

    def events(self, **options):
        """The event WebSocket, to be used in a `with`."""
        options.setdefault("additional_headers", {"Authorization": f"Bearer {self.token}"})
        return connect(f"ws{self.url.removeprefix('http')}/api/events", proxy=None, **options)

    def set_secret(self, name, value):
        (self.secrets_dir / name).write_text(value)


@contextmanager
def lab_host(folder, *flags, token=TOKEN, env=None, under=(), port=0):
    """Give a LabHost that keeps its files in `folder`. `under` is a command that wraps it."""
    host = LabHost(Path(folder), token)
    host.secrets_dir.mkdir(parents=True, exist_ok=True)
    command = [*under, SIGNALLAB, "serve", "--listen", f"127.0.0.1:{port}"]
    command += ["--data-dir", host.data_dir, "--secrets-dir", host.secrets_dir, *flags]
    if token:
        host.token_file.write_text(token)
        command += ["--token-file", host.token_file]
    with host.log_file.open("wb") as log:
        host.process = popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | (env or {})
        )

    def listening():
        assert host.process.poll() is None, host.log
        return re.search(r"Listening on (\S+),", host.log)

    try:
        host.url = eventually(listening)[1]
        yield host
    finally:
        host.process.terminate()
        try:
            host.process.wait(PATIENCE_S)
        finally:
            host.process.kill()


def load_on(local, name="Test"):
    """A gentle load that lasts longer than any test."""
    profile = {"shape": "constant", "rate": 50, "duration_ms": 120_000}
    request = {"url": f"http://{local}/"}
    load = {"profile": profile, "processes": 1}
    return document({"type": "http", "request": request, "load": load}, name=name)


def start(client, command, **arguments):
    """Call a command by its name, with its arguments as JSON has them."""
    return client.call(read_arguments(arguments, public_commands()[command]))
