"""Names that change while a load runs, and names that only a proxy knows."""

import asyncio
import socket
from contextlib import closing
from types import SimpleNamespace

import pytest

from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.settings import engine_options
from workers.engine import endpoints
from workers.engine.context import Context
from workers.network import routes
from workers.network.proxies import resolve_beyond

SHOP = Address("shop.test", 80)


@pytest.fixture
def resolver(monkeypatch):
    """Stands in for the system's resolver and the clock. Without `ips` it knows no name."""
    state = SimpleNamespace(ips=["127.0.0.2"], now=100.0, asked=0)

    async def addresses(_):
        state.asked += 1
        if not state.ips:
            raise socket.gaierror
        return state.ips

    monkeypatch.setattr(routes, "_addresses", addresses)
    monkeypatch.setattr(endpoints, "clock", lambda: state.now)
    return state


def test_a_load_follows_its_name_but_only_inside_the_fence(resolver):
    async def after(seconds, *ips):
        resolver.now, resolver.ips = resolver.now + seconds, ips
        found = await asyncio.gather(endpoint.route(), endpoint.route())
        return [address.host for address in found[0].addresses]

    async def follow():
        assert await after(0, "127.0.0.2") == ["127.0.0.2"]
        resolver.asked = 0
        assert await after(9, "127.0.0.3") == ["127.0.0.2"]
        assert await after(2, "127.0.0.3", "127.0.1.1") == ["127.0.0.3"]
        assert resolver.asked == 1
        endpoint.failure(ConnectionRefusedError())
        assert await after(2, "127.0.0.4") == ["127.0.0.4"]
        assert await after(11) == ["127.0.0.4"]
        with pytest.raises(LabError) as refused:
            await after(11, "127.0.1.1")
        assert refused.value.code == "target.not_allowed"
        assert await after(11, "127.0.0.5") == ["127.0.0.5"]

    with closing(Context(engine_options(allow_targets=["127.0.0.0/24"]))) as context:
        context.plan = SimpleNamespace()
        endpoint = endpoints.StreamEndpoint(context, SHOP)
        asyncio.run(follow())


@pytest.mark.parametrize(
    ("ips", "allowed", "load", "result"),
    [
        ([], [], False, "shop.test"),
        ([], [], True, "target.unresolved"),
        ([], ["127.0.0.1"], False, "target.unresolved"),
        ([], ["127.0.0.1", "Shop.test"], True, "shop.test"),
        (["127.0.0.1"], [], True, "127.0.0.1"),
        (["127.0.0.1", "127.0.0.2"], ["127.0.0.1"], True, "target.not_allowed"),
    ],
)
def test_a_name_behind_a_proxy(resolver, ips, allowed, load, result):
    resolver.ips = ips
    try:
        found = asyncio.run(resolve_beyond(SHOP, engine_options(allow_targets=allowed), load=load))
    except LabError as error:
        assert error.code == result
    else:
        assert found.host == result
