"""Opens HTTP/1.1 channels on the compiled accelerator's transport, where that can carry them."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from signallab.runtime import accelerator
from workers.load.channel import open_channel, open_socket
from workers.load.drivers.http.channel import Http1Channel
from workers.load.setting import Setting
from workers.protocols.network import Route

if TYPE_CHECKING:
    from workers.load.drivers.http._accelerator import Poller

_IS_USED = accelerator.is_used()


async def open_http1(
    route: Route, make: Callable[[], Http1Channel], setting: Setting
) -> Http1Channel:
    """TLS stays with the event loop's own transport."""
    if route.context or not _IS_USED:
        return await open_channel(route, make, setting.recorder)
    from workers.load.drivers.http._accelerator import Transport

    poller = setting.shared(_poller)
    own, channel = await open_socket(route, setting.recorder), make()
    channel.connection_made(Transport(poller, own.detach(), channel))
    setting.recorder.accelerated = True
    return channel


def _poller(setting: Setting) -> "Poller":
    from workers.load.drivers.http._accelerator import Poller

    poller, loop = Poller(setting.routine, setting.recorder), asyncio.get_running_loop()
    loop.add_reader(poller.descriptor, poller.poll)
    setting.closers += [poller.close, lambda: loop.remove_reader(poller.descriptor)]
    return poller
