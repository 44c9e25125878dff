"""The HTTP/2 connections to one server, which all users share."""

import asyncio
import math
from collections import Counter, OrderedDict
from contextlib import suppress
from functools import partial

from signallab.errors import LabError
from signallab.problems import problem
from workers.engine.answers import Answer
from workers.engine.channel import Channel, Waiter
from workers.engine.connecting import open_channel
from workers.engine.endpoints import StreamEndpoint
from workers.engine.observer import Observer
from workers.engine.system import clock
from workers.engine.transport import Transport
from workers.protocols.http.http2 import Http2Client, Http2Stream, Loss
from workers.protocols.http.http2_frames import Http2Error, NotHttp2
from workers.protocols.http.requests import Prepared

#: Unless `load.connections` says otherwise, a connection carries at most this many users.
USERS_PER_CONNECTION = 100
#: An attempt to connect gives way to a new one after this long.
_CONNECTING_S = 10


class PooledStream(Http2Stream):
    """A stream whose `request` the pool starts on a connection that has room."""

    def __init__(self) -> None:
        Http2Stream.__init__(self)
        self.request: Prepared | None = None
        self.waiter: Waiter | None = None
        #: Its current or latest connection, and how many the pool had `opened` when it got that.
        self.connection: Connection | None = None
        self.placed_at = 0
        self.started_at = 0.0

    def on_no_connection(self, failure: Answer) -> None:
        """It has waited for a connection in vain."""
        raise NotImplementedError


class Pool:
    """The connections to one server. It replaces those that close or go away."""

    def __init__(self, endpoint: StreamEndpoint, observer: Observer) -> None:
        self.observer = observer
        self.target = endpoint.target
        #: Streams that wait for room, oldest first, and since when.
        self.waiting: OrderedDict[PooledStream, float] = OrderedDict()
        #: How many connections have been opened. With each new one, the streams spread out anew.
        self.opened = 0
        self._endpoint = endpoint
        self._context = context = endpoint.context
        plan = context.plan
        asked = plan.load.connections if plan else None
        self._asked = plan and asked and max(len(range(context.shard, asked, plan.shards)), 1)
        #: The connections that take new requests. `_all` also has those that only owe answers.
        self._usable: list[Connection] = []
        self._all: set[Connection] = set()
        self._turn = 0
        self._lanes_by_user: Counter[int] = Counter()
        self._users_each = USERS_PER_CONNECTION
        self._opening = asyncio.Lock()
        self._is_growing = False
        self._setup_s = 0.0

    async def join(self, user_id: int) -> float:
        """Count a user's new lane, and open the connections that it makes necessary.

        Each strand of a user has an id of its own, as it needs a stream of its own.
        Gives how long that waited for the network and the server.
        """
        self._lanes_by_user[user_id] += 1
        if len(self._usable) >= self._wanted():
            return 0
        try:
            await self._open_one()
        except BaseException:
            self.leave(user_id)
            raise
        return self._setup_s

    def leave(self, user_id: int) -> None:
        """The connections close when the last user has left."""
        self._lanes_by_user[user_id] -= 1
        if not self._lanes_by_user[user_id]:
            del self._lanes_by_user[user_id]
        if not self._lanes_by_user:
            for connection in list(self._all):
                connection.close()

    def place(self, stream: PooledStream) -> None:
        """Start it where it ran before, or where there is room, or let it wait. A hot path."""
        connection = stream.connection
        is_settled = stream.placed_at == self.opened and not self.waiting
        if connection is not None and is_settled and connection.has_room():
            connection.start(stream)
            return
        stream.connection, stream.placed_at = None, self.opened
        connection = None if self.waiting else self._with_room()
        if connection is None:
            self.waiting[stream] = clock()
        else:
            connection.start(stream)
        self._grow()

    def withdraw(self, stream: PooledStream) -> None:
        """Give up a stream that waits or is under way."""
        if stream.connection is None:
            self.waiting.pop(stream, None)
        elif stream.connection.client.streams.get(stream.id) is stream:
            stream.connection.client.cancel(stream)
            stream.connection.flush_soon()
            asyncio.get_running_loop().call_soon(self.serve)

    def serve(self) -> None:
        """Start the waiting requests that there is room for now."""
        while self.waiting:
            connection = self._with_room()
            if connection is None:
                self._grow()
                return
            stream, since = self.waiting.popitem(last=False)
            if self._asked and connection.ready_at < since:
                # It waited in our own queue, which is not the server's latency.
                assert stream.waiter is not None
                stream.waiter.own_s += clock() - since
                limit = connection.client.limit
                self.observer.warn(problem("load.streams_limited", limit=limit))
            connection.start(stream)

    def retire(self, connection: "Connection") -> None:
        """It takes no new requests. It is forgotten once it has closed."""
        if connection in self._usable:
            self._usable.remove(connection)
        if not connection.is_open:
            self._all.discard(connection)

    def _wanted(self) -> int:
        users = len(self._lanes_by_user)
        return min(self._asked or math.ceil(users / self._users_each), users)

    def _with_room(self) -> "Connection | None":
        usable = self._usable
        for _ in usable:
            self._turn += 1
            connection = usable[self._turn % len(usable)]
            if connection.has_room():
                return connection
        return None

    def _grow(self) -> None:
        if self._is_growing:
            return
        limits = (max(each.client.limit, 1) for each in self._usable)
        self._users_each = min(self._users_each, min(limits, default=self._users_each))
        if len(self._usable) < self._wanted():
            self._is_growing = True
            self._context.tasks.start("connect", self._open_for_waiting())

    async def _open_for_waiting(self) -> None:
        try:
            with suppress(TimeoutError):  # Each waiting request has a time-out of its own.
                await self._open_one()
        except (OSError, LabError) as error:
            self._is_growing = False
            if not self._usable:
                failed, self.waiting = self.waiting, OrderedDict()
                for stream in failed:
                    stream.on_no_connection(self._endpoint.failure(error))
        else:
            self._is_growing = False
            self.serve()

    async def _open_one(self) -> None:
        async with self._opening, asyncio.timeout(_CONNECTING_S):
            if len(self._usable) >= self._wanted():
                return
            route = await self._endpoint.route()
            connection = await open_channel(route, partial(Connection, self), self._context)
            try:
                await connection.greeted()
            except BaseException:
                connection.close()
                raise
            self._users_each = min(USERS_PER_CONNECTION, max(connection.client.limit, 1))
            self.opened += 1
            self._setup_s = connection.setup_s
            self._usable.append(connection)
            self._all.add(connection)
            if not self._lanes_by_user:
                connection.close()
        self.serve()


class Connection(Channel):
    """One connection. All that is to be sent in a turn of the loop leaves in one write."""

    def __init__(self, pool: Pool) -> None:
        Channel.__init__(self, pool.observer)
        self.client = Http2Client()
        #: When it could take its first request, by `clock`.
        self.ready_at = 0.0
        self._pool = pool
        #: The streams whose requests have not been written yet.
        self._started: list[PooledStream] = []
        self._will_flush = False
        self._read_at = 0.0
        self._has_spoken = asyncio.Event()
        self._error: Exception = ConnectionResetError()

    async def greeted(self) -> None:
        """Wait for the server's settings, which say how many streams it takes."""
        began = clock()
        await self._has_spoken.wait()
        if not self.is_open or self.client.is_going_away:
            raise self._error
        self.ready_at = clock()
        self.setup_s += max(self.arrived() - began, 0)

    def has_room(self) -> bool:
        return len(self.client.streams) < self.client.limit

    def start(self, stream: PooledStream) -> None:
        """A hot path."""
        assert stream.request is not None
        stream.connection, stream.started_at = self, clock()
        self.client.start(stream, stream.request)
        self._started.append(stream)
        if not self._will_flush:
            self.flush_soon()

    def connection_made(self, transport: Transport) -> None:
        Channel.connection_made(self, transport)
        if transport.tls and transport.tls.state.selected_alpn_protocol() != "h2":
            self._error = LabError("http.not_http2", target=self._pool.target)
            self.close()
        else:
            self.flush()

    def data_received(self, data: bytes) -> None:
        """A hot path. Users are resumed from within it, and start their next requests."""
        client, pool = self.client, self._pool
        self._will_flush = True
        waiting = len(client.streams) - len(self._started)
        try:
            client.feed(data)
        except Http2Error as error:
            self._break(error)
            return
        # A read has only the arrival time of its last packet. The other answers in it may have
        # come at any time since the read before, so after a long gap their latencies are unknown.
        arrived = self.arrived()
        if arrived - self._read_at > 0.002:
            ended = waiting - (len(client.streams) - len(self._started))
            self.observer.counts()["timed_by_reading"] += max(ended - 1, 0)
        self._read_at = arrived
        if client.is_going_away:
            pool.retire(self)
        if pool.waiting:
            pool.serve()
        if client.has_settings and not self.ready_at:
            self._has_spoken.set()
        self.flush()

    def flush_soon(self) -> None:
        self._will_flush = True
        asyncio.get_running_loop().call_soon(self.flush)

    def flush(self) -> None:
        client = self.client
        self._will_flush = False
        if self.is_open:
            self.transport.write(client.take_outgoing())
        if client.is_going_away and not client.streams:
            self.close()

    def leaving(self, written: float, now: float) -> None:
        for stream in self._started:
            assert stream.waiter is not None
            stream.waiter.own_s += now - stream.started_at
        self._started.clear()

    def close(self, loss: Loss = Loss.RESET, detail: str = "") -> None:
        if self.is_open:
            self.is_open = False
            # With requests still unsent, closing politely would wait for a server that is stuck.
            if self.transport.has_unsent():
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
