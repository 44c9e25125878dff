import sys
import tempfile
from pathlib import Path

import pytest

from tests.messenger import signal_cli


@pytest.fixture
def socket_path():
    """Short, as the path of a socket must be."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield f"{folder}/socket"


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "signal-cli"
    path.write_text(f"#!{sys.executable}\n{Path(signal_cli.__file__).read_text()}")
    path.chmod(0o755)
    return str(path)
