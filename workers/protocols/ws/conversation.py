"""The WebSocket of a run or a journey, on which steps send, wait and close."""

import asyncio
from dataclasses import dataclass

from websockets.frames import Close, Frame, Opcode

from signallab.protocols.ws.nodes import WsConnect
from signallab.text import cut
from workers.engine.answers import Answer
from workers.engine.channel import Waiter
from workers.engine.context import Context
from workers.engine.inbox import MAX_BYTES, Inbox, PendingWait, Received, Test
from workers.engine.outcomes import OK, RESET, SENT
from workers.engine.system import clock
from workers.protocols.ws.channel import DataMessage, WsChannel, framed

#: How long a server is given to answer our close frame.
CLOSE_S = 2
#: Under load, each user keeps at most this much that no wait has taken yet.
MAX_UNREAD_BYTES = 2**20


@dataclass(eq=False)
class WsTurn:
    """What one step does, and then how it has gone. With nothing to do, it only connects."""

    message: DataMessage | None = None
    close: Close | None = None
    #: The step waits for a message that passes `test` and came after its own, or after `since`.
    test: Test | None = None
    since: float = 0.0
    timeout_ms: int = 0

    conversation: "Conversation | None" = None
    is_written: bool = False
    wait: PendingWait | None = None

    @property
    def data(self) -> bytes:
        return self.message.data if self.message else b""


class Conversation(WsChannel):
    """A WebSocket for steps. Parallel branches may use it at the same time.

    `is_open` stays true after it has closed, so that the engine does not silently reconnect.
    """

    def __init__(self, context: Context, url: str, node: WsConnect) -> None:
        super().__init__(context, url, node)
        self._is_once = context.plan is None
        self.inbox = Inbox(cut(url, 120), MAX_BYTES if self._is_once else MAX_UNREAD_BYTES)
        self._turns: dict[Waiter, WsTurn] = {}
        self._has_ended = asyncio.Event()

    def send(self, turn: WsTurn, waiter: Waiter) -> Answer | None:  # type: ignore[override]
        turn.conversation = self
        if turn.close:
            self.say_goodbye(turn.close.code, turn.close.reason)
        elif turn.message and not self.is_connected():
            return Answer(RESET, error=self.closed_problem())
        elif turn.message:
            turn.since = clock()
            self.transport.write(framed(turn.message))
        if turn.test:
            turn.wait = self.inbox.begin(turn.test, turn.since)
        self._turns[waiter] = turn
        return self._answer(turn, waiter)

    def abandon(self, waiter: Waiter) -> None:
        """A wait that times out leaves the connection open."""
        turn = self._turns.pop(waiter, None)
        if turn and turn.wait:
            self.inbox.finish(turn.wait)

    def goodbye_sent(self) -> None:
        """Only a step that runs once waits to learn whether the server closes in good order."""
        if self._is_once:
            asyncio.get_running_loop().call_later(CLOSE_S, self.transport.abort)
        else:
            super().goodbye_sent()

    async def parted(self) -> None:
        await self._has_ended.wait()

    def resume_writing(self) -> None:
        self._resume_those_done()

    def received(self, messages: list[Frame]) -> None:
        self._put(messages)
        self._resume_those_done()

    def ended(self, last: list[Frame]) -> None:
        self._put(last)
        self._has_ended.set()
        self.inbox.end(self.closed_problem())
        self._resume_those_done()

    def _put(self, messages: list[Frame]) -> None:
        inbox, dropped = self.inbox, self.inbox.dropped
        for each in messages:
            facts = {"kind": "text" if each.opcode is Opcode.TEXT else "binary"}
            inbox.put(Received(self.peer, bytes(each.data), facts, arrived=self.arrived()))
        for _ in range(inbox.dropped - dropped):
            self.observer.unsolicited(is_ambiguous=False)

    def _resume_those_done(self) -> None:
        for waiter, turn in list(self._turns.items()):
            # Resuming one step may fail the run, which abandons the others.
            if self._turns.get(waiter) is turn and (answer := self._answer(turn, waiter)):
                waiter.resume(answer)

    def _answer(self, turn: WsTurn, waiter: Waiter) -> Answer | None:
        """The step's answer if it is done. The step is then removed from those that wait."""
        if not turn.is_written and (turn.message is None or self._has_written_all()):
            turn.is_written = True
            if turn.message and turn.wait:
                waiter.allow(turn.timeout_ms / 1000)
        answer = self._outcome(turn)
        if answer:
            self.abandon(waiter)
        return answer

    def _has_written_all(self) -> bool:
        transport = self.transport
        return not (transport.has_unsent() or transport.write_error or transport.is_closing())

    def _outcome(self, turn: WsTurn) -> Answer | None:
        has_ended, wait = self._has_ended.is_set(), turn.wait
        if wait and wait.matched:
            answer = Answer(OK, wait.matched.data)
            answer.began, answer.ended = max(wait.since, self.opened_at), wait.matched.arrived
            return answer
        if wait or not turn.is_written:
            return Answer(RESET, error=self.closed_problem()) if has_ended else None
        if turn.close:
            return Answer(SENT) if has_ended or not self._is_once else None
        return Answer(SENT if turn.message else OK)
