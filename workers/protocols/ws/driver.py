"""WebSockets: one connection for each user and `ws_connect`, and the steps that use it."""

import time
from typing import Any

from websockets.frames import Close, Opcode

from signallab.documents.field_rules import MAX_WS_MESSAGE
from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.problems import Problem, problem
from signallab.protocols.ws.nodes import WsClose, WsSend
from signallab.templating.hexadecimal import from_hex
from signallab.templating.matching import payload_matcher
from signallab.text import cut
from workers.engine.answers import Answer
from workers.engine.channel import Channel
from workers.engine.context import Context
from workers.engine.driver import Driver, Sharing
from workers.engine.endpoints import Endpoint
from workers.engine.inbox import message_test, summary
from workers.engine.messages import Greetings, takes_any
from workers.engine.outcomes import OK, name_of
from workers.engine.system import clock
from workers.engine.user import Outgoing, Tracer, User
from workers.protocols.ws.channel import DataMessage, WsChannel
from workers.protocols.ws.conversation import Conversation, WsTurn
from workers.protocols.ws.opening import Opening

#: How long a message may take to leave.
SEND_S = 15


class WsEndpoint(Endpoint):
    """What the `ws_connect` with this id connects to, which may differ from user to user."""

    field = ("connection",)
    is_shared = True

    def __init__(self, context: Context, connection: str) -> None:
        super().__init__(context, connection)
        #: In a load of one node, the `ws_connect` that each of its connections repeats.
        self._like = context.plan and context.plan.connection
        self._greetings = Greetings()
        self._destinations: list[Address] = []

    async def prepare(self) -> None:
        if self._like:
            await Opening(self._like, self.context).server.prepare()

    def destinations(self) -> list[Address]:
        return self._destinations

    async def connect(self, user: User) -> Channel:
        if self._like:
            channel = await Opening(self._like, self.context).open(WsChannel, None)
            await self._greetings.wait_out(channel)
            return channel
        if user.request and isinstance(user.request.source, Opening):
            opening = user.request.source
            jar = user.cookies if self.context.keeps_cookies else None
            conversation = await opening.open(Conversation, jar)
            self._destinations = opening.server.destinations()
            return conversation
        raise LabError("ws.not_connected", connection=self.target)

    async def settle(self) -> None:
        await self._greetings.settle()


class _StepDriver(Driver):
    """Each of a step's requests is a `WsTurn` of its own on the user's `Conversation`."""

    sharing: Sharing = "together"

    def endpoint_for(self, node: Any) -> Endpoint:
        return self.context.shared(WsEndpoint, node.connection)

    def depends_on_user(self) -> bool:
        return not self.is_plain_load

    def problem(self, request: Outgoing, answer: Answer) -> Problem:
        turn = request.message
        if turn.wait and turn.is_written:
            return answer.error or turn.conversation.inbox.failure(turn.wait, turn.timeout_ms)
        target = turn.conversation.peer if turn.conversation else request.endpoint.target
        return _failure(answer, target).at(field="connection")


class ConnectDriver(_StepDriver):
    """Opens a user's WebSocket, closing the one before. Its latency is the handshake's."""

    sharing = "anew"

    def prepare(self) -> None:
        self.timeout_s = self.node.timeout_ms / 1000

    def endpoint_for(self, node: Any) -> Endpoint:
        return self.context.shared(WsEndpoint, node.id)

    def connects_early(self) -> bool:
        return False

    def build(self, user: User) -> Outgoing:
        opening = Opening(self.render(user.scope), self.context)
        if self.endpoint in user.channels:
            user.channels.pop(self.endpoint).release()
        return Outgoing(self.endpoint, WsTurn(), opening)

    def report(self, tracer: Tracer, request: Outgoing, answer: Answer) -> None:
        url = cut(request.message.conversation.url)
        tracer.note("step.ws_connected", {"url": url, "ms": answer.latency_ms})

    def problem(self, request: Outgoing, answer: Answer) -> Problem:
        return _failure(answer, request.source.server.target).at(field="url")

    def request_line(self, request: Outgoing) -> str:
        return f"GET {request.source.node.url}"


class SendDriver(_StepDriver):
    """Sends a ws_send node's messages.

    Without `reply`, a load of this node alone takes the next message for the answer, and a
    step awaits none.
    """

    def prepare(self) -> None:
        reply, plan = self.node.reply, self.context.plan
        timed_by = plan and (reply or plan.connection)
        self.timeout_s = timed_by.timeout_ms / 1000 if timed_by else SEND_S
        self.is_timed, self.is_wait = bool(timed_by), bool(reply)
        self.may_get_extras = self.is_plain_load

    def message(self, node: WsSend) -> DataMessage | WsTurn:
        data, reply = from_hex(node.text) if node.binary else node.text.encode(), node.reply
        if len(data) > MAX_WS_MESSAGE:
            raise LabError("node.too_long", field="connection", max=MAX_WS_MESSAGE, size=len(data))
        message = DataMessage(data, takes_any, Opcode.BINARY if node.binary else Opcode.TEXT)
        if reply is None:
            return message if self.is_plain_load else WsTurn(message)
        if self.is_plain_load:
            return DataMessage(data, payload_matcher(reply.mode, reply.pattern), message.opcode)
        test = message_test(reply.mode, reply.pattern)
        return WsTurn(message, test=test, timeout_ms=reply.timeout_ms)

    def keep(self, user: User, request: Outgoing, answer: Answer) -> None:
        if self.node.reply:
            user.keep(self.node.reply.variable, _value_of(request.message, answer))

    def report(self, tracer: Tracer, request: Outgoing, answer: Answer) -> None:
        turn = request.message
        if turn.wait:
            _report_received(tracer, turn, answer)
        else:
            facts = {"count": len(turn.data), "target": turn.conversation.inbox.source}
            tracer.note("step.sent", facts)


class WaitDriver(_StepDriver):
    """Waits for a message on a user's WebSocket.

    Its latency runs from the user's latest action, or under load from the start of its pass if
    that is later, until the message came.
    """

    is_action, is_wait = False, True

    def prepare(self) -> None:
        self.timeout_s = self.node.timeout_ms / 1000

    def build(self, user: User) -> Outgoing:
        node = self.render(user.scope)
        since = user.acted_at if node.since == "action" else 0
        test = message_test(node.mode, node.pattern)
        turn = WsTurn(test=test, since=since, timeout_ms=node.timeout_ms)
        return Outgoing(self.endpoint, turn, user.acted_at)

    def follow(self, user: User, request: Outgoing, answer: Answer) -> None:
        # A wait is no action, so the next wait sees the same messages.
        user.acted_at = request.source
        if answer.outcome == OK:  # The time-out counts from this step, not from that action.
            answer.began = min(max(answer.began, user.acted_at), answer.ended)
            pass_began = min(getattr(user, "pass_began", 0), answer.ended)
            answer.began = max(answer.began, pass_began)
            user.timeout_s += max(user.began - answer.began, 0)

    def keep(self, user: User, request: Outgoing, answer: Answer) -> None:
        user.keep(self.node.variable, _value_of(request.message, answer))

    def report(self, tracer: Tracer, request: Outgoing, answer: Answer) -> None:
        _report_received(tracer, request.message, answer)

    def request_line(self, request: Outgoing) -> str:
        return f"{self.node.mode} {self.node.pattern}".strip()


class CloseDriver(_StepDriver):
    """Closes a user's WebSocket. An unclean close is only a warning."""

    is_action = False

    def prepare(self) -> None:
        self.is_timed = False

    def message(self, node: WsClose) -> WsTurn:
        return WsTurn(close=Close(node.code, node.reason))

    def report(self, tracer: Tracer, request: Outgoing, answer: Answer) -> None:
        conversation = request.message.conversation
        closed = conversation.closed()
        facts = {"url": conversation.inbox.source, "close_code": closed.code, "by": closed.by}
        tracer.note("step.ws_closed", facts)
        if closed.error:
            tracer.warn(closed.error)


def _failure(answer: Answer, target: str) -> Problem:
    return answer.error or problem(f"transport.{name_of(answer.outcome)}", target=target)


def _value_of(turn: WsTurn, answer: Answer) -> dict[str, Any]:
    """What the variable of a step that has waited holds."""
    assert turn.wait
    unix_ms = round((time.time() - (clock() - answer.ended)) * 1000, 3)
    return (turn.wait.outcome.result() or {}) | {"ms": answer.latency_ms, "at": unix_ms}


def _report_received(tracer: Tracer, turn: WsTurn, answer: Answer) -> None:
    assert turn.conversation
    value = _value_of(turn, answer)
    facts = {"message": summary(value), "peer": value["from"], "ms": value["ms"]}
    tracer.note("step.received", facts | {"dropped": turn.conversation.inbox.dropped})


DRIVERS = {
    "ws_connect": ConnectDriver,
    "ws_send": SendDriver,
    "wait_ws": WaitDriver,
    "ws_close": CloseDriver,
}
