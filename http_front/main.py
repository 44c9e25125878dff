"""A lab host's life, from its first connection to SIGTERM."""

import asyncio
import os
import ssl
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import uvloop

from http_front.access import Access
from http_front.app import Api
from http_front.host import Host
from http_front.serving import log, log_to_stderr, serving, stop_signal
from http_front.systemd import Systemd
from signallab.addresses import Address
from signallab.commands.host import AppInfo
from signallab.options import EngineOptions
from signallab.tasks import Tasks

#: Work that goes on beside the API for as long as the host runs.
Companion = Callable[[Host], Coroutine[Any, Any, None]]


def serve(
    options: EngineOptions,
    listen: Address,
    access: Access,
    tls: ssl.SSLContext | None = None,
    companions: Sequence[Companion] = (),
) -> None:
    access.check_bind(listen)
    os.environ.pop("SIGNALLAB_TOKEN", None)  # The engine has no use for it.
    log_to_stderr()
    uvloop.run(_serve(options, listen, access, tls, companions))


async def _serve(
    options: EngineOptions,
    listen: Address,
    access: Access,
    tls: ssl.SSLContext | None,
    companions: Sequence[Companion],
) -> None:
    stopped = stop_signal()
    systemd = Systemd()
    async with (
        Host(options) as host,
        serving(Api(host, access), listen, tls) as url,
        Tasks() as tasks,
    ):
        await host.call(AppInfo())
        for companion in companions:
            tasks.start("companion", companion(host))
        await asyncio.sleep(0)  # They subscribe before any job can start.
        log.info("Listening on %s, with data in %s", url, options.data_dir)
        systemd.notify("READY=1", f"STATUS=Listening on {url}")
        if systemd.watchdog_s:
            tasks.start("watchdog", _feed_watchdog(systemd, host))
        await stopped.wait()
        systemd.notify("STOPPING=1")
        log.info("Stopping")
        await host.wind_up()


async def _feed_watchdog(systemd: Systemd, host: Host) -> None:
    """Only while the supervisor answers: systemd restarts a host whose supervisor hangs."""
    pause = systemd.watchdog_s / 4
    while True:
        if await host.answers_within(pause * 2):
            systemd.notify("WATCHDOG=1")
            await asyncio.sleep(pause)
        else:
            log.warning("The supervisor does not answer, so systemd's watchdog is not fed")
            await asyncio.sleep(pause / 4)
