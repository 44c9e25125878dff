"""Fuzzes the compiled modules under AddressSanitizer: `make fuzz [ARGS="SECONDS SEED"]`.

It compiles a copy of the source with the sanitizer, and gives that copy and the uncompiled source
the same inputs. Any difference between them, and any bad access to memory, makes it fail.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench.machine import CHECKOUT
from bench.peers import program
from tests.fuzzing.comparing import first_difference, outcomes_in

_ROUND = 50_000


def main(seconds=600, seed=1):
    runtime = subprocess.check_output([program("cc"), "-print-file-name=libasan.so"], text=True)
    # With Python's own allocator, the sanitizer would not see where an answer's bytes end.
    sanitized = {"LD_PRELOAD": runtime.strip(), "PYTHONMALLOC": "malloc"}
    environment = os.environ | sanitized | {"ASAN_OPTIONS": "detect_leaks=0"}
    with tempfile.TemporaryDirectory(prefix="fuzz-") as name, ThreadPoolExecutor() as pool:
        copy = Path(name)
        for package in ("signallab", "workers", "tests/fuzzing"):
            ignored = shutil.ignore_patterns("_compiled")
            shutil.copytree(CHECKOUT / package, copy / package, ignore=ignored)
        for file in ("hatch_build.py", "tests/__init__.py"):
            shutil.copy(CHECKOUT / file, copy / file)
        flags = ["-fsanitize=address", "-g", "-O1"]
        subprocess.run([sys.executable, copy / "hatch_build.py", *flags], check=True)
        ends, rounds = time.monotonic() + seconds, 0
        while time.monotonic() < ends:
            run, rounds = partial(outcomes_in, f"{seed}/{rounds}", _ROUND), rounds + 1
            compiled = pool.submit(run, compiled=True, cwd=copy, environment=environment)
            if difference := first_difference(run(compiled=False), compiled.result()):
                print(f"Round {rounds}: {difference}", file=sys.stderr)
                return 1
    print(f"{rounds * _ROUND:,} inputs, without a difference or a bad access")
    return 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
