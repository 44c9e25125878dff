"""wrk, the load generator that ours and our servers are held against."""

import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bench.machine import CLIENT_CORE
from bench.peers import on_core, program

_MS_PER = {"us": 0.001, "ms": 1, "s": 1000, "m": 60_000}


@dataclass(frozen=True)
class WrkResult:
    rps: float
    requests: int
    #: Socket errors, and answers that were neither 2xx nor 3xx.
    errors: int
    p50_ms: float
    p99_ms: float


def wrk_command(
    url: str,
    *,
    seconds: int,
    connections: int = 64,
    core: int | None = CLIENT_CORE,
    options: Sequence[str] = (),
) -> list[str]:
    """wrk with one thread."""
    command = [*on_core(core), program("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s"]
    return [*command, "--latency", *options, url]


def wrk(url: str, **settings: Any) -> WrkResult:
    """Run wrk to its end. `settings` are those of `wrk_command`."""
    return read_wrk(subprocess.check_output(wrk_command(url, **settings), text=True))


def read_wrk(output: str) -> WrkResult:
    def line(pattern: str) -> re.Match[str]:
        if found := re.search(pattern, output):
            return found
        raise ValueError(f"wrk printed nothing like {pattern!r}:\n{output}")

    def percentile(rank: int) -> float:
        value, unit = line(rf"\s{rank}%\s+([\d.]+)([a-z]+)").groups()
        return float(value) * _MS_PER[unit]

    failures = " ".join(re.findall(r"(?:Socket errors|3xx responses):(.*)", output))
    return WrkResult(
        rps=float(line(r"Requests/sec:\s+([\d.]+)")[1]),
        requests=int(line(r"(\d+) requests in")[1]),
        errors=sum(map(int, re.findall(r"\d+", failures))),
        p50_ms=percentile(50),
        p99_ms=percentile(99),
    )
