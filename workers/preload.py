"""Imported once by the forkserver, so that each worker starts warm.

Nothing here may make a thread, a loop or a ZeroMQ context. Every start of the engine waits for it.
"""

import gc
import importlib

from signallab.commands import command_decoder, event_decoder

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

for module in MODULES:
    importlib.import_module(module)
command_decoder()
event_decoder()
gc.freeze()  # The collector then leaves these pages shared, and has less to walk.
