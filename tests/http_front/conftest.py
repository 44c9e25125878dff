import httpx
import pytest

from signallab.commands.jobs import JobsStopAll
from tests.engines import PATIENCE_S
from tests.hosts import lab_host


@pytest.fixture(scope="session")
def _shared_host(tmp_path_factory, certificates):
    flags = ("--max-jobs", "4", "--allowed-host", "lab.test")
    with lab_host(tmp_path_factory.mktemp("host"), *flags) as shared:
        yield shared


@pytest.fixture
def host(_shared_host):
    """A lab host that tests share. It has a token, four job slots and the name lab.test."""
    return _shared_host


@pytest.fixture
def remote(host):
    with host.client() as client:
        yield client
        client.call(JobsStopAll())


@pytest.fixture
def api(host):
    """Plain HTTP with the token, as a script would speak it."""
    with httpx.Client(
        base_url=host.url,
        headers={"Authorization": f"Bearer {host.token}"},
        timeout=PATIENCE_S,
        trust_env=False,
        verify=False,
    ) as client:
        yield client
        client.post("/api/invoke/jobs_stop_all", json={})
