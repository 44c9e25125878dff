"""How the gate makes one run of a checkout."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from bench.api import api
from bench.machine import CLIENT_CORE
from bench.peers import on_core
from signallab.results.runs import RunRecord, read_report

Sides = Sequence[Callable[[], RunRecord]]

#: What a run may take beyond its loads.
_SLACK_S = 120


class Unmeasurable(Exception):
    """A side gave no numbers to judge."""


@contextmanager
def checkouts(folders: Sequence[Path], seconds: float) -> Iterator[Sides]:
    """Each checkout's own code runs one experiment, on this interpreter and its packages."""
    with (
        tempfile.TemporaryDirectory(prefix="gate-") as scratch,
        api() as target,
        _held_address() as emulator,
        _held_address() as relay,
    ):
        path = Path(scratch, "gate.json")
        path.write_bytes(
            msgspec.json.encode(_hot_paths(target.server.port, emulator, relay, seconds))
        )
        yield [partial(_run_checkout, folder, path, 3 * seconds + _SLACK_S) for folder in folders]


def _hot_paths(nginx_port: int, emulator: str, relay: str, seconds: float) -> dict[str, Any]:
    """The generator against nginx, against the HTTP emulator, and through a TCP relay."""
    direct = f"127.0.0.1:{nginx_port}"
    # As with nginx, no two answers are the same.
    body = '{"id": "{{counter}}", "text": "FILLER"}'.replace("FILLER", "lorem ipsum " * 72)
    answer = {"headers": [["X-Request-Id", "{{uuid}}"]], "body": body}
    routes = [{"path": "/api", "responses": [answer]}]
    profile = {"shape": "max", "duration_ms": round(seconds * 1000)}
    nodes: list[dict[str, Any]] = [
        {
            "id": "api",
            "type": "emulator",
            "emulator": {"protocol": "http", "bind": emulator, "routes": routes},
        },
        {
            "id": "link",
            "type": "impairment",
            "protocol": "tcp",
            "listen": relay,
            "target": direct,
            "profile": {},
        },
    ]
    nodes += [
        {
            "id": name,
            "type": "http",
            "request": {"method": "GET", "url": f"http://{address}/api"},
            "load": {"profile": profile, "concurrency": 64, "processes": 1},
        }
        for name, address in {"generator": direct, "emulator": emulator, "relay": relay}.items()
    ]
    return {"name": "Gate", "nodes": nodes}


def _run_checkout(folder: Path, document: Path, timeout: float) -> RunRecord:
    """By its command line, which unlike the engine's messages is the same in every version.

    All its processes share one core, so a rate is the inverse of their cost per request.
    """
    inherited = {key: value for key, value in os.environ.items() if "SIGNALLAB_" not in key}
    with tempfile.TemporaryDirectory(dir=document.parent) as data_dir:
        command = [*on_core(CLIENT_CORE), sys.executable, "-P", "-m", "cli_front", "run"]
        done = subprocess.run(
            [*command, document, "--data-dir", data_dir, "--timeout", str(round(timeout))],
            env=inherited | {"PYTHONPATH": str(folder)},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise Unmeasurable(
                f"The run of {folder} failed:\n{(done.stdout + done.stderr)[-2000:]}"
            )
        return read_report(next(Path(data_dir, "runs").glob("*.json")))


@contextmanager
def _held_address() -> Iterator[str]:
    """Bound but not listening, a socket keeps the port for a document that has to name it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"
