"""One-way UDP and OSC beside a send loop in C, and whether a receiver gets all of it whole."""

import socket
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from bench.generators import measured, ours, send_loop
from bench.harness import ROUNDS, Bench
from bench.machine import CLIENT_CORE, SERVER_CORE, engine
from bench.peers import on_core, program
from signallab.client.blocking import BlockingClient

HAS_ROWS = True

#: Each row's scheme and path, its body, and the ratio to the C loop that it is to reach.
_ROWS = {
    "UDP": ("udp", "", "0123456789abcdef", 2),
    "OSC": ("osc", "/dim", "1", 2),
    "UDP, a counter in each": ("udp", "", "reading {{counter}}", 2),
    "OSC, a wave in each": ("osc", "/fader", '["{{wave(sine, hz=0.5)}}"]', None),
    "UDP, JSON of varying size": ("udp", "", '{"t": {{random_float(10, 30, 2)}}}', None),
    "UDP, a random size each": ("udp", "", "{{pick(a, bb, ccc, dddd, eeeee, ffffff)}}", None),
}
_CHECKED_RATE = 250_000

#: Reads "reading N" until it has been quiet for half a second. Prints how many were the next N.
_RECEIVER = r"""
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

int main(void) {
    static char data[64][64];
    struct iovec parts[64];
    struct mmsghdr batch[64] = {0};
    for (int n = 0; n < 64; n++) {
        parts[n] = (struct iovec){data[n], sizeof data[n]};
        batch[n].msg_hdr = (struct msghdr){.msg_iov = &parts[n], .msg_iovlen = 1};
    }
    struct timeval quiet = {0, 500000};
    long right = 0, seen = 0;
    for (int count; (count = recvmmsg(0, batch, 64, MSG_WAITFORONE, NULL)) > 0;) {
        if (!seen) setsockopt(0, SOL_SOCKET, SO_RCVTIMEO, &quiet, sizeof quiet);
        for (int n = 0; n < count; n++) {
            char expected[64];
            size_t size = sprintf(expected, "reading %ld", ++seen);
            right += batch[n].msg_len == size && !memcmp(data[n], expected, size);
        }
    }
    printf("%ld\n", right);
}
"""


def run(bench: Bench) -> None:
    with engine(CLIENT_CORE) as client, socket.socket(type=socket.SOCK_DGRAM) as sink:
        sink.bind(("127.0.0.1", 0))  # Never read: the system drops what does not fit.
        port = sink.getsockname()[1]
        for name, (scheme, path, body, target) in _ROWS.items():
            if not bench.wants(name):
                continue
            document = ours(f"{scheme}://127.0.0.1:{port}{path}", 1, body=body, vary="{{" in body)
            contenders = {
                "signallab": partial(_rate, client, document),
                "C": partial(send_loop, port, 1),
            }
            bench.race(
                name,
                "datagrams/s",
                contenders,
                rounds=1 if bench.quick else ROUNDS,
                at_least={"C": target} if target else None,
            )
        name = f"UDP at {_CHECKED_RATE:,}/s, received whole and in order"
        if bench.wants(name):
            bench.record(name, "%", _share_received(client, bench.seconds), at_least=100)


def _rate(client: BlockingClient, document: dict[str, object]) -> float:
    return measured(client, document).rps


def _share_received(client: BlockingClient, seconds: float) -> float:
    """Of all that the load planned, the percentage that a receiver in C read as it should be."""
    with (
        tempfile.TemporaryDirectory(prefix="receiver-") as folder,
        socket.socket(type=socket.SOCK_DGRAM) as own,
    ):
        built = str(Path(folder, "receiver"))
        compiler = [program("cc"), "-O2", "-xc", "-", "-o", built]
        subprocess.run(compiler, input=_RECEIVER, text=True, check=True)
        own.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 2**20)
        own.bind(("127.0.0.1", 0))
        url = f"udp://127.0.0.1:{own.getsockname()[1]}"
        command = [*on_core(SERVER_CORE), built]
        with subprocess.Popen(command, stdin=own.fileno(), stdout=subprocess.PIPE) as receiver:
            try:
                document = ours(url, seconds, _CHECKED_RATE, body="reading {{counter}}", vary=True)
                measured(client, document)
                right = int(receiver.communicate(timeout=10)[0])
            finally:
                receiver.kill()
    return 100 * right / (_CHECKED_RATE * seconds)
