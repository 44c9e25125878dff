"""A load's users, and the operation at which each waits for its turn."""

from collections import deque
from collections.abc import Callable
from typing import Any

from signallab.templating.scope import Scope
from workers.engine.driver import Driver
from workers.engine.system import clock
from workers.engine.user import Operation, User
from workers.load.pacer import Pacer


class LoadUser(User):
    """A user with the extra state that a load's measurements need."""

    def __init__(self, number: int, scope: Scope, on_error: Callable[[Exception], None]) -> None:
        User.__init__(self, number, scope, on_error)
        #: When its pass was due. The pass's first request takes this as its due time, and clears
        #: it.
        self.due = 0.0
        self.pass_due = self.pass_began = 0.0
        #: The driver of its latest request, and how its latest failed step ended.
        self.driver: Driver | None = None
        self.outcome = 0
        #: How many setups it has begun since the last successful one.
        self.setups = 0
        self.is_set_up = self.is_tearing_down = False
        #: While it owes a teardown: its variables as they were before its setup.
        self.session: dict[str, Any] | None = None
        #: When `pace_ms` lets its next pass begin.
        self.next_pass = 0.0
        #: The time that it has lost to requests without an answer, and to setups that failed.
        self.lost_s = 0.0
        #: The pauses that its script has skipped by failing.
        self.owed_ms = 0.0

    def log_out(self) -> None:
        """Its next pass will begin with the setup, as a new visitor's does."""
        self.is_set_up = False
        self.cookies.clear()

    def new_strand(self) -> User:
        assert self.on_error is not None
        return LoadUser(self.number, self.scope, self.on_error)

    def hand_over(self, strand: Any, is_first: bool) -> None:
        own: LoadUser = strand
        User.hand_over(self, own, is_first)
        # A part that fails before its first request must not count against an earlier one.
        own.pass_began = clock()
        own.is_set_up, own.is_tearing_down = self.is_set_up, self.is_tearing_down
        if is_first:  # The parts that start at once inherit the pass's due time.
            own.due = self.due

    def take_over(self, strand: Any) -> None:
        own: LoadUser = strand
        User.take_over(self, own)
        self.driver = own.driver

    def take_failure(self, strand: Any) -> None:
        User.take_failure(self, strand)
        self.outcome = strand.outcome

    def join_strands(self) -> None:
        """Add the lost time of the worst strand, since strands run at the same time."""
        strands: list[Any] = self.strands
        worst_s = 0.0
        for strand in strands:
            worst_s, strand.lost_s = max(worst_s, strand.lost_s), 0.0
        self.lost_s += worst_s
        self.due = 0.0


class TakeTurn(Operation):
    """Begins a request or a pass if one is due. Otherwise the user is `idle` until resumed."""

    def __init__(self, pacer: Pacer, is_plain_load: bool) -> None:
        Operation.__init__(self)
        self.idle: deque[LoadUser] = deque()
        self.teardown: Operation | None = None
        self._pacer = pacer
        self._is_plain_load = is_plain_load

    def run(self, user: Any) -> Operation | None:
        """A hot path."""
        own: LoadUser = user
        pacer = self._pacer
        if not pacer.take(own.number, clock()):
            if own.number > pacer.last_user:
                if own.session is not None:
                    return self.teardown
                own.hang_up()  # It is not needed until the number of users rises again.
            self.idle.append(own)
            return None
        own.due = pacer.taken_due
        own.scope.due_s = own.due - pacer.start
        if self._is_plain_load:
            own.scope.begin(pacer.taken_counter)
        return self.then

    def resume(self, user: User, value: Any) -> Operation | None:
        return self
