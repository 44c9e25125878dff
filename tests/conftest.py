import gc
import os
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme
from hypothesis import HealthCheck, settings

from bench.peers import Missing
from signallab.runtime.startup import loading_for_good
from tests.engines import PATIENCE_S, Engine

pytest_plugins = ["tests.plugins.forks", "tests.plugins.quick", "tests.plugins.scheduling"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Simulations keep many small objects, which the collector would otherwise walk again and again.
gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A test skips if its outside program is missing. With --no-skips, any skip is a failure."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(Missing):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"skipped under --no-skips: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Every process imports all tests, so a test imports a slow library where it uses it."""
    with loading_for_good(), pytest.MonkeyPatch.context() as patch:
        # numpy reads this at its import. Its threads would spin on cores that other tests need.
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        return (yield)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.fixture(scope="session", autouse=True)
def certificates(tmp_path_factory):
    """A clean environment, in which a test authority is trusted. `server` has a key and chain."""
    folder = tmp_path_factory.mktemp("session")
    authority = trustme.CA()
    made = SimpleNamespace(authority=folder / "authority.pem", server=folder / "server.pem")
    authority.cert_pem.write_to_path(made.authority)
    issued = authority.issue_cert("127.0.0.1", "localhost")
    issued.private_key_and_cert_chain_pem.write_to_path(made.server)
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("SIGNALLAB_", "SIGNAL_", "LC_")) or name == "GITHUB_ACTIONS":
                patch.delenv(name)
        patch.setenv("LANG", "C.UTF-8")
        patch.setenv("SIGNALLAB_DATA_DIR", str(folder / "data"))
        patch.setenv("SSL_CERT_FILE", str(made.authority))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield made


@pytest.fixture(scope="session")
def _shared_engine(tmp_path_factory, certificates):
    with Engine(tmp_path_factory.mktemp("engine")) as shared:
        shared.stop_all()  # An engine starts at its first call, and here that is not a fork.
        yield shared


@pytest.fixture
def engine(_shared_engine):
    """An engine that tests share, since one takes a second to start. Its jobs stop afterwards."""
    yield _shared_engine
    _shared_engine.stop_all()


@pytest.fixture
def closed_port():
    """A TCP port that refuses connections, and that nobody else is given meanwhile."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def udp():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(PATIENCE_S)
        yield receiver, f"127.0.0.1:{receiver.getsockname()[1]}"
