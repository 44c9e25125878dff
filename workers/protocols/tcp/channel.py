"""TCP connections: `TcpChannel` for a load of one node, and `StepChannel` for steps."""

import asyncio
import re
from dataclasses import dataclass

from signallab.errors import LabError
from signallab.protocols.framing import framer
from signallab.protocols.tcp.nodes import Tcp, TcpReply
from workers.engine.answers import Answer
from workers.engine.channel import Channel, Waiter
from workers.engine.context import Context
from workers.engine.messages import MessageChannel, Question
from workers.engine.observer import Observer
from workers.engine.outcomes import FAILED, OK, RESET, SENT
from workers.engine.transport import Transport
from workers.protocols.tcp.search import ReplyFinder

#: Without a `reply`, a step reads this much for this long.
MAX_ANSWER = 1024
ANSWER_S = 0.25
#: An answer that has not ended by this size has failed.
MAX_UNENDED = 2**20

_lines = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)").findall


class TcpChannel(MessageChannel):
    """The connection of a load of one node, in which each request has one answer."""

    def __init__(self, observer: Observer, node: Tcp) -> None:
        super().__init__(observer)
        self._has_reply, reply = node.reply is not None, node.reply or TcpReply()
        framing, delimiter = reply.framing or node.framing, reply.delimiter
        self._framer = framer(framing, delimiter) if framing or delimiter != "none" else None
        #: The start of a message that has not ended yet, when there is no framer.
        self._begun = b""
        self._after_return = False

    def send(self, message: Question, waiter: Waiter) -> Answer | None:
        if self._begun:  # Left over from before, such as a prompt without a line end.
            self.unasked(self._begun, looks_right=False)
            self._begun = b""
        return super().send(message, waiter)

    def data_received(self, data: bytes) -> None:
        """A hot path."""
        try:
            self.messages_received(self._messages(data))
        except LabError as error:
            self.fail(Answer(FAILED, error=error.problem))
        if len(self._begun) > MAX_UNENDED:
            self.fail(Answer(FAILED, self._begun))

    def _messages(self, data: bytes) -> list[bytes]:
        if self._framer:
            return list(self._framer.feed(data))
        if self._has_reply:  # Without a delimiter, the answer ends as soon as it matches.
            self._begun += data
            if self.waiter and self._test and self._test(self._begun) is None:
                return []
            whole, self._begun = self._begun, b""
            return [whole]
        if self._after_return:  # A CR LF may come in two parts.
            data = data.removeprefix(b"\n")
        self._after_return = data.endswith(b"\r")
        data = self._begun + data
        ended = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self._begun = data[ended:]
        lines: list[bytes] = _lines(data, 0, ended)
        return lines


@dataclass(eq=False)
class TcpTurn:
    """One step on a connection: its rendered node and what it writes, and then how it has gone."""

    node: Tcp
    data: bytes
    peer: str = ""
    is_written: bool = False
    #: For a step with `reply`, once all is written.
    search: ReplyFinder | None = None
    #: For a step without `reply`: whether more came than it keeps.
    is_cut: bool = False
    #: What broke the connection, unless the peer closed it in good order.
    error: Exception | None = None


class StepChannel(Channel):
    """The connection of steps, each of which writes its whole payload and then reads.

    Unread bytes stay for the next step, and so does the fact that the peer has closed.
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context.observer)
        self._is_once = context.plan is None
        self._turn: TcpTurn | None = None
        self._peer = ""
        self._unread = b""
        self._heard_at = 0.0
        self._has_ended = False
        self._error: Exception | None = None
        #: For a step without `reply`, which takes whatever comes within a short time.
        self._listening: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Transport) -> None:
        """Reading starts at the first write, so that a server's early close cannot prevent it."""
        self.transport, self.is_open = transport, True
        _, self._peer = transport.ends()

    def send(self, message: TcpTurn, waiter: Waiter) -> Answer | None:
        self._turn, message.peer = message, self._peer
        if self._has_ended and message.data:
            return self._ending_with(Answer(RESET))
        self.transport.write(message.data)
        self.transport.resume_reading()
        answer = None if self.transport.has_unsent() else self._written(message, waiter)
        if answer is None:
            self.waiter = waiter
        elif message.data and answer.outcome == OK:  # The answer came before the request was sent.
            self.observer.unsolicited(is_ambiguous=True)
        return answer and self._ending_with(answer)

    def resume_writing(self) -> None:
        if self.waiter and self._turn and not self._turn.is_written:
            self._finish(self._written(self._turn, self.waiter))

    def data_received(self, data: bytes) -> None:
        """A hot path."""
        self._unread += data
        self._heard_at = self.arrived()
        turn = self._turn
        if turn and turn.is_written:
            self._finish(self._look(turn))
        # An echo must be read while its original is still being written.
        elif len(self._unread) > MAX_UNENDED + (len(turn.data) if turn else 0):
            self.transport.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._has_ended, self._error = True, exc
        if self._turn:
            self._finish(self._look(self._turn) if self._turn.is_written else Answer(RESET))

    def abandon(self, waiter: Waiter) -> None:
        """Keep the connection for a run's retry.

        Under load, close it: a late answer would mislead.
        """
        turn, self.waiter = self._turn, None
        if self._is_once and turn and turn.search:
            self._unread = turn.search.unread()
            self._ending_with(Answer(SENT))
        else:
            self._ending_with(Answer(FAILED))

    def _written(self, turn: TcpTurn, waiter: Waiter) -> Answer | None:
        if self.transport.write_error:
            return Answer(RESET)
        node, turn.is_written = turn.node, True
        if node.reply:
            turn.search = ReplyFinder(node.reply, node.reply.framing or node.framing)
            waiter.allow(node.reply.timeout_ms / 1000)
        elif leaves_unread(node):
            return Answer(SENT)
        else:
            self._listening = asyncio.get_running_loop().call_later(ANSWER_S, self._stop_listening)
            waiter.allow(ANSWER_S + node.timeout_ms / 1000)
        return self._look(turn)

    def _look(self, turn: TcpTurn) -> Answer | None:
        """The step's answer, if what has arrived settles it."""
        search, turn.error = turn.search, self._error
        if search is None:
            if self._error and not self._unread:
                return Answer(RESET)
            return self._heard(turn) if self._has_ended or len(self._unread) > MAX_ANSWER else None
        data, self._unread = self._unread, b""
        try:
            is_found = search.feed(data) or (self._has_ended and not self._error and search.end())
        except LabError as error:
            return Answer(FAILED, error=error.problem)
        if not is_found:
            return Answer(RESET) if self._has_ended else None
        self._unread = search.unread()
        return self._answer(search.message)

    def _heard(self, turn: TcpTurn) -> Answer:
        heard, self._unread = self._unread[:MAX_ANSWER], self._unread[MAX_ANSWER:]
        turn.is_cut = bool(self._unread)
        return self._answer(heard) if heard else Answer(SENT)

    def _answer(self, message: bytes) -> Answer:
        answer = Answer(OK, message)
        answer.ended = self._heard_at
        return answer

    def _stop_listening(self) -> None:
        if self._turn:
            self._finish(self._heard(self._turn))

    def _finish(self, answer: Answer | None) -> None:
        if answer and self.waiter:
            waiter, self.waiter = self.waiter, None
            waiter.resume(self._ending_with(answer))

    def _ending_with(self, answer: Answer) -> Answer:
        """End the step with this answer, and close the connection if it has failed or is done."""
        if self._listening:
            self._listening.cancel()
        turn, self._turn, self._listening = self._turn, None, None
        if answer.outcome not in (OK, SENT):
            self.close()
        elif turn and (turn.node.close or not turn.node.connection):
            self.release()
        return answer


def leaves_unread(node: Tcp) -> bool:
    """Whether a step only writes, and leaves what answers to a later one."""
    return bool(node.connection) and not node.kept_as
