"""Under load, a login's own requests are a step, and a request that gets no login has failed."""

from typing import Any

from signallab.experiments.load_checks import token_step
from signallab.runtime import octets
from workers.engine.context import ShardContext
from workers.engine.flow import Sleep
from workers.engine.logins import LoginWatcher
from workers.engine.outcomes import is_answer
from workers.engine.system import clock
from workers.engine.user import Operation, User
from workers.load.passes import FUTILE_PASS_PAUSE_MS
from workers.load.recorder import Recorder


class LoginRecorder(LoginWatcher):
    """Counts the token requests of one shard."""

    def __init__(self, context: ShardContext, recorder: Recorder) -> None:
        self._recorder = recorder
        self._is_plain_load = context.is_plain_load
        self._step = token_step(context.plan.node)

    def ended(
        self, driver: Any, asker: User, user: Any, credentials: list[str], *, is_final: bool
    ) -> None:
        recorder, answer = self._recorder, asker.answer
        assert answer is not None
        series = recorder.series(self._step, is_timed=True)
        outcome = -answer.outcome if asker.problem else answer.outcome
        began, first_at, ended = answer.began, answer.first_at, answer.ended
        octets.append_doubles(series.samples, began, began, first_at, ended, outcome, answer.size)
        if asker.problem:
            check = asker.problem if answer.outcome in driver.ok else None
            at_s = max(began - recorder.start, 0)
            recorder.evidence.failed(self._step, at_s, driver, asker.request, answer, check, user)
        if self._is_plain_load:  # Token requests stay out of a plain load's schedule and time line.
            series.flush(began, 0)
            series.periods.clear()
        elif user.is_set_up and not is_answer(answer.outcome):
            # A user who hangs here sends nothing, which the error rate would hide, so count the
            # time.
            user.lost_s += recorder.users_time_s(began, ended)


class RestWithoutLogin(Operation):
    """In a closed load of one node, a user who cannot log in must not try again in a busy loop."""

    def __init__(self, context: ShardContext, recorder: Recorder, then: Operation) -> None:
        super().__init__(Sleep(context.sleepers, then))
        self._recorder = recorder

    def run(self, user: Any) -> Operation | None:
        user.pause_ms = FUTILE_PASS_PAUSE_MS
        user.lost_s += self._recorder.users_time_s(user.due, clock() + user.pause_ms / 1000)
        return self.then
