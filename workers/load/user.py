"""One user of a load: its variables, its connections and the request that it awaits.

A user's life is a generator, which whatever it waits for resumes. So a request costs no task,
future or timer.
"""

import asyncio
from collections.abc import Callable, Generator
from typing import Any, Protocol, TypeVar

from signallab.templating import Scope
from workers.load.answers import Answer, BodySink
from workers.load.channel import Channel, Waiter

T = TypeVar("T")
#: A part of a user's life. It yields whenever the user waits, and gives a T in the end.
Waiting = Generator[None, Any, T]


class Dismissed(Exception):
    """The load is over, so the user's pass stays unfinished."""


class Awaited(Protocol):
    """Whatever will resume a waiting user."""

    def abandon(self, waiter: Waiter) -> None:
        """Make sure that the waiter is not resumed."""


class Exchange(Protocol):
    """What others need to know of the step whose request a user awaits."""

    id: str
    timeout_s: float

    def body_sink(self, user: "User", answer: Answer) -> BodySink: ...


class User:
    """One simulated client.

    In a load of one node, a user is a slot: it only ever makes that request.
    """

    __slots__ = (
        "acted_at",
        "awaited",
        "began",
        "channels",
        "counter",
        "due",
        "failed_at_once",
        "failed_check",
        "is_dismissed",
        "latest",
        "number",
        "outcome",
        "owed_s",
        "pass_began",
        "request",
        "resume",
        "scope",
        "setups",
        "state",
        "step",
    )

    def __init__(self, number: int, scope: Scope) -> None:
        #: From 1 across all shards.
        self.number = number
        self.scope = scope
        self.resume: Callable[[Any], object]
        #: Its connection to each endpoint.
        self.channels: dict[Any, Channel] = {}
        #: What drivers remember for it, such as its cookies.
        self.state: dict[Any, Any] = {}
        #: When its pass was due, until the pass's first request has taken that over.
        self.due = 0.0
        #: The number of its pass in the whole load.
        self.counter = 0
        #: When the request under way was sent, or 0 while there is none.
        self.began = 0.0
        #: When its latest message left. A wait sees what has come since.
        self.acted_at = 0.0
        self.step: Exchange
        self.request: Any = None
        self.awaited: Awaited
        #: Its latest response, where a later check needs it.
        self.latest: Any = None
        #: How its latest failed step ended, and whether that was a check's doing.
        self.outcome = 0
        self.failed_check = False
        #: Whether that step failed without troubling the target, as on a closed connection.
        self.failed_at_once = False
        self.pass_began = 0.0
        #: How often it has begun its setup.
        self.setups = 0
        #: The pauses that a failed pass has skipped, which it takes before the next.
        self.owed_s = 0.0
        self.is_dismissed = False

    def body_sink(self, answer: Answer) -> BodySink:
        return self.step.body_sink(self, answer)

    def wait_for(self, task: "asyncio.Task[T]") -> Waiting[T | Answer]:
        """The task's result, or the answer that the user was resumed with when it gave up."""
        self.awaited = _AwaitedTask(task, self)
        ended = yield
        return ended if isinstance(ended, Answer) else task.result()

    def hang_up(self) -> None:
        """Close its connections. A request under way is dropped."""
        if self.began:
            self.began = 0.0
            self.awaited.abandon(self)
        for channel in self.channels.values():
            channel.release()
        self.channels.clear()


class _AwaitedTask:
    def __init__(self, task: "asyncio.Task[Any]", user: User) -> None:
        self._task = task
        self._user: User | None = user
        task.add_done_callback(self._ended)

    def abandon(self, waiter: Waiter) -> None:
        self._user = None
        self._task.cancel()

    def _ended(self, task: "asyncio.Task[Any]") -> None:
        if self._user:
            self._user.resume(None)
        elif not task.cancelled() and isinstance(task.result(), Channel):
            task.result().release()  # It connected just as its user gave up.
