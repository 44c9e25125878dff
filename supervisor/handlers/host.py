"""Commands about the engine as a whole."""

import asyncio
import platform

from signallab.commands.host import AppFacts, AppInfo, EventsWatch
from signallab.version import __version__
from supervisor.engine import Call, handles


@handles(AppInfo)
async def app_info(_: AppInfo, call: Call) -> AppFacts:
    return AppFacts(
        version=__version__,
        mode="server",
        secrets_writable=False,
        data_dir=call.engine.options.data_dir,
        os=platform.system().lower().replace("darwin", "macos"),
        arch=platform.machine(),
    )


@handles(EventsWatch)
async def watch_events(_: EventsWatch, call: Call) -> None:
    call.engine.watchers.append(call.emit)
    try:
        await asyncio.Event().wait()
    finally:
        call.engine.watchers.remove(call.emit)
