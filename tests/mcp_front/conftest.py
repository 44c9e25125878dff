import pytest

from tests.hosts import SIGNALLAB, lab_host
from tests.mcp_front.wire import Wire, lab_wire


@pytest.fixture(scope="session")
def _embedded(tmp_path_factory, certificates):
    with lab_wire(tmp_path_factory.mktemp("embedded")) as wire:
        yield wire


@pytest.fixture(scope="session")
def host(tmp_path_factory, certificates):
    with lab_host(tmp_path_factory.mktemp("host")) as running:
        yield running


@pytest.fixture(scope="session")
def _remote(host):
    with Wire(SIGNALLAB, "mcp", *host.options) as wire:
        yield wire


def _tidied(wire):
    yield wire
    for job in wire.call("list_jobs")["jobs"]:
        wire.call("stop_job", id=job["id"])


@pytest.fixture
def embedded(_embedded):
    yield from _tidied(_embedded)


@pytest.fixture
def remote(_remote):
    yield from _tidied(_remote)


@pytest.fixture(params=["embedded", "remote"])
def lab(request):
    """`signallab mcp` with its own engine, and again with --server."""
    return request.getfixturevalue(request.param)
