"""Reads a relay's capture. It is decoded here, where the secrets are and no traffic waits."""

import asyncio

from signallab.commands.traffic import TrafficDump, TrafficPackets, TrafficRead
from signallab.results.packets import Capture, Traffic
from supervisor.engine import CommandCall, handles


@handles(TrafficRead)
async def read(query: TrafficRead, call: CommandCall) -> Traffic:
    """Fetch the capture, and filter, decode and mask one page of it in a thread."""
    from signallab.traffic.reading import page  # Its parsers would slow every start.

    masker = call.engine.masker
    dump = TrafficDump(query.job_id, query.after, with_earlier=True)
    capture = await call.engine.answer(dump, call)
    mask = masker.mask if masker.has_secrets else None
    return await asyncio.to_thread(page, capture, query, mask)


@handles(TrafficPackets)
async def packets(query: TrafficPackets, call: CommandCall) -> Capture:
    """Fetch the capture, and mask its bytes in a thread."""
    from signallab.traffic.reading import packets_after

    masker = call.engine.masker
    dump = TrafficDump(query.job_id, query.after, with_earlier=masker.has_secrets)
    capture = await call.engine.answer(dump, call)
    mask = masker.mask if masker.has_secrets else None
    return await asyncio.to_thread(packets_after, capture, query.after, mask)
