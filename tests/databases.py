"""A real PostgreSQL and a real Redis on loopback. A test skips where one is not installed."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from bench.peers import Missing, program
from tests.engines import fixed_port


@contextmanager
def postgres():
    """Gives its DSN. PostgreSQL refuses to run as root, who therefore runs it as nobody."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not found[0]:
        raise Missing("PostgreSQL is not installed")
    initdb, port = Path(found[0]).resolve(), fixed_port()
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        owner = {"cwd": folder, "user": "nobody" if os.geteuid() == 0 else None}
        if owner["user"]:
            shutil.chown(folder, "nobody")
        options = ["--username=test", "--auth=trust", "--no-sync", "--no-locale"]
        subprocess.run([initdb, "-D", "data", *options], check=True, capture_output=True, **owner)
        command = [initdb.with_name("postgres"), "-D", "data", "-F", "-k", "", "-h", "127.0.0.1"]
        with _running([*command, "-p", str(port)], signal.SIGQUIT, **owner):
            yield f"postgresql://test@127.0.0.1:{port}/postgres"


@contextmanager
def redis():
    """Gives its `host:port`. It saves nothing."""
    port = fixed_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with _running(command, signal.SIGKILL):
        yield f"127.0.0.1:{port}"


@contextmanager
def _running(command, stop, **options):
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **output, **options) as process:
        try:
            assert any("eady to accept connections" in line for line in process.stdout)
            yield
        finally:
            process.send_signal(stop)
