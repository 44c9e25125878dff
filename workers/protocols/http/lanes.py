"""A lane is a user's channel to an HTTP/2 server. It sends on the shared connections."""

from http.client import responses
from typing import Any

from signallab.problems import problem
from workers.engine.answers import Answer, RawHeaders
from workers.engine.channel import Channel, Waiter
from workers.engine.outcomes import FAILED, REFUSED_STREAM, RESET, UNPROCESSED
from workers.protocols.http.answers import HttpAnswer
from workers.protocols.http.hpack_decoder import Field
from workers.protocols.http.http2 import Loss
from workers.protocols.http.multiplexing import Pool, PooledStream

_LOSSES = {
    Loss.UNPROCESSED: UNPROCESSED,
    Loss.REFUSED: REFUSED_STREAM,
    Loss.RESET: RESET,
    Loss.MALFORMED: FAILED,
}


class Http2Answer(HttpAnswer):
    """Its headers come as HPACK has decoded them."""

    def init_more(self) -> None:
        HttpAnswer.init_more(self)
        self.fields: list[Field] = []
        self.trailers: list[Field] | None = None

    def take_fields(self, fields: list[Field]) -> None:
        self.fields = fields
        for field in fields:
            name = field[0]
            if name == b"set-cookie":
                self.sets_cookie = True
            elif name == b"content-encoding":
                self.coding = self.coding + b"," + field[1] if self.coding else field[1]

    def version(self) -> str:
        return "2"

    def reason(self) -> str:
        return responses.get(self.outcome, "")

    def headers(self) -> RawHeaders:
        return [(name, value) for name, value in self.fields if not name.startswith(b":")]

    def header_values(self, name: bytes) -> list[bytes]:
        found = []
        for field in self.fields:
            if field[0] == name:
                found.append(field[1])
        return found


class Lane(Channel):
    """Sends `Prepared` requests, one at a time, once it is `open`. All its work is a hot path."""

    def __init__(self, pool: Pool, user_id: int, *, reuse: bool = True) -> None:
        Channel.__init__(self, pool.observer)
        self._pool = pool
        self._user_id = user_id
        self._reuse = reuse
        self._stream = _LaneStream(self)
        #: The answer under way, once its head has come.
        self.answer: Http2Answer | None = None

    async def open(self) -> "Lane":
        self.setup_s = await self._pool.join(self._user_id)
        self.is_open = True
        return self

    def send(self, message: Any, waiter: Waiter) -> Answer | None:
        self.waiter = self._stream.waiter = waiter
        self._stream.request = message
        self._pool.place(self._stream)
        return None

    def arrived(self) -> float:
        assert self._stream.connection is not None
        return self._stream.connection.arrived()

    def new_answer(self, status: int) -> Http2Answer:
        return Http2Answer(status)

    def conclude(self, answer: Http2Answer) -> None:
        """A protocol on top of HTTP/2 may change the whole answer here, before its user gets it."""

    def abandon(self, waiter: Waiter) -> None:
        """Only this stream is reset. The connection goes on carrying the others."""
        was_under_way, self.waiter, self.answer = self.waiter is not None, None, None
        if was_under_way:
            self._pool.withdraw(self._stream)
        if not self._reuse:
            self.release()

    def release(self) -> None:
        if self.is_open:
            self.is_open = False
            if self.waiter is not None:
                self.abandon(self.waiter)
            self._pool.leave(self._user_id)

    def close(self) -> None:
        self.release()

    def take_head(self, status: int, fields: list[Field]) -> None:
        assert self.waiter is not None
        self.answer = answer = self.new_answer(status)
        answer.take_fields(fields)
        answer.first_at = self.arrived()
        answer.sink = self.waiter.body_sink(answer)

    def take_data(self, data: bytes) -> None:
        answer = self.answer
        assert answer is not None and answer.sink is not None
        answer.size += len(data)
        answer.sink.feed(data)

    def take_end(self, trailers: list[Field] | None) -> None:
        answer, waiter = self.answer, self.waiter
        assert answer is not None and answer.sink is not None and waiter is not None
        answer.trailers, answer.ended = trailers, self.arrived()
        answer.sink.close(answer)
        self.conclude(answer)
        self.answer = self.waiter = None
        if not self._reuse:
            self.release()
        waiter.resume(answer)

    def take_loss(self, loss: Loss, detail: str) -> None:
        self.answer, error = None, None
        if loss is not Loss.UNPROCESSED and detail:
            code = "transport.failed" if loss is Loss.MALFORMED else "transport.reset"
            error = problem(code, target=self._pool.target, detail=detail)
        self.deliver(Answer(_LOSSES[loss], error=error))

    def take_reset(self, error: str) -> None:
        """A protocol on top of HTTP/2 may give the error code a meaning of its own."""
        PooledStream.on_reset(self._stream, error)


class _LaneStream(PooledStream):
    def __init__(self, lane: Lane) -> None:
        PooledStream.__init__(self)
        self._lane = lane

    def on_head(self) -> None:
        self._lane.take_head(self.status, self.fields)

    def on_data(self, data: bytes) -> None:
        self._lane.take_data(data)

    def on_end(self) -> None:
        self._lane.take_end(self.trailers)

    def on_loss(self, loss: Loss, detail: str) -> None:
        self._lane.take_loss(loss, detail)

    def on_reset(self, error: str) -> None:
        self._lane.take_reset(error)

    def on_no_connection(self, failure: Answer) -> None:
        self._lane.deliver(failure)
