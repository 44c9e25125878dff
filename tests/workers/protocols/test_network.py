import asyncio
import socket
from contextlib import closing

import pytest

from signallab.addresses import Address
from signallab.documents.messages import Request
from signallab.options import engine_options
from tests.workers.protocols.servers import http_server
from workers.protocols.http.client import exchange
from workers.protocols.http.connections import Connections
from workers.protocols.network import resolve


@pytest.fixture
def answers(monkeypatch):
    """What the resolver will say, one list of addresses for each question."""
    coming = []

    def getaddrinfo(*_, **__):
        if not coming:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return [
            (socket.AF_INET6 if ":" in ip else socket.AF_INET, 0, 0, "", (ip, 0))
            for ip in coming.pop(0)
        ]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return coming


def get(url, **options):
    with closing(Connections(engine_options(**options))) as connections:
        return asyncio.run(exchange(Request(url=url), connections, None))


def test_a_name_resolves_to_ipv4_when_it_has_one(answers):
    answers.append(["::1", "127.0.0.1"])
    assert asyncio.run(resolve(Address("lamp.test", 1), engine_options())).host == "127.0.0.1"


def test_an_unknown_name_is_a_dns_failure(answers):
    assert get("http://lamp.test").cause == "dns"


def test_the_address_that_passed_the_fence_is_the_one_used(answers):
    with http_server() as server:
        answers += [["127.0.0.1"], ["127.0.0.2"]]
        assert get(f"http://lamp.test:{server.port}", allow_targets=["127.0.0.1"]).ok
    assert server.seen[0].headers["Host"] == f"lamp.test:{server.port}"
    assert answers == [["127.0.0.2"]]
