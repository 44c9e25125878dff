import asyncio
import socket

import pytest

from signallab.network.addresses import Address
from signallab.protocols.http.commands import HttpRequest
from signallab.protocols.http.request import Request
from signallab.settings import engine_options
from tests.workers.protocols.servers import http_server
from workers.network.routes import find_route, resolve
from workers.protocols.http.sends import send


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
    return asyncio.run(send(HttpRequest(Request(url=url)), engine_options(**options)))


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


def test_connections_use_every_address_that_works_inside_the_fence(answers):
    async def connect(address):
        tried.append(address.host)
        if address.host == "127.0.0.2":
            raise ConnectionRefusedError
        return address.host

    async def sixteen():
        options = engine_options(allow_targets=["127.0.0.0/30"])
        route = await find_route(Address("lamp.test", 1), options)
        return [await route.attempt(connect) for _ in range(16)]

    tried = []
    answers.append(["127.0.0.1", "127.0.0.2", "127.0.0.3", "127.0.0.9"])
    used = asyncio.run(sixteen())
    assert used.count("127.0.0.1") == used.count("127.0.0.3") == 8
    assert (tried.count("127.0.0.2"), len(tried)) == (1, 17)
