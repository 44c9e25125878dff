import httpx
import uvloop

from http_front.doorbell import Doorbell
from http_front.serving import serving
from signallab.addresses import Address


def test_one_connection_too_many_is_refused():
    async def statuses():
        bell = Doorbell()
        async with (
            serving(bell.app, Address("127.0.0.1", 0), max_connections=1) as url,
            httpx.AsyncClient(base_url=url, trust_env=False) as client,
            client.stream("GET", "/doorbell") as first,
        ):
            second = await client.get("/doorbell/wait")
            bell.close()
        return first.status_code, second.status_code

    assert uvloop.run(statuses()) == (200, 503)
