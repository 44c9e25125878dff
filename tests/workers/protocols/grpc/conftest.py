import pytest

from bench.grpc_peer import grpc_peer
from signallab.protocols.grpc.protos import ProtoFile


@pytest.fixture(scope="package")
def peer(certificates):
    with grpc_peer(certificates.server) as started:
        yield started


@pytest.fixture(scope="package")
def shop_types(peer):
    """The `proto` of a node or a call, compiled once."""
    return {"name": "shop", **ProtoFile.read(peer.shop_proto)}
