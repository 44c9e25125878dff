"""What a client's CPU spends on each request, by the server's own count."""

import ctypes
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

import psutil

#: How long a client is measured, once it is under way.
WINDOW_S = 1.2
#: A client is stopped as soon as it has been measured. It ends by itself after this long.
LONGEST_S = 30
#: By this many requests, a client has opened its connections and set up its users.
_WARM_UP_REQUESTS = 500
_LIBC = ctypes.CDLL(None)

#: Tells whether a client has ended by itself.
HasEnded = Callable[[], bool]
#: Sends flat out for as long as its context lasts, and then raises if a request failed.
Sender = Callable[[], AbstractContextManager[HasEnded]]


class Cost(NamedTuple):
    """What a client achieved, and what it spent."""

    rps: float
    cpu_us: float


def cost(
    count: Callable[[], int], server_pid: int, sender: Sender, window_s: float = WINDOW_S
) -> Cost:
    """Measured in mid-run, so that no client pays for its start."""
    at_rest = count()
    with sender() as has_ended:
        # nginx counts the requests that ask for its count too, so those are taken off.
        asked = 1
        while count() - asked < at_rest + _WARM_UP_REQUESTS and not has_ended():
            asked += 1
            time.sleep(0.02)
        clients = _clients(server_pid)
        first, cpu_before, began = count(), cpu_s_of(clients), time.perf_counter()
        time.sleep(window_s)
        last, cpu_after, ended = count(), cpu_s_of(clients), time.perf_counter()
        ended_early = has_ended()
    if ended_early:
        raise RuntimeError("a client ended before it had been measured")
    return Cost((last - first) / (ended - began), 1e6 * (cpu_after - cpu_before) / (last - first))


def _clients(server_pid: int) -> list[psutil.Process]:
    """All that this benchmark has started, but for the server. So our whole engine counts."""
    server = psutil.Process(server_pid)
    return list({*psutil.Process().children(recursive=True)} - {server, *server.children()})


def cpu_s_of(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess, OSError):
            total += _own_cpu_s(process)
    return total


def _own_cpu_s(process: psutil.Process) -> float:
    if sys.platform != "linux":
        return sum(process.cpu_times()[:2])
    # psutil counts in steps of 10 ms, which is much of what wrk spends in a short window.
    clock = ctypes.c_int()
    if _LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock)):
        raise psutil.NoSuchProcess(process.pid)
    return time.clock_gettime(clock.value)
