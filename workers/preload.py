"""What the forkserver imports, so that workers start warm.

Nothing named here may make a thread, a loop or a ZeroMQ context when it is imported. numpy makes
no threads because the engine is started with its BLAS libraries limited to one.
"""

import importlib
from contextlib import suppress

from signallab.runtime.startup import loading_for_good

_HTTP = ("workers.protocols.http.driver",)
_STREAMS = tuple(f"workers.protocols.{name}.driver" for name in ("tcp", "ws", "mqtt"))

#: For each worker's module, what else it will need. A worker that is not listed imports its own.
MODULES = {
    "workers.run.job": (*_HTTP, *_STREAMS),
    "workers.sender": _STREAMS,
    "workers.emulators.job": (
        "workers.protocols.http.emulator.service",
        "workers.protocols.http.emulator.webhooks",
        "workers.protocols.tcp.emulator",
        "workers.protocols.ws.emulator",
    ),
    "workers.load.job": _HTTP,
    "workers.load.scraper": _HTTP,
    "workers.relays.job": (),
    "workers.listener": (),
}

_cold = dict(MODULES)


def warm_up_for(worker: str) -> None:
    """Import what this kind of worker needs, the first time that one is asked for."""
    if worker in _cold:
        # If an import fails, the worker meets the same error, and its log then shows it.
        with loading_for_good(), suppress(Exception):
            for module in (worker, *_cold.pop(worker)):
                importlib.import_module(module)


def warm_up_further() -> None:
    """Import one more kind of worker, if any is left. For when the engine has nothing to do."""
    warm_up_for(next(iter(_cold), ""))
