"""What every worker process does around its job's `work` function."""

import asyncio
import faulthandler
import importlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import msgspec
import uvloop
import zmq

from signallab.command_types import MAX_LAST_STATE, Command
from signallab.commands.jobs import Briefing, Dismiss, ExitsChange, LastState, Ready, Stop
from signallab.errors import LabError
from signallab.results.events import Event
from signallab.runtime.tasks import Tasks
from signallab.settings import EngineOptions
from signallab.wire import sockets
from signallab.wire.link import Answer, Emit, Link, refuse
from workers.network.outside import OUTSIDE

R = TypeVar("R")
C = TypeVar("C", bound=Command[Any])


class JobContext:
    """A worker's view of its job. `work(task, job)` returns the reply, or raises LabError.

    It must return within a second of `stopping` being set, and never block the loop for seconds.
    """

    def __init__(self, job_id: int, options: EngineOptions, link: Link, emit: Emit) -> None:
        self.id = job_id
        self.options = options
        self.stopping = asyncio.Event()
        #: Background tasks, which are cancelled when `work` returns.
        self.tasks = Tasks()
        self.handlers: dict[type, Answer] = {}
        self.last_state: bytes | None = None
        self._link = link
        self._emit = emit

    def ready(self, **params: Any) -> None:
        """Say that the ports are open. `params` are shown with the job."""
        logging.getLogger("signallab").info("ready %s", msgspec.json.encode(params).decode())
        self._emit(Ready(params))

    def emit(self, event: Event) -> None:
        """Send an event to the supervisor. Await `flushed` between events if there are many."""
        self._emit(event)

    def leave(self, state: msgspec.Struct) -> None:
        """Have this kept after the job's end, for the queries whose `last_state` is its type."""
        encoded = msgspec.msgpack.encode(state)
        if len(encoded) <= MAX_LAST_STATE:
            self.last_state = encoded
        else:
            logging.getLogger("signallab").warning("too much to keep: %d bytes", len(encoded))

    async def flushed(self) -> None:
        """Wait until the events so far have been handed to the socket."""
        await self._link.flushed()

    async def call(self, command: Command[R], on_event: Emit | None = None) -> R:
        """Ask the supervisor. A job started this way is a child, and ends when this one does."""
        return await self._link.call(command, on_event)

    def answer(self, kind: type[C], handler: Callable[[C, Emit], Awaitable[Any]]) -> None:
        """Answer this kind of command from now on."""
        self.handlers[kind] = cast(Answer, handler)

    def expect(self, kind: type[C]) -> asyncio.Future[C]:
        """The future of a command that comes once, and needs no reply."""
        future: asyncio.Future[C] = asyncio.get_running_loop().create_future()

        async def take(command: C, _: Emit) -> None:
            if not future.done():
                future.set_result(command)

        self.answer(kind, take)
        return future


async def unless_set(event: asyncio.Event, name: str, work: Awaitable[R]) -> R | None:
    """The result of `work`, or None if the event is set first, which cancels the work."""

    async def outcome() -> R | LabError:
        try:
            return await work
        except LabError as error:  # `Tasks` would log it as a fault of ours.
            return error

    async with Tasks() as tasks:
        working, interrupt = tasks.start(name, outcome()), tasks.start("interrupt", event.wait())
        await asyncio.wait((working, interrupt), return_when=asyncio.FIRST_COMPLETED)
        result = working.result() if working.done() else None
    if isinstance(result, LabError):
        raise result
    return result


class _Worker:
    def __init__(self, module: str, job_id: int, options: EngineOptions) -> None:
        self._work = importlib.import_module(module).work
        self._id = job_id
        self._options = options
        self._job: JobContext | None = None

    async def serve(self, endpoint: str) -> None:
        socket = sockets.open_socket(zmq.DEALER, b"%d" % self._id)
        socket.connect(endpoint)
        self._link = Link(socket.send, self._answer)
        async with Tasks() as tasks:
            tasks.start("receive", sockets.receive_forever(socket, self._link.feed))
            while True:  # Sent from the loop itself, so that a hung loop misses heartbeats.
                self._link.beat()
                await asyncio.sleep(self._options.heartbeat_s)

    async def _answer(self, command: Command[Any], emit: Emit) -> Any:
        if isinstance(command, Dismiss):
            _exit()
        if self._job is None:  # The first command is the task.
            self._job = JobContext(self._id, self._options, self._link, emit)
            async with self._job.tasks:
                reply = await self._work(command, self._job)
            if self._job.last_state:
                await self._link.flushed()  # So that it is never skipped.
                emit(LastState(self._job.last_state))
            return reply
        if isinstance(command, Stop):
            self._job.stopping.set()
            return None
        if isinstance(command, ExitsChange):
            return OUTSIDE.change(command.exits)
        handler: Answer = self._job.handlers.get(type(command), refuse)
        return await handler(command, emit)


def main(module: str, lifeline: int) -> None:
    """Run the job whose `work` is in this module. The lifeline is a socket to the supervisor."""
    sys.stdout = sys.stderr
    faulthandler.enable()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("signallab").setLevel(logging.INFO)
    with open(lifeline, "rb", closefd=False) as lines:
        briefing = msgspec.json.decode(lines.readline(), type=Briefing)
    threading.Thread(target=_die_with_the_supervisor, args=[lifeline], daemon=True).start()
    uvloop.run(_Worker(module, briefing.job_id, briefing.options).serve(briefing.endpoint))


def _exit() -> None:
    sys.stderr.flush()
    os._exit(0)


def _die_with_the_supervisor(lifeline: int) -> None:
    """Kill this process group when the supervisor dies. In a thread, since the loop may be busy."""
    with suppress(ConnectionError):
        os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)
