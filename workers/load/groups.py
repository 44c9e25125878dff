"""The operations that time a journey's named groups under load."""

from dataclasses import dataclass
from typing import Any

from signallab.experiments import nodes
from workers.engine.outcomes import NOT_SENT, OK
from workers.engine.system import clock
from workers.engine.user import Do, Operation, User
from workers.load.recorder import Recorder
from workers.load.series import SAMPLE


@dataclass(slots=True)
class _GroupRun:
    """One user's execution of the group, with all its rounds."""

    began: float
    #: False while no round has begun. A group that is skipped altogether is not timed.
    has_round: bool
    delayed_s: float = 0
    delay_began: float = 0


class GroupTimer:
    """Times a group. Each method returns an operation that leads to `then`.

    An execution that never ends is not counted.
    """

    def __init__(self, group: nodes.Group, recorder: Recorder) -> None:
        self.group = group
        self._series = recorder.group(group.id)
        self._may_skip = group.may_skip
        self._runs: dict[User, _GroupRun] = {}

    def beginning(self, then: Operation) -> Operation:
        def begin(user: User) -> None:
            self._runs[user] = _GroupRun(clock(), has_round=not self._may_skip)

        return Do(begin, then)

    def round(self, then: Operation) -> Operation:
        def note_round(user: User) -> None:
            self._runs[user.fork.user if self.group.parallel > 1 else user].has_round = True

        return Do(note_round, then) if self._may_skip else then

    def delay_beginning(self, then: Operation) -> Operation:
        def begin_delay(user: User) -> None:
            self._runs[user].delay_began = clock()

        return Do(begin_delay, then)

    def delay_end(self, then: Operation) -> Operation:
        def end_delay(user: User) -> None:
            run = self._runs[user]
            run.delayed_s += clock() - run.delay_began

        return Do(end_delay, then)

    def end(self, then: Operation, *, has_failed: bool) -> Operation:
        def count(user: Any) -> None:
            run = self._runs.pop(user)
            # If this machine could not send the request, that is not the target's failure.
            if user.outcome != NOT_SENT if has_failed else run.has_round:
                outcome, ended = -user.outcome if has_failed else OK, clock() - run.delayed_s
                self._series.samples += SAMPLE.pack(run.began, run.began, 0, ended, outcome, 0)

        return Do(count, then)
