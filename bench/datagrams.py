"""The highest rate of datagrams at which none is lost."""

import socket
import time
from contextlib import suppress

from bench.harness import Bench
from signallab.network.addresses import Address

_CEILING = 320_000


def loss_free_rate(bench: Bench, to: Address, receiver: socket.socket | None = None) -> int:
    """Send PING. Each must bring one datagram to `receiver`, or else back to the sender."""
    kept_up, lost = 0, _CEILING
    for _ in range(4 if bench.quick else 6):
        rate = (kept_up + lost) // 2
        if _all_arrive(to, receiver, rate, bench.seconds / 2):
            kept_up = rate
        else:
            lost = rate
    return kept_up


def _all_arrive(to: Address, receiver: socket.socket | None, rate: int, seconds: float) -> bool:
    """Whether every datagram is sent and has arrived within 2 % more than the planned time."""
    total, sent, arrived = int(rate * seconds), 0, 0
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(to)
        receiver = receiver or sender
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * 2**20)
        receiver.setblocking(False)
        began = time.perf_counter()
        while arrived < total and (elapsed := time.perf_counter() - began) < seconds * 1.02:
            for _ in range(min(int(elapsed * rate), total, sent + 32) - sent):
                sent += bool(sender.send(b"PING"))
            arrived += _drain(receiver)
        time.sleep(0.2)  # What is still queued must not count for the next rate.
        _drain(receiver)
    return arrived == total


def _drain(receiver: socket.socket) -> int:
    count = 0
    with suppress(BlockingIOError):
        while receiver.recv(16):
            count += 1
    return count
