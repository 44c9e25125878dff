"""How long a person waits for the command, on a warm disk cache."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

from bench.harness import Bench


def run(bench: Bench) -> None:
    signallab = (sys.executable, "-P", "-m", "cli_front")
    cases = {
        "Python doing nothing": ((sys.executable, "-c", ""), None),
        "signallab --help": ((*signallab, "--help"), 300),
        "signallab run empty": ((*signallab, "run", "empty"), 600),
    }
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"SIGNALLAB_DATA_DIR": folder, "SIGNALLAB_SERVER": ""}
        for name, (command, target_ms) in cases.items():
            timed = partial(_milliseconds, command, environment)
            timed()  # It warms the cache.
            bench.measure(name, "ms", timed, rounds=3 if bench.quick else 9, at_most=target_ms)


def _milliseconds(command: tuple[str, ...], environment: dict[str, str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, env=environment, capture_output=True, check=True)
    return (time.perf_counter() - began) * 1000
