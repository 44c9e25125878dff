"""What an assistant waits for: round trips through a warm `signallab mcp`."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from statistics import median, quantiles
from typing import Any

import psutil

from bench.harness import Bench

_EMULATOR = {"protocol": "http", "bind": "127.0.0.1:0", "routes": []}
_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}


class _Session:
    def __init__(self, server: subprocess.Popen[bytes]) -> None:
        assert server.stdin and server.stdout
        self._requests, self._answers = server.stdin, server.stdout

    def send(self, **message: Any) -> None:
        self._requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._requests.flush()

    def request(self, method: str, params: dict[str, Any]) -> Any:
        self.send(id=1, method=method, params=params)
        return json.loads(self._answers.readline())["result"]

    def call(self, name: str, **arguments: Any) -> None:
        result = self.request("tools/call", {"name": name, "arguments": arguments})
        if result["isError"] or result["structuredContent"].get("outcome", "passed") != "passed":
            raise RuntimeError(result["content"][0]["text"])


def _ms(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def _kill(server: subprocess.Popen[bytes]) -> None:
    """Return once nothing that it started is left, or after 10 s."""
    started = psutil.Process(server.pid).children(recursive=True)
    server.kill()
    deadline = time.monotonic() + 10
    for process in started:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.002)


def run(bench: Bench) -> None:
    command = [sys.executable, "-P", "-m", "cli_front", "mcp", "--data-dir"]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(type=socket.SOCK_DGRAM) as receiver,
        subprocess.Popen([*command, folder], stdin=pipe, stdout=pipe) as server,
    ):
        session = _Session(server)
        bench.record(
            "Start to initialized", "ms", _ms(lambda: session.request("initialize", _HELLO))
        )
        session.send(method="notifications/initialized")
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(5)
        target = f"127.0.0.1:{receiver.getsockname()[1]}"

        def send_udp() -> None:
            session.call("send_udp", target=target, text="go")
            receiver.recv(16)

        trips: list[tuple[str, Callable[[], object], int, float | None]] = [
            ("ping, the protocol alone", lambda: session.request("ping", {}), 500, None),
            ("send_udp", send_udp, 500, 10),
            ("run of empty", lambda: session.call("run_experiment", template="empty"), 100, 100),
        ]
        for name, trip, count, limit in trips:
            trip()
            times = [_ms(trip) for _ in range(count // 5 if bench.quick else count)]
            bench.record(f"{name}, median", "ms", median(times), at_most=limit)
            bench.record(f"{name}, p95", "ms", quantiles(times, n=20)[-1])
        session.call("start_emulator", emulator=_EMULATOR)
        bench.record("SIGKILL to no process left", "ms", _ms(lambda: _kill(server)), at_most=2000)
