"""The step that writes to a TCP server, and the connections that a run keeps open for it."""

import asyncio
import time
from collections import defaultdict
from typing import Any

from signallab.errors import LabError, located
from signallab.network.addresses import Address, parse_host
from signallab.problems import problem
from signallab.protocols.framing import framer
from signallab.protocols.tcp.nodes import Tcp
from signallab.templating.hexadecimal import from_hex
from workers.engine.inbox import summary
from workers.network.routes import count_send, transport_errors
from workers.protocols.tcp import client as tcp
from workers.run.context import Done, Run, Step, performs
from workers.run.tracing import begin_action


class _Line:
    """A connection, once it is open. Parallel branches take turns on it."""

    def __init__(self) -> None:
        self.client: tcp.Client | None = None
        self.turn = asyncio.Lock()

    async def close(self) -> None:
        client, self.client = self.client, None
        if client:
            await client.close()


class _NamedLines(defaultdict[tuple[str, Address], _Line]):
    """For `run.shared`. They are closed when the run ends."""

    def __init__(self, run: Run) -> None:
        super().__init__(_Line)
        run.cleanup.push_async_callback(self._close)

    async def _close(self) -> None:
        await asyncio.gather(*(line.close() for line in self.values()))


@performs(Tcp)
async def send_tcp(node: Tcp, step: Step) -> Done:
    """Write to a new or a named connection, and read the answer if one is wanted."""
    target = Address(parse_host(node.host), node.port)
    data = from_hex(node.hex) if node.hex else node.payload.encode()
    if data:
        with located(field="framing"):
            data = framer(node.framing).wrap(data)
    line = step.run.shared(_NamedLines)[node.connection, target] if node.connection else _Line()
    async with line.turn:
        begin_action(step)
        stays_open = bool(node.connection) and not node.close
        try:
            answer = await _exchange(node, line, target, data, step.run)
        except LabError as error:
            # After any error but a time-out, a retry gets a new connection.
            stays_open &= error.code == "wait.timeout"
            raise
        finally:
            if not stays_open:
                await line.close()
    if node.kept_as:
        step.keep(node.kept_as, answer)
    facts = {"count": len(data), "target": str(target)}
    if answer and (answer["bytes"] or node.reply):
        return Done("step.tcp", facts | {"answer": summary(answer)})
    silence = problem("tcp.no_answer", ms=round(tcp.ANSWER_S * 1000), name=node.variable)
    return Done("step.sent", facts, warnings=[silence] if node.variable else [])


async def _exchange(
    node: Tcp, line: _Line, target: Address, data: bytes, run: Run
) -> dict[str, Any] | None:
    began = time.perf_counter()
    with located(field="host"), transport_errors(target):
        async with asyncio.timeout(node.timeout_ms / 1000):
            await count_send(target, run.job.options)
            line.client = line.client or await tcp.Client.connect(target, node.tls, run.job.options)
            await line.client.write(data)
    if node.reply:
        with located(field="reply"):
            return await line.client.answer(node.reply, node.framing, began)
    if node.connection and not node.variable:
        return None  # Whatever answers is left for a later step to wait for.
    with located(field="host"):
        return await line.client.whatever_comes(began)
