"""HTTP/2 connections that a shard's users share, and each user's lane on them."""

import asyncio
import math
from collections import Counter, OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any

from msgspec.structs import replace

from signallab.errors import LabError
from signallab.problems import problem
from workers.load.answers import (
    FAILED,
    NOT_SENT,
    RESET,
    UNPROCESSED,
    Answer,
    RawHeaders,
    failure_of,
)
from workers.load.channel import Channel, Waiter, open_channel
from workers.load.driver import StreamEndpoint
from workers.load.resources import note_exhaustion
from workers.load.user import User
from workers.protocols.http.http2 import Field, Http2Client, Http2Error, Loss, NotHttp2, Stream

#: Unless `load.connections` says otherwise, a connection carries at most this many users.
USERS_PER_CONNECTION = 100
#: An attempt to connect gives way to a new one after this long.
_CONNECTING_S = 10
_LOSSES = {Loss.UNPROCESSED: UNPROCESSED, Loss.RESET: RESET, Loss.MALFORMED: FAILED}

#: A request's path, its other fields and its body.
Parts = tuple[bytes, list[Field], bytes]


class Http2Answer(Answer, gc=False):
    """`fields` holds the headers, and then the trailers if there are any."""

    fields: Sequence[Field] = ()

    def headers(self) -> RawHeaders:
        return [(name, value) for name, value, _ in self.fields if not name.startswith(b":")]


class Pool:
    """The connections to one server. It replaces those that close or go away."""

    def __init__(self, endpoint: StreamEndpoint) -> None:
        self.recorder = endpoint.recorder
        self.target = str(endpoint.address)
        #: Lanes whose requests wait for room, oldest first, and since when.
        self.waiting: OrderedDict[Lane, float] = OrderedDict()
        #: How many connections have been opened. With each new one, the lanes spread out anew.
        self.opened = 0
        self._endpoint = endpoint
        self._setting = setting = endpoint.setting
        asked = setting.plan.load.connections
        self._asked = asked and max(len(range(setting.number, asked, setting.plan.shards)), 1)
        #: Those that take new requests, and those that still owe answers too.
        self._usable: list[_Connection] = []
        self._all: set[_Connection] = set()
        self._turn = 0
        self._lanes_by_user: Counter[int] = Counter()
        self._users_each = USERS_PER_CONNECTION
        self._opening = asyncio.Lock()
        self._is_growing = False

    async def join(self, user: User) -> None:
        """Count a user's new lane, and open the connections that it makes necessary."""
        self._lanes_by_user[user.number] += 1
        try:
            if len(self._usable) < self._wanted():
                await self._open_one()
        except BaseException:
            self.leave(user.number)
            raise

    def leave(self, user_number: int) -> None:
        """The connections close when the last user has left."""
        self._lanes_by_user[user_number] -= 1
        if not self._lanes_by_user[user_number]:
            del self._lanes_by_user[user_number]
        if not self._lanes_by_user:
            for connection in list(self._all):
                connection.close()

    def place(self, lane: "Lane") -> None:
        """Start a lane's request on a connection that has room, or let it wait for one."""
        connection = None if self.waiting else self._with_room()
        if connection:
            lane.start_on(connection)
        else:
            self.waiting[lane] = perf_counter()
        self._grow()

    def serve(self) -> None:
        """Start the waiting requests that there is room for now."""
        while self.waiting:
            connection = self._with_room()
            if connection is None:
                self._grow()
                return
            lane, since = self.waiting.popitem(last=False)
            if self._asked and connection.ready_at < since:
                # It waited in our own queue, which is not the server's latency.
                lane.queued_s = perf_counter() - since
                limit = connection.client.limit
                self.recorder.warn(problem("load.streams_limited", limit=limit))
            lane.start_on(connection)

    def retire(self, connection: "_Connection") -> None:
        """It takes no new requests. It is forgotten once it has closed."""
        if connection in self._usable:
            self._usable.remove(connection)
        if not connection.is_open:
            self._all.discard(connection)

    def _wanted(self) -> int:
        users = len(self._lanes_by_user)
        return min(self._asked or math.ceil(users / self._users_each), users)

    def _with_room(self) -> "_Connection | None":
        usable = self._usable
        for _ in usable:
            self._turn += 1
            connection = usable[self._turn % len(usable)]
            if len(connection.client.streams) < connection.client.limit:
                return connection
        return None

    def _grow(self) -> None:
        if self._is_growing:
            return
        limits = (max(each.client.limit, 1) for each in self._usable)
        self._users_each = min((self._users_each, *limits))
        if len(self._usable) < self._wanted():
            self._is_growing = True
            self._setting.tasks.start("connect", self._open_for_waiting())

    async def _open_for_waiting(self) -> None:
        try:
            with suppress(TimeoutError):  # Each waiting request has a time-out of its own.
                await self._open_one()
        except (OSError, LabError) as error:
            is_ours = note_exhaustion(error, self.recorder)
            failure = Answer(NOT_SENT) if is_ours else failure_of(error, self.target)
            self._is_growing = False
            if not self._usable:
                failed, self.waiting = self.waiting, OrderedDict()
                for lane in failed:
                    lane.deliver(replace(failure))
        else:
            self._is_growing = False
            self.serve()

    async def _open_one(self) -> None:
        async with self._opening, asyncio.timeout(_CONNECTING_S):
            if len(self._usable) >= self._wanted():
                return
            route = await self._endpoint.route()
            connection = await open_channel(route, lambda: _Connection(self), self.recorder)
            try:
                await connection.greeted()
            except BaseException:
                connection.close()
                raise
            self._users_each = min(USERS_PER_CONNECTION, max(connection.client.limit, 1))
            self.opened += 1
            self._usable.append(connection)
            self._all.add(connection)
            if not self._lanes_by_user:
                connection.close()
        self.serve()


class _Connection(Channel):
    """One connection. All that is to be sent in a turn of the loop leaves in one write."""

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool.recorder)
        self.client = Http2Client()
        self.will_flush = False
        #: When it could take its first request, by `perf_counter`.
        self.ready_at = 0.0
        self._pool = pool
        self._has_spoken = asyncio.Event()
        self._error: Exception = ConnectionResetError()

    async def greeted(self) -> None:
        """Wait for the server's settings, which say how many streams it takes."""
        await self._has_spoken.wait()
        if not self.is_open or self.client.is_going_away:
            raise self._error
        self.ready_at = perf_counter()

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        tls = transport.get_extra_info("ssl_object")
        if tls and tls.selected_alpn_protocol() != "h2":
            self._error = LabError("http.not_http2", target=self._pool.target)
            self.close()
        else:
            self.flush()

    def data_received(self, data: bytes) -> None:
        """A hot path. Users are resumed from within it, and start their next requests."""
        client, pool = self.client, self._pool
        self.will_flush = True
        try:
            client.feed(data)
        except Http2Error as error:
            self._break(error)
            return
        for lane in client.begun:
            if lane.status and isinstance(lane, Lane):
                lane.go_on()
        if client.is_going_away:
            pool.retire(self)
        if pool.waiting:
            pool.serve()
        if client.has_settings and not self.ready_at:
            self._has_spoken.set()
        self.flush()

    def flush_soon(self) -> None:
        self.will_flush = True
        asyncio.get_running_loop().call_soon(self.flush)

    def flush(self) -> None:
        client = self.client
        self.will_flush = False
        if self.is_open and client.outgoing:
            self.write(client.take_outgoing())
        if client.is_going_away and not client.streams:
            self.close()

    def close(self, loss: Loss = Loss.RESET, detail: str = "") -> None:
        if self.is_open:
            self.is_open = False
            # With requests still unsent, closing politely would wait for a server that is stuck.
            if self.transport.get_write_buffer_size():
                self.transport.abort()
            else:
                self.transport.close()
        self._has_spoken.set()
        self._pool.retire(self)
        self.client.end(loss, detail)

    def connection_lost(self, exc: Exception | None) -> None:
        self._error = exc if isinstance(exc, OSError) else self._error
        self.close()
        self._pool.serve()

    def _break(self, error: Http2Error) -> None:
        code = "http.not_http2" if isinstance(error, NotHttp2) else "transport.failed"
        self._error = LabError(code, target=self._pool.target, detail=str(error))
        self.close(Loss.MALFORMED, str(error))


class Lane(Channel, Stream):
    """One user's way to a server: a channel to the user, and a stream on whichever connection.

    A protocol supplies `send`, which calls `begin`, and `conclude`.
    """

    def __init__(self, pool: Pool, user: User) -> None:
        """The user must have joined the pool."""
        Channel.__init__(self, pool.recorder)
        Stream.__init__(self)
        self.is_open = True
        #: How long the request under way waited for the server to allow another stream.
        self.queued_s = 0.0
        self._pool = pool
        self._user = user
        self._connection: _Connection | None = None
        self._placed_at = 0
        self._request: Parts = b"", [], b""
        self._pieces: list[bytes] = []
        #: The answer under way, once it has outlasted one read.
        self._partial: Http2Answer | None = None

    def begin(self, request: Parts, waiter: Waiter) -> None:
        """Send a request, on the connection of the one before if that has room. A hot path."""
        self.waiter, self._request, self.queued_s = waiter, request, 0.0
        connection, pool = self._connection, self._pool
        if (
            connection
            and len(connection.client.streams) < connection.client.limit
            and not pool.waiting
            and self._placed_at == pool.opened
        ):
            path, fields, body = request
            connection.client.start(self, path, fields, body)
            if not connection.will_flush:
                connection.flush_soon()
        else:
            self._connection, self._placed_at, self.status = None, pool.opened, 0
            pool.place(self)

    def new_answer(self, body: bytes) -> Http2Answer:
        answer = Http2Answer(self.status, body, self.size)
        answer.fields = self.fields
        return answer

    def answer_so_far(self) -> Answer | None:
        return self._partial

    def conclude(self, answer: Http2Answer) -> None:
        """Make the answer what the protocol says, before its user gets it."""

    def start_on(self, connection: _Connection) -> None:
        self._connection = connection
        connection.client.start(self, *self._request)
        if not connection.will_flush:
            connection.flush_soon()

    def on_data(self, data: bytes) -> None:
        partial = self._partial
        if partial is None:
            self._pieces.append(data)
        else:
            assert partial.sink
            partial.size = self.size
            partial.sink.feed(data)

    def go_on(self) -> None:
        """The answer has begun, and the rest of it comes in later reads."""
        if self._partial or not self.waiter:
            return
        self._partial = partial = self.new_answer(b"")
        if self.queued_s:
            self._leave_out_queueing(partial)
        partial.first_at = perf_counter()
        partial.sink = self.waiter.body_sink(partial)
        for piece in self._pieces:
            partial.sink.feed(piece)
        self._pieces.clear()

    def on_end(self) -> None:
        """A hot path."""
        answer = self._partial
        if answer is None:
            answer = self.new_answer(b"".join(self._pieces))
            self._pieces.clear()
        else:
            assert answer.sink
            answer.body, self._partial = answer.sink.kept, None
        if self.queued_s:
            self._leave_out_queueing(answer)
        waiter, self.waiter = self.waiter, None
        assert waiter
        self.conclude(answer)
        waiter.resume(answer)

    def on_loss(self, loss: Loss, detail: str) -> None:
        self._forget_answer()
        error = None
        if loss is not Loss.UNPROCESSED and detail:
            code = "transport.reset" if loss is Loss.RESET else "transport.failed"
            error = problem(code, target=self._pool.target, detail=detail)
        self.deliver(Answer(_LOSSES[loss], error=error))

    def abandon(self, waiter: Waiter) -> None:
        """Only this stream is reset. The connection goes on carrying the others."""
        connection, was_under_way = self._connection, self.waiter is not None
        self.waiter = None
        self._forget_answer()
        if connection is None:
            self._pool.waiting.pop(self, None)
        elif was_under_way:
            connection.client.cancel(self)
            connection.flush_soon()
            asyncio.get_running_loop().call_soon(self._pool.serve)

    def release(self) -> None:
        if self.is_open:
            self.is_open = False
            if self.waiter:
                self.abandon(self.waiter)
            self._pool.leave(self._user.number)

    close = release

    def _leave_out_queueing(self, answer: Answer) -> None:
        answer.span, answer.notable = (self._user.began + self.queued_s, perf_counter()), True

    def _forget_answer(self) -> None:
        self._partial = None
        self._pieces.clear()
