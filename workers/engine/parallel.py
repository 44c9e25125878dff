"""Fork and join: one user does several things side by side, as a browser does.

The work comes in parts. Each is run by a *strand*: a further `User` with the same number, cookies
and logins, which awaits one answer at a time as any user does. A user keeps its strands, and they
their connections, from one fork to the next. All of this is a hot path.
"""

from collections.abc import Callable, Iterator
from typing import Any

from signallab.problems import Problem
from signallab.templating.scope import Scope, random_bits
from workers.engine.channel import Waiter
from workers.engine.context import Context
from workers.engine.flow import ROUNDS_PER_TURN, Sleep
from workers.engine.system import clock
from workers.engine.user import Operation, User

#: How a part can end.
_PASSED, _FAILED, _DISMISSED = 0, 1, 2


class ForkJoin:
    """Runs `parts` for a user, at most `width` at a time, and begins them in their order.

    A part is a program that ends at `PART_PASSED` or `PART_FAILED`. After a failure no further part
    begins, and those under way go on to their end, so that every request is counted.

    An operation returns None if `start` says that the user must wait, and is then resumed with this
    fork. Either way it goes on at `outcome`.
    """

    def __init__(
        self, user: User, parts: Iterator[Operation], width: int, context: Context
    ) -> None:
        self.user = user
        self._parts = parts
        self._width = width
        self._sleepers = context.sleepers
        self._at_work = context.strands
        #: Each part draws from a stream of its own, so the order of the answers changes no value.
        self._key = user.scope.draw()
        self._began = clock()
        self._begun = 0
        #: The strands at work: the number of each one's part, and the variables that it has set.
        self._running: dict[User, tuple[int, set[str]]] = {}
        #: The highest numbers of the parts that have made a request, and that have a response.
        #: The steps after the group see that request and that response.
        self._latest = self._latest_response = 0
        self._failure: Problem | None = None
        self._has_failed = self._has_gone_on = self._was_dismissed = False
        self._is_starting = True

    def start(self) -> bool:
        """Whether the user must wait."""
        user = self.user
        for position in range(self._width):
            part = self._next_part()
            if part is None:
                break
            if position == len(user.strands):
                user.strands.append(user.new_strand())
            strand = user.strands[position]
            if position == 0:  # It reuses the user's own, so a host gets at most `width`.
                strand.channels = user.channels
            strand.fork, strand.home, strand.scope = self, _PART_DISMISSED, user.scope.fork()
            strand.start(self._begin(strand, part))
        self._is_starting = False
        if self._running:
            user.awaited = self
        return bool(self._running)

    def outcome(self, then: Operation | None, otherwise: Operation | None) -> Operation | None:
        """Where the user goes on. After a failure it has the first failed part's `problem`."""
        if self._has_gone_on:
            self.user.response = None  # A later check must not pass on another part's answer.
        if self._has_failed:
            self.user.problem = self._failure
            return otherwise
        return self.user.home if self._was_dismissed else then

    def share(self, strand: User, name: str, value: Any) -> None:
        """A part has set a variable. The user gets it, and so does each part that has not set it
        itself: rounds that run side by side must not overwrite each other's values."""
        self._running[strand][1].add(name)
        user = self.user
        user.scope.variables[name] = value
        self._tell_parts(name, value)
        if user.fork is not None:
            user.fork.share(user, name, value)

    def end_part(self, strand: User, ending: int) -> Operation | None:
        """Gives what the strand does next."""
        user, (number, _) = self.user, self._running[strand]
        if strand.request is not None and number > self._latest:
            self._latest = number
            user.take_over(strand)
            user.acted_at = self._began  # A later wait sees what any of the parts has caused.
        if strand.response is not None and number > self._latest_response:
            self._latest_response, user.response = number, strand.response
        if (ending == _FAILED or strand.has_failed) and not self._has_failed:
            user.take_failure(strand)
            self._has_failed, self._failure = ending == _FAILED, strand.problem
        self._has_gone_on |= strand.has_failed
        self._was_dismissed |= ending == _DISMISSED
        self._leave(strand)
        part = self._next_part()
        if part is not None:
            return self._begin(strand, part)
        if not (self._running or self._is_starting):
            user.awaited = None
            user.join_strands()
            user.resume(self)
        return None

    def abandon(self, waiter: Waiter) -> None:
        """The strands are let go, because a pause that one had begun would still resume it."""
        for strand in list(self._running):
            strand.stop_waiting()
            self._leave(strand)
        self.user.join_strands()
        self.user.drop_strands()

    def _next_part(self) -> Operation | None:
        if self._has_failed or self._was_dismissed:
            return None
        return next(self._parts, None)

    def _begin(self, strand: User, part: Operation) -> Operation:
        user = self.user
        self._begun += 1
        self._running[strand] = self._begun, set()
        self._at_work[strand] = None
        strand.scope.variables = dict(user.scope.variables)
        strand.scope.position = random_bits(self._key, self._begun)
        user.hand_over(strand, self._is_starting)
        if strand.channels is not user.channels:
            for endpoint in _shared_endpoints(user):
                strand.channels[endpoint] = user.channels[endpoint]
        if self._begun % ROUNDS_PER_TURN:
            return part
        strand.pause_ms = 0  # Parts that never wait would starve the other users.
        return Sleep(self._sleepers, part)

    def _leave(self, strand: User) -> None:
        del self._running[strand], self._at_work[strand]
        if strand.channels is not self.user.channels:
            for endpoint in _shared_endpoints(strand):
                self.user.channels.setdefault(endpoint, strand.channels.pop(endpoint))
        if strand.tracer is not None:
            strand.tracer.leave()

    def _tell_parts(self, name: str, value: Any) -> None:
        for strand, (_, own) in self._running.items():
            if name not in own:
                strand.scope.variables[name] = value
                if isinstance(strand.awaited, ForkJoin):
                    inner: ForkJoin = strand.awaited
                    inner._tell_parts(name, value)


class _EndPart(Operation):
    def __init__(self, ending: int) -> None:
        Operation.__init__(self)
        self._ending = ending

    def run(self, user: User) -> Operation | None:
        fork: ForkJoin = user.fork
        return fork.end_part(user, self._ending)


PART_PASSED, PART_FAILED = _EndPart(_PASSED), _EndPart(_FAILED)
_PART_DISMISSED = _EndPart(_DISMISSED)


class Parallel(Operation):
    """A group with `parallel`: a fork of its `parts`, once for each of the `rounds`.

    It goes on at `part_failed` if a part has failed, and at `otherwise` if the rounds have.
    """

    def __init__(
        self,
        node: Any,
        parts: list[Operation],
        rounds: Callable[[Scope], Iterator[None]] | None,
        context: Context,
        then: Operation,
        part_failed: Operation,
        otherwise: Operation,
    ) -> None:
        Operation.__init__(self, then, otherwise, node.id)
        self._width: int = node.parallel
        self._parts = parts
        self._rounds = rounds
        self._context = context
        self._part_failed = part_failed

    def run(self, user: User) -> Operation | None:
        parts = iter(self._parts) if self._rounds is None else self._of_all_rounds(user)
        fork = ForkJoin(user, parts, self._width, self._context)
        return None if fork.start() else self.resume(user, fork)

    def resume(self, user: User, value: Any) -> Operation | None:
        fork: ForkJoin = value
        return fork.outcome(self.then, self._part_failed)

    def _of_all_rounds(self, user: User) -> Iterator[Operation]:
        assert self._rounds is not None
        if user.tracer is not None:
            user.tracer.note("step.group_skipped", {})
        for number, _ in enumerate(self._rounds(user.scope), 1):
            if user.tracer is not None:
                user.tracer.note("step.group", {"rounds": number})
            yield from self._parts


def _shared_endpoints(user: User) -> list[Any]:
    """The endpoints to which all of a user's parts share one connection, such as a WebSocket."""
    endpoints: Any = user.channels
    return [each for each in endpoints if each.is_shared]
