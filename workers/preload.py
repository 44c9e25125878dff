"""Imported once by the forkserver, so that each worker starts warm.

Nothing here may make a thread, a loop or a ZeroMQ context. Every start of the engine waits for it.
"""

import importlib
import sys

from signallab.commands import command_decoder, event_decoder
from signallab.startup import loading_for_good

MODULES = (
    "workers.run.job",
    "workers.emulators.job",
    "workers.relays.job",
    "workers.listener",
    "workers.sender",
    # httpx imports these within its first request, where they would count as latency.
    "httpcore",
    "anyio._backends._asyncio",
)

# httpx would load its own command line, with click, rich and pygments: a sixth of the time here.
sys.modules["httpx._main"] = None  # type: ignore[assignment]
with loading_for_good():
    for module in MODULES:
        importlib.import_module(module)
    command_decoder()
    event_decoder()
