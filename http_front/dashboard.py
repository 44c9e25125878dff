"""The page of one command's own engine, for `--dashboard`."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import Receive, Scope, Send

from http_front.access import Access
from http_front.app import Api
from http_front.host import Host
from http_front.serving import serving
from signallab.network.addresses import Address
from signallab.settings import EngineOptions

#: A page asks about once a second, so in this time one that is open has fetched the result.
LINGER_S = 2.5
_RECENT_S = 15


@asynccontextmanager
async def dashboard(options: EngineOptions, access: Access) -> AsyncIterator[tuple[Host, str]]:
    """Give an engine's client and the URL of its page, on a free port of this machine."""
    last_request = -_RECENT_S - 1.0

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal last_request
        last_request = time.monotonic()
        await api(scope, receive, send)

    async with Host(options) as host:
        api = Api(host, access, watched=True)
        async with serving(app, Address("127.0.0.1", 0)) as url:
            yield host, url
            if time.monotonic() - last_request < _RECENT_S:
                await asyncio.sleep(LINGER_S)
