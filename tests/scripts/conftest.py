from textwrap import dedent

import pytest

from signallab import Lab
from tests.shop import open_shop


@pytest.fixture(scope="session")
def secrets(tmp_path_factory):
    return tmp_path_factory.mktemp("secrets")


@pytest.fixture(scope="session")
def lab(tmp_path_factory, secrets, certificates):
    with Lab(data_dir=tmp_path_factory.mktemp("data"), secrets_dir=secrets) as shared:
        shared.jobs()  # An engine starts at its first call, and here that is not a fork.
        yield shared


@pytest.fixture
def shop():
    with open_shop() as opened:
        yield opened


@pytest.fixture
def script(tmp_path):
    """Writes a file, without its first line break, and gives its path."""

    def write(source, name="shop.py"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(source).removeprefix("\n"))
        return path

    return write
