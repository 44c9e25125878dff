"""One user, and the loop that takes it through a program.

A program is operations, each of which names the next. An operation that must wait returns None,
and whatever it waits for resumes the user. So a request costs no task, future or timer.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Protocol

from signallab.errors import LabError
from signallab.problems import Problem
from signallab.templating.scope import Scope
from workers.engine.answers import Answer, BodySink
from workers.engine.channel import Channel, Waiter
from workers.engine.cookies import CookieJar
from workers.engine.outcomes import TIMEOUT
from workers.engine.system import clock

#: A user that keeps meeting new hosts closes its oldest connection past this many.
MAX_CHANNELS = 32


class Awaited(Protocol):
    """Whatever will resume a waiting user."""

    def abandon(self, waiter: Waiter) -> None:
        """Make sure that the waiter is not resumed."""


class Tracer:
    """Is told what a user that runs once does. This one keeps nothing."""

    def sending(self) -> None:
        """A request is about to leave."""

    def sending_on(self) -> None:
        """The request is about to leave on a new connection, or again, as after a redirect."""

    def exchanged(self, driver: Any, answer: Answer, outcome: int) -> None:
        """The user's `request` has its answer. Called for each redirect and each attempt too."""

    def deadline_moved(self) -> None:
        """The request under way now times out at another moment."""

    def note(self, key: str, params: dict[str, Any]) -> None:
        """How the step went, as a message of the catalogue."""

    def kept(self, name: str, value: Any) -> None:
        """The step has set a variable."""

    def warn(self, warning: Problem) -> None:
        """Something that the step's event should mention."""

    def for_strand(self, strand: "User") -> "Tracer":
        """The tracer of a part that this strand of its user begins."""
        return self

    def leave(self) -> None:
        """Called on a strand's tracer when its part has ended."""


class Operation:
    """One instruction of a program, which all users share.

    If it raises LabError, the user goes on at `otherwise` with that as its `problem`.
    """

    def __init__(
        self,
        then: "Operation | None" = None,
        otherwise: "Operation | None" = None,
        node_id: str = "",
    ) -> None:
        self.then = then
        self.otherwise = otherwise
        self.node_id = node_id

    def run(self, user: "User") -> "Operation | None":
        """Give the next operation, or None if the user must wait."""
        return self.then

    def resume(self, user: "User", value: Any) -> "Operation | None":
        """The same, once the wait has ended with this value."""
        return self.then

    def body_sink(self, user: "User", answer: Answer) -> BodySink:
        """For an operation that awaits an answer."""
        raise NotImplementedError


class Do(Operation):
    """Calls a function with the user."""

    def __init__(self, action: Callable[[Any], object], then: Operation | None = None) -> None:
        Operation.__init__(self, then)
        self._action = action

    def run(self, user: "User") -> Operation | None:
        self._action(user)
        return self.then


class Outgoing:
    """One request: where it goes, what its channel sends, and what its driver needs later."""

    def __init__(self, endpoint: Any, message: Any, source: Any = None) -> None:
        self.endpoint = endpoint
        self.message = message
        self.source = source

    def edited(self, edit: Callable[[Any], Any]) -> "Outgoing":
        """A copy with `edit` applied to both `message` and `source`, as when a token is added."""
        message = edit(self.message)
        source = message if self.source is self.message else edit(self.source)
        return Outgoing(self.endpoint, message, source)


class User(Waiter):
    """One simulated client. In a load of one node it is a slot, and only ever makes that request.

    `on_error` gets an error that its program has no `otherwise` for.
    """

    def __init__(
        self, number: int, scope: Scope, on_error: Callable[[Exception], None] | None = None
    ) -> None:
        Waiter.__init__(self)
        #: From 1 across all shards.
        self.number = number
        self.scope = scope
        self.on_error = on_error
        self.tracer: Tracer | None = None
        self.cookies = CookieJar()
        #: Its connection to each endpoint, and how it has logged in where a driver must remember.
        self.channels: dict[Hashable, Channel] = {}
        self.logins: dict[Hashable, object] = {}

        #: Its current operation, and the remaining rounds of each group that it is in.
        self.operation: Operation | None = None
        self.rounds: list[Iterator[tuple[int, None]]] = []
        #: A user that has been told to stop goes on at `home`, not at its next request or pause.
        self.is_dismissed = False
        self.home: Operation | None = None
        #: Why its latest step failed, unless the answer itself says so.
        self.problem: Problem | None = None
        #: How long its next pause lasts.
        self.pause_ms = 0.0

        #: Which attempt at its step this is. `drawn_from` is where its random stream stood before
        #: the first attempt, so that a retry draws the same values.
        self.attempt = 1
        self.is_retrying = False
        self.drawn_from = 0
        #: Where that attempt went before any redirect.
        self.first_endpoint: Any = None
        #: The latest request, as redirects and logins have changed it, and how it ended.
        self.request: Outgoing | None = None
        self.answer: Answer | None = None
        #: The latest answer that checks can read.
        self.response: Answer | None = None
        #: When the request under way was sent, or 0 while there is none, and how long it may take.
        self.began = 0.0
        self.timeout_s = 0.0
        self.connecting_since = 0.0
        self.awaited: Awaited | None = None
        #: What takes the body of the answer under way.
        self.sink: BodySink | None = None
        #: How often that request has been sent again, because the server had not processed it.
        self.resends = self.refusals = 0
        #: When its latest message left. A later wait step takes only what has come since.
        self.acted_at = 0.0
        #: Whether its latest step failed before anything was sent, as on a closed connection.
        self.failed_at_once = False
        #: Whether a step of this pass has failed, and the user has gone on.
        self.has_failed = False

        #: The users that run its parallel parts, and the `ForkJoin` whose part it runs itself.
        self.strands: list[User] = []
        self.fork: Any = None
        #: What runs its Python, once it has called any.
        self.runner: Any = None

    def start(self, operation: Operation) -> None:
        """Go through a program from here, up to the first wait."""
        self.operation = Operation(operation)
        self.resume(None)

    def resume(self, value: Any) -> None:
        """The interpreter. This is the hot path."""
        operation, is_waiting = self.operation, True
        while operation is not None:
            self.operation = operation
            try:
                following = operation.resume(self, value) if is_waiting else operation.run(self)
            except Exception as error:  # The loop would only log it, and the user would hang.
                following = self._after_error(operation, error)
            operation, is_waiting = following, False

    def body_sink(self, answer: Answer) -> BodySink:
        assert self.operation is not None
        self.sink = self.operation.body_sink(self, answer)
        return self.sink

    def keep(self, name: str, value: Any) -> None:
        """Set a variable for the later steps."""
        self.scope.variables[name] = value
        if self.tracer is not None:
            self.tracer.kept(name, value)
        if self.fork is not None:
            self.fork.share(self, name, value)

    def keep_channel(self, endpoint: Hashable, channel: Channel) -> None:
        self.channels[endpoint] = channel
        if len(self.channels) > MAX_CHANNELS:
            self.channels.pop(next(iter(self.channels))).release()

    def wait_for(self, task: "asyncio.Task[Any]") -> None:
        """Be resumed with this task once it has ended."""
        self.awaited = _AwaitedTask(task, self)

    def deadline(self) -> float:
        """When the request under way times out."""
        return self.began + self.own_s + self.timeout_s

    def allow(self, seconds: float) -> None:
        if self.tracer is not None:  # Under load, one time-out covers the whole request.
            self.timeout_s += clock() + seconds - self.deadline()
            self.tracer.deadline_moved()

    def time_out(self) -> None:
        self.stop_waiting()
        self.resume(Answer(TIMEOUT))

    def drop_request(self) -> None:
        """Give up the request under way, without an answer. Nothing will resume the user."""
        self.stop_waiting()
        self.began, self.sink = 0.0, None

    def hang_up(self) -> None:
        """Close its connections. A request under way is dropped."""
        self.drop_request()
        for channel in self.channels.values():
            channel.release()
        self.channels.clear()
        self.drop_strands()
        if self.runner is not None:
            self.runner.hang_up()

    def new_strand(self) -> "User":
        return User(self.number, self.scope, self.on_error)

    def hand_over(self, strand: "User", is_first: bool) -> None:
        """Prepare a strand for a new part. `is_first` says that the part begins with the fork."""
        strand.cookies, strand.logins = self.cookies, self.logins
        strand.is_dismissed, strand.acted_at = self.is_dismissed, self.acted_at
        strand.request = strand.answer = strand.response = strand.problem = None
        strand.is_retrying = strand.failed_at_once = strand.has_failed = False
        strand.rounds.clear()
        strand.tracer = self.tracer and self.tracer.for_strand(strand)

    def take_over(self, strand: "User") -> None:
        """Go on as if it had made the strand's latest request itself."""
        self.request, self.answer = strand.request, strand.answer

    def take_failure(self, strand: "User") -> None:
        """A step of the strand's part has failed, whether or not the part has gone on."""
        self.failed_at_once = strand.failed_at_once
        self.has_failed |= strand.has_failed

    def join_strands(self) -> None:
        """Called when all the parts of its fork have ended, or have been given up."""

    def with_strands(self) -> list["User"]:
        """Itself, its strands, and theirs."""
        found = [self]
        for strand in self.strands:
            found += strand.with_strands()
        return found

    def drop_strands(self) -> None:
        """Let its strands go, and close the connections that are theirs alone."""
        while self.strands:
            strand = self.strands.pop()
            if strand.channels is self.channels:
                strand.channels = {}
            strand.operation = None
            strand.hang_up()

    def stop_waiting(self) -> None:
        """Make sure that whatever it awaits does not resume it."""
        awaited, self.awaited = self.awaited, None
        if awaited is not None:
            awaited.abandon(self)

    def _after_error(self, operation: Operation, error: Exception) -> Operation | None:
        if isinstance(error, LabError) and operation.otherwise is not None:
            self.problem = error.problem.at(operation.node_id or None)
            return operation.otherwise
        if self.on_error is None:
            raise error
        self.on_error(error)
        return None


class _AwaitedTask:
    def __init__(self, task: "asyncio.Task[Any]", user: User) -> None:
        self._task = task
        self._user: User | None = user
        task.add_done_callback(self._ended)

    def abandon(self, waiter: Waiter) -> None:
        self._user = None
        self._task.cancel()

    def _ended(self, task: "asyncio.Task[Any]") -> None:
        if task.cancelled():
            return
        if self._user is not None:
            self._user.awaited = None
            self._user.resume(task)
        elif not task.exception() and isinstance(task.result(), Channel):
            task.result().release()  # It connected just as its user gave up.
