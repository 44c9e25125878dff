"""Fuzzes the accelerator under AddressSanitizer: `make fuzz [ARGS="SECONDS SEED"]`.

It builds a copy with the sanitizer, and gives it and the Python path the same answers. Any
difference between them, and any bad access to memory, ends it with an exit code other than 0.
"""

import importlib.util
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from bench.machine import CHECKOUT
from bench.peers import program
from tests.fuzzing.answers import outcomes, some_answer
from workers.load.drivers.http.channel import Http1Channel

_BUILT = "SIGNALLAB_FUZZED"


def main(seconds: float = 600, seed: float = 1) -> int:
    if _BUILT in os.environ:
        return _fuzz(_load(os.environ[_BUILT]), seconds, random.Random(seed))
    from hatch_build import compile_accelerator

    runtime = subprocess.check_output([program("cc"), "-print-file-name=libasan.so"], text=True)
    with tempfile.TemporaryDirectory(prefix="fuzz-") as folder:
        built = compile_accelerator(Path(folder), ["-fsanitize=address", "-g", "-O1"])
        # With Python's own allocator, the sanitizer would not see where an answer's bytes end.
        own = {"LD_PRELOAD": runtime.strip(), "PYTHONMALLOC": "malloc", _BUILT: str(built)}
        environment = os.environ | own | {"ASAN_OPTIONS": "detect_leaks=0"}
        command = [sys.executable, "-m", "tests.fuzzing.accelerator", str(seconds), str(seed)]
        return subprocess.run(command, cwd=CHECKOUT, env=environment, check=False).returncode


def _load(path: str) -> Any:
    spec = importlib.util.spec_from_file_location("_accelerator", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _fuzz(compiled: Any, seconds: float, chance: random.Random) -> int:
    ends, count = time.monotonic() + seconds, 0
    poller = compiled.Poller(None, None)

    def through_a_socket(channel: Http1Channel, data: bytes) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            transport = compiled.Transport(poller, ours.detach(), channel)
            transport.write(data)
            theirs.sendall(theirs.recv(len(data)))
            poller.poll()
            transport.close()

    while time.monotonic() < ends:
        data, count = some_answer(chance), count + 1
        cut = chance.choice([0, chance.randrange(len(data))])
        reads, feed = (data[:cut], data[cut:]), compiled.feed if count % 8 else through_a_socket
        if outcomes(feed, reads) != outcomes(Http1Channel.data_received, reads):
            print(f"The two paths differ on {reads!r}", file=sys.stderr)
            return 1
    print(f"{count:,} answers in {seconds:g} s, without a difference or a bad access")
    return 0


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
