"""A lab host's life, from its first connection to SIGTERM."""

import asyncio
import os
import ssl
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import uvloop
from starlette.types import ASGIApp

from http_front.access import Access
from http_front.app import Api
from http_front.host import Host
from http_front.mounting import OnDemand
from http_front.serving import log, log_to_stderr, serving, stop_signal
from http_front.standing import Start, start_standing
from http_front.systemd import Systemd
from signallab.commands.host import AppInfo
from signallab.network.addresses import Address
from signallab.runtime.tasks import Tasks
from signallab.settings import EngineOptions

#: Work that goes on beside the API for as long as the host runs.
Companion = Callable[[Host], Coroutine[Any, Any, None]]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What the command line chose for a lab host."""

    options: EngineOptions
    listen: Address
    access: Access
    #: Opens the application that answers at /mcp, with the host as its client.
    mcp: Callable[[Host], AbstractAsyncContextManager[ASGIApp]]
    tls: ssl.SSLContext | None = None
    companions: Sequence[Companion] = ()
    standing: Sequence[Start] = ()
    #: Where a generated token is kept. The log names this file, and never the token.
    token_path: Path | None = None


def serve(setup: Setup) -> None:
    """Run a lab host until SIGTERM or Ctrl+C."""
    setup.access.check_bind(setup.listen)
    os.environ.pop("SIGNALLAB_TOKEN", None)  # The engine has no use for it.
    log_to_stderr()
    uvloop.run(_serve(setup))


async def _serve(setup: Setup) -> None:
    stopped = stop_signal()
    systemd = Systemd()
    async with (
        Host(setup.options) as host,
        OnDemand(partial(setup.mcp, host)) as mcp,
        serving(Api(host, setup.access, mcp), setup.listen, setup.tls) as url,
        Tasks() as tasks,
    ):
        await host.call(AppInfo())
        for companion in setup.companions:
            tasks.start("companion", companion(host))
        await asyncio.sleep(0)  # They subscribe before any job can start.
        await start_standing(setup.standing, host, tasks)
        if setup.token_path:
            log.info("The token is in %s", setup.token_path)
        log.info("Listening on %s, with data in %s", url, setup.options.data_dir)
        systemd.notify("READY=1", f"STATUS=Listening on {url}")
        if systemd.watchdog_s:
            tasks.start("watchdog", _feed_watchdog(systemd, host))
        await stopped.wait()
        systemd.notify("STOPPING=1")
        log.info("Stopping")
        await host.wind_up()
        await mcp.close()  # Its streams would otherwise hold the connections open.


async def _feed_watchdog(systemd: Systemd, host: Host) -> None:
    """Feed it only while the supervisor answers, so that systemd restarts a host that hangs."""
    pause = systemd.watchdog_s / 4
    while True:
        if await host.answers_within(pause * 2):
            systemd.notify("WATCHDOG=1")
            await asyncio.sleep(pause)
        else:
            log.warning("The supervisor does not answer, so systemd's watchdog is not fed")
            await asyncio.sleep(pause / 4)
