"""Cores, engines pinned to them, memory, and what a result says about where it was measured."""

import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from bench.peers import Missing, program
from signallab.client.blocking import BlockingClient
from signallab.client.embedded import EmbeddedClient
from signallab.commands.runs import RunsList
from signallab.settings import engine_options

CHECKOUT = Path(__file__).parent.parent

_CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
#: A core for what sends and another for what answers; None where they cannot be kept apart.
CLIENT_CORE, SERVER_CORE = (_CORES[0], _CORES[-1]) if len(_CORES) > 1 else (None, None)


def pin(pid: int, core: int | None) -> None:
    """Move a running process, such as a job's worker, to one core."""
    if core is not None:
        for thread in psutil.Process(pid).threads():
            os.sched_setaffinity(thread.id, {core})


@contextmanager
def pinned(core: int | None) -> Iterator[None]:
    """Keep this thread on one core. Threads and processes that it starts meanwhile stay there."""
    if core is None:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def engine(core: int | None = None, *, data_dir: Path | None = None) -> Iterator[BlockingClient]:
    """A started engine with all its workers on `core`, and by default a throwaway data folder."""
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        with pinned(core):
            options = engine_options(data_dir=data_dir or scratch, allow_code=True)
            client = BlockingClient(EmbeddedClient(options))
        with client:
            client.call(RunsList(limit=1))
            yield client


def peak_memory_mb(pid: int) -> float:
    """The most that a running process has had resident."""
    if sys.platform != "linux":
        raise Missing("peak memory is read from Linux's /proc")
    peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert peak
    return int(peak[1]) / 1024


def hardware() -> dict[str, str | int | None]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": len(_CORES) or os.cpu_count(),
        "memory_mb": psutil.virtual_memory().total // 2**20,
        "system": platform.platform(),
        "python": platform.python_version(),
    }


def commit(checkout: Path = CHECKOUT) -> str | None:
    """The checkout's commit, ending in -dirty if files were changed since. None outside git."""
    try:
        command = [program("git"), "describe", "--always", "--dirty", "--exclude=*"]
    except Missing:
        return None
    done = subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=False)
    return done.stdout.strip() or None
