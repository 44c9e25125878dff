import pytest

from bench.grpc_peer import grpc_peer


@pytest.fixture(scope="package")
def peer(certificates):
    with grpc_peer(certificates.server) as started:
        yield started
