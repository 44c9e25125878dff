"""The operations that begin and end a journey's passes under load. All are hot paths."""

from typing import Any

from signallab.errors import LabError
from signallab.experiments.nodes import Delay
from signallab.load.decisions import pauser
from signallab.load.feeding import Feeder
from signallab.problems import problem
from signallab.runtime import octets
from workers.engine.context import ShardContext
from workers.engine.flow import Sleep
from workers.engine.outcomes import FAILED, NOT_SENT, OK, is_answer
from workers.engine.system import clock
from workers.engine.user import Operation
from workers.load.pacer import Pacer
from workers.load.queue import MAX_WAIT_S
from workers.load.recorder import Recorder
from workers.load.users import LoadUser

#: After its setup has failed, a user pauses this long, and twice as long each further time.
FIRST_SETUP_PAUSE_MS, LONGEST_SETUP_PAUSE_MS = 500, 10_000
#: A pass that failed without waiting for anything would otherwise be repeated in a busy loop.
FUTILE_PASS_PAUSE_MS = 100


class BeginPass(Operation):
    """Gives a user its rows. Before its first pass it goes to `setup`, which leads to `SetUp`."""

    def __init__(self, feeder: Feeder, pacer: Pacer, recorder: Recorder, then: Operation) -> None:
        Operation.__init__(self, then)
        assert recorder.passes
        self.setup: Operation | None = None
        self.has_teardown = False
        self._feeder = feeder
        self._pacer = pacer
        self._recorder = recorder
        self._counts = recorder.passes.tally.counts

    def run(self, user: Any) -> Operation | None:
        own: LoadUser = user
        own.pass_due, own.pass_began = own.due, clock()
        if own.rounds:
            own.rounds.clear()
        if own.is_set_up:
            return self.begin(own)
        is_new = not (own.setups or own.scope.pass_number)
        if is_new and not self._feeder.start_user(own.scope):
            return self._out_of_rows(own)
        if self.has_teardown:
            own.session = dict(own.scope.variables)
        own.setups += 1
        return self.setup

    def begin(self, user: LoadUser) -> Operation | None:
        user.scope.begin_pass(user.scope.pass_number + 1)
        if not self._feeder.start_pass(user.scope):
            return self._out_of_rows(user)
        self._counts["started"] += 1
        user.has_failed = False
        return self.then

    def _out_of_rows(self, user: LoadUser) -> Operation | None:
        self._recorder.warn(problem("load.rows_used_up", table=self._feeder.exhausted))
        self._pacer.stop(clock())
        return user.home


class SetUp(Operation):
    """Begins the first pass after a successful setup. The pass inherits the setup's lateness."""

    def __init__(self, begin_pass: BeginPass) -> None:
        Operation.__init__(self)
        self._begin_pass = begin_pass

    def run(self, user: Any) -> Operation | None:
        user.is_set_up, user.setups = True, 0
        lag_s, user.pass_began = user.pass_began - user.pass_due, clock()
        user.due = user.pass_due = user.pass_began - lag_s
        return self._begin_pass.begin(user)


class EndPass(Operation):
    """Counts a pass. A user whose pass has failed still takes the `delays` that it has skipped,
    or a failing target would be asked far more often than a working one."""

    def __init__(
        self, context: ShardContext, recorder: Recorder, then: Operation, delays: list[Delay] | None
    ) -> None:
        """`delays` is None for a pass that has got to its end."""
        Operation.__init__(self, then)
        assert recorder.passes
        self._recorder = recorder
        self._samples = recorder.passes.samples
        self._sleep = Sleep(context.sleepers, then)
        self._has_passed = delays is None
        self._is_closed = context.plan.load.profile.is_closed
        self._delays = delays or []
        self._pausers: list[Any] | None = None

    def run(self, user: Any) -> Operation | None:
        own: LoadUser = user
        has_passed = self._has_passed and not own.has_failed
        if has_passed or own.outcome != NOT_SENT:  # If we could not send, the pass is unfinished.
            outcome = OK if has_passed else -(own.outcome or FAILED)
            octets.append_doubles(
                self._samples, own.pass_due, own.pass_began, 0, clock(), outcome, 0
            )
        own.pause_ms = self.pause_ms(own)
        own.failed_at_once = False
        own.answer = own.response = None
        # A pass's first request or pause clears `due`. After a pass that had neither, the user
        # sleeps for 0 ms, or it would loop without ever letting other users run.
        return self._sleep if own.pause_ms or own.due else self.then

    def pause_ms(self, user: LoadUser) -> float:
        if not self._is_closed:
            return 0
        owed_ms, user.owed_ms = user.owed_ms, 0.0
        if self._pausers is None:
            self._pausers = [pauser(each) for each in self._delays]
        for pause_ms in self._pausers:
            try:  # noqa: SIM105  (`suppress` is slower.)
                owed_ms += pause_ms(user.scope)
            except LabError:  # It reads a variable that the failed pass never set.
                pass
        if not user.failed_at_once or owed_ms >= FUTILE_PASS_PAUSE_MS:
            return owed_ms
        if not is_answer(user.outcome):
            now, added_s = clock(), (FUTILE_PASS_PAUSE_MS - owed_ms) / 1000
            user.lost_s += self._recorder.users_time_s(now, now + added_s)
        return FUTILE_PASS_PAUSE_MS


class EndSetup(EndPass):
    """A setup that has failed counts as a failed pass."""

    def __init__(self, context: ShardContext, recorder: Recorder, then: Operation) -> None:
        EndPass.__init__(self, context, recorder, then, [])

    def run(self, user: Any) -> Operation | None:
        assert self._recorder.passes
        self._recorder.passes.tally.counts.update(started=1, setups_failed=1)
        self._recorder.warn(problem("load.setup_failed"))
        return EndPass.run(self, user)

    def pause_ms(self, user: LoadUser) -> float:
        ms = min(FIRST_SETUP_PAUSE_MS << min(user.setups - 1, 10), LONGEST_SETUP_PAUSE_MS)
        user.lost_s += self._recorder.users_time_s(user.pass_began, clock() + ms / 1000)
        return ms


class KeepPace(Operation):
    """Holds a user until `pace_ms` after its last pass began."""

    def __init__(self, pace_ms: int, context: ShardContext, pacer: Pacer, then: Operation) -> None:
        Operation.__init__(self, then)
        self._sleep = Sleep(context.sleepers, then)
        self._pace_s = pace_ms / 1000
        self._missed = problem("load.pace_missed", field="pace_ms", ms=pace_ms)
        self._observer = context.observer
        self._pacer = pacer

    def run(self, user: Any) -> Operation | None:
        now = clock()
        if self._pacer.next_due(now) > now:  # The load has no further pass to wait for.
            return self.then
        # Count from when the pass should have begun, so that late wake-ups do not add up.
        was_on_time = user.pass_began - user.next_pass < min(self._pace_s, MAX_WAIT_S)
        user.next_pass = (user.next_pass if was_on_time else user.pass_began) + self._pace_s
        if now - user.pass_began > self._pace_s:
            self._observer.warn(self._missed)
        user.pause_ms = max(user.next_pass - now, 0) * 1000
        return self._sleep


class BeginPause(Operation):
    """Clears the due time before a pause, so that the next request does not count as late."""

    def run(self, user: Any) -> Operation | None:
        own: LoadUser = user
        own.due = 0.0
        return self.then
