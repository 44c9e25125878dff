"""The answer that HTTP figures are measured on, and what a client's CPU spends on each.

Every answer differs, as a real API's do: a request id, ten headers and 900 bytes of JSON.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import httpx
import psutil

from bench.machine import SERVER_CORE
from bench.peers import Nginx, nginx, on_core

#: Each contender runs this long, and is measured for `WINDOW_S` once it is under way.
RUN_S, WINDOW_S = 2, 1.3

_JSON = '{"token": "$request_id", "path": "$uri", "text": "FILLER"}'
#: nginx adds Server, Date, Content-Type, Content-Length and Connection.
LOCATIONS = f"""
keepalive_time 1h;
location = /count {{ stub_status; }}
location /api {{
    default_type application/json;
    add_header X-Request-Id $request_id;
    add_header Cache-Control "private, max-age=0";
    add_header Vary Accept-Encoding;
    add_header X-Content-Type-Options nosniff;
    add_header ETag '"$request_id"';
    return 200 '{_JSON.replace("FILLER", "lorem ipsum " * 68)}';
}}
"""


class Cost(NamedTuple):
    """What a client achieved, and what it spent."""

    rps: float
    cpu_us: float


@dataclass
class Api:
    """`url` and every path below it give the answer."""

    server: Nginx
    status: httpx.Client

    @property
    def url(self) -> str:
        return f"{self.server.url}/api"

    def count(self) -> int:
        """How many requests nginx has had."""
        return int(self.status.get(f"{self.server.url}/count").text.splitlines()[2].split()[2])

    def cost(self, contender: Callable[[], object]) -> Cost:
        return cost(self.count, self.server.process.pid, contender)


@contextmanager
def api(**settings: Any) -> Iterator[Api]:
    """One nginx worker on the server's core. `settings` are those of `nginx`."""
    with (
        nginx(server=LOCATIONS, prefix=on_core(SERVER_CORE), **settings) as server,
        httpx.Client(verify=False, trust_env=False) as status,
    ):
        yield Api(server, status)


def cost(count: Callable[[], int], server_pid: int, contender: Callable[[], object]) -> Cost:
    """By the server's own count, in mid-run, so that no contender pays for its start."""
    with ThreadPoolExecutor(1) as thread:
        at_rest, running = count(), thread.submit(contender)
        while count() < at_rest + 500 and not running.done():
            time.sleep(0.05)
        clients = _clients(server_pid)
        first, cpu_before, began = count(), _cpu_s(clients), time.perf_counter()
        time.sleep(WINDOW_S)
        last, cpu_after, ended = count(), _cpu_s(clients), time.perf_counter()
        has_outrun = running.done()
        running.result()
    if has_outrun:
        raise RuntimeError("a contender ended before it had been measured")
    return Cost((last - first) / (ended - began), 1e6 * (cpu_after - cpu_before) / (last - first))


def _clients(server_pid: int) -> list[psutil.Process]:
    """All that this benchmark has started, but for the server. So our whole engine counts."""
    server = psutil.Process(server_pid)
    return list({*psutil.Process().children(recursive=True)} - {server, *server.children()})


def _cpu_s(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total
