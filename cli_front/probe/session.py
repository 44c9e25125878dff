"""The background process that holds the server. Its stdin is the listening socket."""

import asyncio
import json
import os
import signal
import socket
import sys
from contextlib import closing, suppress
from typing import Any

import uvloop
from msgspec import convert

from cli_front.probe.control import ProbeQuestion, ProbeReply, as_line
from cli_front.probe.server import MAX_LINE, ProbedServer
from signallab.errors import LabError
from signallab.problems import unexpected
from signallab.runtime.tasks import Tasks


class ProbeSession:
    """Answers the `probe` commands' questions about one server."""

    def __init__(self, server: ProbedServer) -> None:
        self._server = server
        self._over = asyncio.Event()

    async def serve(self, listener: socket.socket) -> None:
        """Run the server and take questions, until `stop` or SIGTERM."""
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._over.set)
        async with Tasks() as tasks:
            tasks.start("server", self._server.run())
            with closing(
                await asyncio.start_unix_server(self._attend, sock=listener, limit=MAX_LINE)
            ):
                await self._over.wait()
            await self._server.stop()

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A caller that goes away, as after Ctrl+C, cancels its call."""
        with closing(writer), suppress(ConnectionError, ValueError):
            question = convert(json.loads(await reader.readline()), ProbeQuestion)
            async with Tasks() as tasks:
                reply = tasks.start("reply", self._reply(question))
                gone = tasks.start("caller", reader.read())
                await asyncio.wait((reply, gone), return_when=asyncio.FIRST_COMPLETED)
                if reply.done():
                    writer.write(as_line(reply.result()))
                    await writer.drain()
            if question.verb == "stop":
                self._over.set()

    async def _reply(self, question: ProbeQuestion) -> ProbeReply:
        try:
            return ProbeReply(await self._answer(question))
        except LabError as error:
            return ProbeReply(error=error.problem)
        except Exception as error:
            return ProbeReply(error=unexpected(error))

    async def _answer(self, question: ProbeQuestion) -> Any:
        match question.verb:
            case "tools":
                return await self._server.tool_pages()
            case "call":
                return await self._server.call_tool(question.params)
            case "logs":
                return list(self._server.log)
            case "noise":
                return list(self._server.noise)
            case "stop":
                await self._server.stop()
                return None


if __name__ == "__main__" and not os.fork():
    uvloop.run(ProbeSession(ProbedServer(sys.argv[1:])).serve(socket.socket(fileno=os.dup(0))))
