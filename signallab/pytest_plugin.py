"""The `lab` fixture, which pytest finds wherever signallab is installed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from signallab.lab import Lab


def pytest_addoption(parser: pytest.Parser) -> None:
    """Let a test run keep its reports, and use the experiments that were saved there."""
    parser.getgroup("signallab").addoption(
        "--signallab-data-dir",
        metavar="PATH",
        help="the data folder of the lab fixture (default: a temporary one)",
    )


@pytest.fixture(scope="session")
def session_lab(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["Lab"]:
    """A signallab.Lab for the whole test run, for fixtures that outlast one test."""
    from signallab.lab import Lab  # Test runs that never use it should not pay for the import.

    data_dir = request.config.getoption("--signallab-data-dir")
    with Lab(data_dir=data_dir or tmp_path_factory.mktemp("signallab")) as shared:
        yield shared


@pytest.fixture
def lab(session_lab: "Lab") -> Iterator["Lab"]:
    """A signallab.Lab. The emulators and relays that a test starts are stopped after it."""
    before = {job.id for job in session_lab.jobs()}
    yield session_lab
    for job in session_lab.jobs():
        if job.id not in before:
            session_lab.stop(job.id)
