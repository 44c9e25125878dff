"""For protocols in which nothing ties an answer to its request but what the answer looks like."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct

from workers.engine.answers import Answer
from workers.engine.channel import Channel, Waiter
from workers.engine.observer import Observer
from workers.engine.outcomes import OK

#: How long a new connection is given to greet, before the load starts.
GREETING_S = 0.25

#: Gives what matched in a message, or None if it is not the answer.
Test = Callable[[bytes], Any]


class Question(Struct, gc=False):
    """A message, and the test of its answer."""

    data: bytes
    test: Test


def takes_any(_: bytes) -> str:
    """The test where the node does not say what its answer looks like."""
    return ""


class MessageChannel(Channel):
    """A connection on which the next matching message answers the request.

    A subclass cuts what it reads into messages, and gives them to `messages_received`.
    """

    def __init__(self, observer: Observer) -> None:
        super().__init__(observer)
        #: How many messages came before the first request.
        self.greetings = 0
        self._greeted = asyncio.Event()
        #: The latest request's test of its answer.
        self._test: Test | None = None

    def send(self, message: Question, waiter: Waiter) -> Answer | None:
        self._test = message.test
        return super().send(message.data, waiter)

    def messages_received(self, messages: list[bytes]) -> None:
        """Takes all the messages of one read. Only the first that matches is an answer, since the
        others arrived before the next request was sent."""
        answer, test = None, self._test
        for message in messages:
            looks_right = test is not None and test(message) is not None
            if looks_right and self.waiter and answer is None:
                answer = Answer(OK, message)
            else:
                self.unasked(message, looks_right=looks_right)
        if answer:
            self.deliver_arrived(answer)

    def unasked(self, message: bytes, *, looks_right: bool) -> None:
        self.observer.unsolicited(is_ambiguous=looks_right)
        if self._test is None:
            self.greetings += 1
            self._greeted.set()

    async def await_greetings(self, count: int) -> None:
        """Wait for as many messages as other connections were greeted with, but not for long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(GREETING_S):
                while self.greetings < count:
                    self._greeted.clear()
                    await self._greeted.wait()


class Greetings:
    """Learns from a load's first connections whether the server speaks first."""

    def __init__(self) -> None:
        self._early: list[MessageChannel] | None = []
        self._count = 0

    async def wait_out(self, channel: MessageChannel) -> None:
        """Call this for each new connection."""
        if self._early is None:
            await channel.await_greetings(self._count)
        else:
            self._early.append(channel)

    async def settle(self) -> None:
        """Call this once the first connections are open."""
        if self._early:
            await asyncio.sleep(GREETING_S)
            self._count = min(channel.greetings for channel in self._early)
        self._early = None
