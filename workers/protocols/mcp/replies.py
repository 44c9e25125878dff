"""Finds the JSON-RPC response in an HTTP answer, which is JSON or a stream of events."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.runtime.clock import after_next_poll
from signallab.text import as_text, compact_json, cut
from workers.engine.answers import Answer, BodySink, excerpt
from workers.engine.channel import Channel
from workers.engine.outcomes import outcome
from workers.engine.user import User
from workers.protocols.http.answers import HttpAnswer
from workers.protocols.http.bodies import Decompressor
from workers.protocols.http.streams import MAX_EVENT, SseReader
from workers.protocols.mcp.messages import Message, response_to

TOOL_ERROR, RPC_ERROR, INPUT_REQUIRED, INVALID_ANSWER = (
    outcome(name, is_answer=True)
    for name in ("tool_error", "rpc_error", "input_required", "invalid_answer")
)
#: Of the requests that a server makes during one call, this many are answered.
MAX_SERVER_REQUESTS = 100
#: A stream should end after its response. One that has not after this long is cut off.
_LINGER_S = 0.1
#: A JSON-RPC error is read from these statuses. Others, such as 401, are reported as they are.
_RPC_ERROR_STATUSES = (400, 404)


class JsonRpcSink(BodySink):
    """Takes the answer to one message. `respond` sends a response to a request of the server's."""

    def __init__(
        self, sent: Message, answer: HttpAnswer, user: User, respond: Callable[[Message], None]
    ) -> None:
        BodySink.__init__(self, MAX_EVENT)
        self.sent = sent
        self.failure: Problem | None = None
        self._answer, self._user, self._respond = answer, user, respond
        assert isinstance(user.awaited, Channel)
        self._channel = user.awaited
        self._decompressor = Decompressor(answer.coding) if answer.coding else None
        answer.coding = b""
        is_stream = answer.content_type().lower().startswith(b"text/event-stream")
        self._events = SseReader() if is_stream else None
        self._response: Message | None = None
        self._responded_at = 0.0
        self._server_requests = 0
        self._linger: asyncio.Handle | None = None

    def feed(self, data: bytes) -> None:
        try:
            for plain in self._decompressor.feed(data) if self._decompressor else [data]:
                if self._response or self.failure:
                    return
                self._take(plain)
        except LabError as error:
            self.failure = error.problem

    def close(self, answer: Answer) -> None:
        self.drop(answer)
        BodySink.close(self, answer)

    def drop(self, failure: Answer) -> None:
        if self._linger:
            self._linger.cancel()

    def judge(self) -> None:
        """Leave the result as the answer's body, or give the answer the outcome of its failure."""
        answer, method = self._answer, self.sent.get("method")
        is_success = 200 <= answer.outcome < 300
        if not (is_success or answer.outcome in _RPC_ERROR_STATUSES):
            return
        if self._events is None:
            self._read(answer.body)
        response, answer.ended = self._response or {}, self._responded_at or answer.ended
        if isinstance(response.get("error"), dict):
            error = self._shown(response["error"])
            number, said = cut(as_text(error.get("code")), 20), as_text(error.get("message", ""))
            answer.outcome = RPC_ERROR
            answer.error = problem(
                "mcp_call.rpc_error", method=method, number=number, detail=cut(said, 1000) or None
            )
        elif is_success and method and "id" in self.sent:
            self._judge_result(response.get("result"))

    def _judge_result(self, result: Any) -> None:
        answer, tool = self._answer, cut(self.sent["params"].get("name", ""))
        if not isinstance(result, dict):
            method, said = self.sent["method"], excerpt(answer)
            answer.outcome = INVALID_ANSWER
            answer.error = problem("mcp_call.answer_invalid", method=method, detail=said)
        elif result.get("isError"):
            said = cut(_text_of(self._shown(result)), 1000) or None
            answer.outcome = TOOL_ERROR
            answer.error = problem("mcp_call.tool_error", tool=tool, detail=said)
        else:
            self._show(result)
            if result.get("resultType") == "input_required":
                answer.outcome = INPUT_REQUIRED
                answer.error = problem("mcp_call.input_required", tool=tool)

    def _show(self, value: dict[str, Any]) -> None:
        self._answer.body = compact_json(value).encode(errors="replace")
        self._answer.is_our_text = True

    def _shown(self, value: dict[str, Any]) -> Any:
        """Make this the answer's body, and return it with any lone surrogates replaced."""
        self._show(value)
        return json.loads(self._answer.body)

    def _take(self, plain: bytes) -> None:
        if self._events is None:
            BodySink.feed(self, plain)
            if self.size > self.limit:
                self.failure = problem("http.event_too_large", max_mib=MAX_EVENT // 2**20)
            return
        if not self.size:
            BodySink.feed(self, plain)  # If no response comes, this shows what came instead.
        for event in self._events.feed(plain):
            self._read(event)
        if self._response is None:
            self.failure = self._events.failure
            return
        self._responded_at = self._channel.arrived()
        self._linger = asyncio.get_running_loop().call_later(
            _LINGER_S, after_next_poll, self._cut_off, self._responded_at
        )

    def _read(self, data: bytes) -> None:
        """Take one JSON-RPC message. Notifications and events without a message are ignored."""
        try:
            message = json.loads(data)
            number, method = message.get("id"), message.get("method")
        except (ValueError, RecursionError, AttributeError):
            return
        if method is None:
            # An error has no id if the server could not read the request.
            if number == self.sent.get("id") or (number is None and "error" in message):
                self._response = self._response or message
        elif number is not None and self._server_requests < MAX_SERVER_REQUESTS:
            self._server_requests += 1
            self._respond(response_to(method, number))

    def _cut_off(self, ended: float) -> None:
        user = self._user
        if user.sink is self:
            self._channel.abandon(user)
            self._answer.ended = ended
            user.resume(self._answer)


def _text_of(result: dict[str, Any]) -> str:
    content = result.get("content")
    parts = content if isinstance(content, list) else []
    return " ".join(
        as_text(each["text"]) for each in parts if type(each) is dict and "text" in each
    )
