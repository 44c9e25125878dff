"""Runs each `inside_*.py` in a network namespace of its own, from which no packet can leave."""

import subprocess
import sys
from pathlib import Path

import pytest

from bench.peers import Missing, program
from tests.fence.addresses import PUBLIC, PUBLIC_V6


@pytest.mark.timeout(600)  # Each test inside has its own limit.
@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("inside_*.py")), ids=lambda path: path.stem
)
def test_the_fence(path, tmp_path):
    ip = program("ip")
    setup = f"{ip} link set lo up && {ip} addr add {PUBLIC} dev lo"
    setup += f' && {ip} addr add {PUBLIC_V6} dev lo nodad && exec "$@"'
    namespace = [program("unshare"), "-Urn", "sh", "-c", setup, "sh"]
    if (tried := subprocess.run([*namespace, "true"], capture_output=True, text=True)).returncode:
        raise Missing(f"no network namespace can be made here: {tried.stderr}")
    tests = [sys.executable, "-m", "pytest", "-q", "--no-skips", f"--basetemp={tmp_path}/in", path]
    done = subprocess.run([*namespace, *tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
