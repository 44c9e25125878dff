"""Calls in both directions between two of our processes, over anything that carries frames."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from msgspec import Raw, Struct, ValidationError, msgpack

from signallab.command_types import Command, Job
from signallab.commands import command_decoder, event_decoder
from signallab.commands.jobs import JobStop
from signallab.errors import LabError
from signallab.problems import Problem, unexpected
from signallab.results.events import Event
from signallab.runtime.tasks import Tasks

#: Events beyond this many unsent frames are skipped. Calls and replies never are.
MAX_BACKLOG = 10_000
#: A cancel may arrive after the reply to a start was sent. It then stops that job, if the call is
#: among this many latest starts.
MAX_STARTS_REMEMBERED = 4096

#: On whose behalf calls are made. It travels with a call, and is set while that is answered.
CALLER: ContextVar[str | None] = ContextVar("caller", default=None)

R = TypeVar("R")
Emit = Callable[[Event], None]
Answer = Callable[[Command[Any], Emit], Awaitable[Any]]


@contextmanager
def calling_as(caller: str) -> Iterator[None]:
    """Jobs that are started within this block have `caller` as their `started_by`."""
    before = CALLER.set(caller)
    try:
        yield
    finally:
        CALLER.reset(before)


class _Frame(Struct, tag=True, array_like=True):
    id: int


class _Call(_Frame):
    command: Raw
    caller: str | None


class _Note(_Frame):
    event: Raw


class _Reply(_Frame):
    value: Raw


class _Failure(_Frame):
    problems: list[Problem]


class _Cancel(_Frame):
    pass


class _Heartbeat(_Frame):
    pass


_frames = msgpack.Decoder(_Call | _Note | _Reply | _Failure | _Cancel | _Heartbeat)
_encode = msgpack.Encoder().encode


class _Pending(NamedTuple):
    reply: asyncio.Future[Raw]
    on_event: Emit | None


class Link:
    """One end. Frames leave through `transmit` in order, and whoever receives calls `feed`."""

    def __init__(self, transmit: Callable[[bytes], Awaitable[object]], answer: Answer) -> None:
        self._transmit = transmit
        self._answer = answer
        self._ids = itertools.count(1)
        self._pending: dict[int, _Pending] = {}
        self._answering: dict[int, asyncio.Task[None]] = {}
        self._started: dict[int, int] = {}
        self._outbox: deque[bytes] = deque()
        self._flushed = asyncio.Event()
        self._flushed.set()
        self._tasks = Tasks()
        self._closed: Problem | None = None

    async def call(self, command: Command[R], on_event: Emit | None = None) -> R:
        """Return the reply or raise the other end's LabError. Cancelling cancels there too."""
        reply = await self.exchange(command, on_event)
        value: R = msgpack.decode(reply, type=command.reply_type())
        return value

    async def exchange(self, command: Command[Any], on_event: Emit | None = None) -> Raw:
        """As `call`, but leave the reply undecoded."""
        if self._closed:
            raise LabError(self._closed)
        try:
            encoded = Raw(_encode(command))
        except (OverflowError, ValueError, TypeError, RecursionError) as error:
            raise LabError("command.args_invalid", detail=str(error)) from error
        number = next(self._ids)
        reply: asyncio.Future[Raw] = asyncio.get_running_loop().create_future()
        self._pending[number] = _Pending(reply, on_event)
        self._send(_Call(number, encoded, CALLER.get()))
        try:
            return await reply
        except asyncio.CancelledError:
            self._send(_Cancel(number))
            raise
        finally:
            del self._pending[number]

    def beat(self) -> None:
        if not self._outbox:
            self._send(_Heartbeat(0))

    async def flushed(self) -> None:
        """Wait until the socket has every frame. Then none of the next events is skipped."""
        await self._flushed.wait()

    def feed(self, data: bytes) -> None:
        frame = _frames.decode(data)
        pending = self._pending.get(frame.id)
        match frame:
            case _Call():
                work = self._serve(frame)
                self._answering[frame.id] = task = self._tasks.start("answer", work)
                task.add_done_callback(lambda _: self._answering.pop(frame.id))
            case _Cancel() if frame.id in self._started:
                # The caller gave up before our reply reached it, so it will never learn of the job.
                stop = JobStop(self._started.pop(frame.id))
                self._tasks.start("stop", self._answer_unasked(stop))
            case _Cancel() if frame.id in self._answering:
                self._answering[frame.id].cancel()
            case _Note() if pending and pending.on_event:
                try:
                    pending.on_event(event_decoder().decode(frame.event))
                except Exception as error:  # The caller's own callback failed, so its call fails.
                    self._send(_Cancel(frame.id))
                    _fail(pending.reply, error)
            case _Reply() if pending and not pending.reply.done():
                pending.reply.set_result(frame.value)
            case _Failure() if pending:
                _fail(pending.reply, LabError(frame.problems))

    def close(self, reason: Problem) -> None:
        """The other end is gone: fail the calls made to it, and cancel those it made."""
        self._closed = self._closed or reason
        for pending in self._pending.values():
            _fail(pending.reply, LabError(self._closed))
        self._tasks.cancel()
        self._outbox.clear()
        self._flushed.set()

    async def _serve(self, call: _Call) -> None:
        def emit(event: Event) -> None:
            if len(self._outbox) < MAX_BACKLOG:
                self._send(_Note(call.id, Raw(_encode(event))))

        try:
            try:
                command = command_decoder().decode(call.command)
            except ValidationError as error:
                raise LabError("command.args_invalid", detail=str(error)) from error
            CALLER.set(call.caller)
            reply = await self._answer(command, emit)
            self._send(_Reply(call.id, Raw(_encode(reply))))
            if isinstance(reply, Job) and not command.read_only:
                self._remember_start(call.id, reply)
        except LabError as error:
            self._send(_Failure(call.id, error.problems))
        except Exception as error:
            logging.getLogger("signallab").exception("a command failed")
            self._send(_Failure(call.id, [unexpected(error)]))

    async def _answer_unasked(self, command: Command[Any]) -> None:
        await self._answer(command, lambda _: None)

    def _remember_start(self, call_id: int, job: Job) -> None:
        self._started[call_id] = job.id
        if len(self._started) > MAX_STARTS_REMEMBERED:
            del self._started[next(iter(self._started))]

    def _send(self, frame: _Frame) -> None:
        if self._closed:
            return
        self._outbox.append(_encode(frame))
        if self._flushed.is_set():
            self._flushed.clear()
            self._tasks.start("flush", self._flush())

    async def _flush(self) -> None:
        while self._outbox:
            await self._transmit(self._outbox.popleft())
        self._flushed.set()


def _fail(reply: asyncio.Future[Raw], error: Exception) -> None:
    if not reply.done():
        reply.set_exception(error)


async def refuse(command: Command[Any], _: Emit) -> None:
    """The `answer` of an end that does not know the command."""
    raise LabError("command.unknown", name=command.command_name())
