"""What a user does each time that the pacer lets it begin: one request, or a journey's pass."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from signallab.experiments.nodes import Journey
from signallab.journeys.feeding import Feeder
from signallab.problems import problem
from signallab.templating import Scope
from workers.load.answers import NOT_SENT, OK
from workers.load.driver import Driver
from workers.load.pacer import Pacer
from workers.load.series import SAMPLE
from workers.load.setting import Routine, Setting
from workers.load.steps.flow import Program
from workers.load.steps.request import Request
from workers.load.user import User, Waiting

#: After its setup has failed, a user pauses this long, and twice as long each further time.
FIRST_SETUP_PAUSE_S, LONGEST_SETUP_PAUSE_S = 0.5, 10
#: A pass that failed without waiting for anything would otherwise be repeated in a busy loop.
FUTILE_PASS_PAUSE_S = 0.1


class OneRequest:
    """A load of one node: a journey of that one step, whose users share a scope."""

    def __init__(
        self, driver: Driver[Any], setting: Setting, pacer: Pacer, fail: Callable[[Exception], None]
    ) -> None:
        self._scope = setting.scope()
        step = Request(driver, setting)
        self.run = step.run
        setting.routine = Routine(
            statuses=step.plain_statuses(),
            samples=step.series.samples,
            timeout_s=step.timeout_s,
            take=pacer.take,
            fixed=driver.fixed,
            varied=step.varied,
            fail=fail,
        )

    def scope_for(self, number: int) -> Scope:
        return self._scope


class Passes:
    """A journey under load. A user's first pass begins with its setup."""

    def __init__(self, program: Program, setting: Setting, pacer: Pacer) -> None:
        journey = setting.plan.node
        assert isinstance(journey, Journey) and setting.recorder.passes
        self._program = program
        self._setting = setting
        self._pacer = pacer
        self._recorder = setting.recorder
        self._series = setting.recorder.passes
        self._counts = self._series.tally.counts
        self._feeder = Feeder(journey, setting.number, setting.plan.shards)
        self._has_data = bool(journey.data)
        self._sleep = setting.sleepers.sleep
        self._least_pause_s = FUTILE_PASS_PAUSE_S if setting.plan.load.profile.is_closed else 0
        self.scope_for = setting.scope

    def run(self, user: User) -> Waiting[bool]:
        """This is a hot path."""
        scope, began = user.scope, perf_counter()
        scope.due_s = user.due - self._recorder.start
        if not scope.pass_number:
            lag_s = began - user.due
            if not (yield from self._set_up(user)):
                return False
            began = perf_counter()
            user.due = began - lag_s
        due, user.pass_began = user.due, began
        scope.begin_pass(scope.pass_number + 1)
        if self._has_data and not self._feeder.start_pass(scope):
            return self._out_of_rows()
        self._counts["started"] += 1
        ok = yield from self._program.steps(user)
        self._end(user, due, began, ok=ok)
        if user.failed_at_once:
            user.failed_at_once = False
            user.owed_s = max(user.owed_s, self._least_pause_s)
        # `due` is still set if the pass never waited, and then others must have their turn.
        if user.owed_s or user.due:
            pause_s, user.owed_s = user.owed_s, 0.0
            yield from self._sleep(user, pause_s)
        return ok

    def _set_up(self, user: User) -> Waiting[bool]:
        due, began = user.due, perf_counter()
        user.pass_began = began
        if not user.setups and not self._feeder.start_user(user.scope):
            return self._out_of_rows()
        user.setups += 1
        if (yield from self._program.setup(user)):
            return True
        self._counts.update(started=1, setups_failed=1)
        self._end(user, due, began, ok=False)
        self._recorder.warn(problem("load.setup_failed"))
        pause_s = FIRST_SETUP_PAUSE_S * 2 ** min(user.setups - 1, 10)
        yield from self._sleep(user, min(pause_s, LONGEST_SETUP_PAUSE_S))
        return False

    def _end(self, user: User, due: float, began: float, *, ok: bool) -> None:
        if ok or user.outcome != NOT_SENT:  # A pass that we could not carry stays unfinished.
            outcome = OK if ok else -user.outcome
            self._series.samples += SAMPLE.pack(due, began, 0, perf_counter(), outcome, 0)

    def _out_of_rows(self) -> bool:
        self._recorder.warn(problem("load.rows_used_up", table=self._feeder.exhausted))
        self._pacer.stop(perf_counter())
        return False
