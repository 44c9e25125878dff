"""Connecting within the fence, and one write with whatever answers it."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from signallab.addresses import Address
from signallab.options import EngineOptions
from signallab.text import CUT
from workers.protocols import payloads
from workers.protocols.network import resolve, transport_errors

MAX_ANSWER = 1024
ANSWER_S = 0.25


@asynccontextmanager
async def connected(
    target: Address, options: EngineOptions, *, load: bool = False
) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    reader, writer = await asyncio.open_connection(*await resolve(target, options, load=load))
    writer.transport.set_write_buffer_limits(0)  # So `drain` waits until the system has it all.
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


async def exchange(
    target: Address, data: bytes, timeout_ms: int, options: EngineOptions
) -> dict[str, Any]:
    """The answer as a payload, with `ms` to its last byte. Silence is an empty answer."""
    answer = b""
    began = answered = time.perf_counter()
    with transport_errors(target):
        async with (
            asyncio.timeout(timeout_ms / 1000) as limit,
            connected(target, options) as (reader, writer),
        ):
            peer = Address.of(writer.get_extra_info("peername") or target)
            writer.write(data)
            await writer.drain()
            limit.reschedule(None)
            try:
                async with asyncio.timeout(ANSWER_S):
                    # One byte more than is kept shows whether the answer was cut.
                    while chunk := await reader.read(MAX_ANSWER + 1 - len(answer)):
                        answer, answered = answer + chunk, time.perf_counter()
            except TimeoutError:
                pass
            except ConnectionResetError:
                if not answer:
                    raise
    seen = payloads.view(answer[:MAX_ANSWER], str(peer))
    if len(answer) > MAX_ANSWER:
        seen["text"] += CUT
    return seen | {"ms": round((answered - began) * 1000, 3) if answer else None}
