"""Imported once by the forkserver, so that each worker starts warm.

Nothing here may make a thread, a loop or a ZeroMQ context. Every start of the engine waits for it.
"""

import gc
import importlib

from signallab.commands import command_decoder, event_decoder

for module in ("workers.run.job",):
    importlib.import_module(module)
command_decoder()
event_decoder()
gc.freeze()  # The collector then leaves these pages shared, and has less to walk.
