"""Runs the fuzzing targets in a process of their own, since one is either compiled or not."""

import os
import subprocess
import sys

from bench.machine import CHECKOUT
from signallab.runtime.accelerator import SWITCH

_PROGRAM = """
from signallab.runtime import accelerator
from tests.fuzzing.targets import outcomes
assert accelerator.is_used() == {compiled}
print("\\n".join(outcomes({seed!r}, {count})))
"""


def outcomes_in(seed, count, *, compiled, cwd=CHECKOUT, environment=os.environ):
    command = [sys.executable, "-c", _PROGRAM.format(seed=seed, count=count, compiled=compiled)]
    environment = environment | {SWITCH: str(int(compiled))}
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True).splitlines()


def first_difference(in_python, compiled):
    for number, (one, other) in enumerate(zip(in_python, compiled, strict=True), 1):
        if one != other:
            return f"input {number} gives {one} in Python, and {other} compiled"
    return None
