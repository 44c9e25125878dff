"""The operations that count a load's requests, as they went well or failed."""

from typing import Any

import numpy as np

from signallab.runtime import octets
from workers.engine.answers import Answer
from workers.engine.context import ShardContext
from workers.engine.driver import Driver
from workers.engine.outcomes import FAILED, NOT_SENT, UNEXPECTED, is_answer, name_of
from workers.engine.system import clock
from workers.engine.user import Operation, User
from workers.load.recorder import Recorder
from workers.load.users import LoadUser

#: How long a user waits after this machine had no descriptor or port for it.
_EXHAUSTED_S = 0.05


class BeginStep(Operation):
    """In a journey, `counter` counts a step's executions, and the shards take turns."""

    def __init__(self, node_id: str, context: ShardContext, then: Operation) -> None:
        Operation.__init__(self, then, None, node_id)
        self._counter = context.plan.first_counter + context.shard
        self._stride = context.plan.shards

    def run(self, user: User) -> Operation | None:
        user.scope.begin_step(self.node_id, self._counter)
        self._counter += self._stride
        return self.then


class Record(Operation):
    """Counts a request that went well."""

    def __init__(self, driver: Driver, recorder: Recorder, then: Operation | None) -> None:
        Operation.__init__(self, then, None, driver.node.id)
        self._driver = driver
        self._recorder = recorder
        self._samples = recorder.series(self.node_id, is_timed=driver.is_timed).samples
        #: A request is offered as a slow one if it took over `_slow_s`, or ends after `_slot_ends`.
        self._slow_s = self._slot_ends = 0.0

    def run(self, user: Any) -> Operation | None:
        """A hot path."""
        own: LoadUser = user
        answer = own.answer
        assert answer is not None
        self._note_answer(answer)
        self._add_sample(own, answer, answer.outcome)
        return self.then

    def _note_answer(self, answer: Answer) -> None:
        answered_at = self._recorder.answered_at
        if answer.ended > answered_at:
            self._recorder.answered_at = answer.ended

    def _add_sample(self, user: LoadUser, answer: Answer, outcome: int) -> None:
        if answer.ended - answer.began > self._slow_s or answer.ended > self._slot_ends:
            self._note_slow(user, answer)
        due = user.due or answer.began
        user.due, user.driver = 0.0, self._driver
        octets.append_doubles(
            self._samples, due, answer.began, answer.first_at, answer.ended, outcome, answer.size
        )

    def _note_slow(self, user: LoadUser, answer: Answer) -> None:
        recorder = self._recorder
        at_s = answer.began - recorder.start
        if not self._driver.is_timed:
            self._slow_s = self._slot_ends = np.inf
        elif at_s >= recorder.warmup_s:
            self._slow_s, until_s = recorder.evidence.slow(
                self.node_id, at_s, self._driver, user.request, answer, user
            )
            self._slot_ends = recorder.start + until_s
        else:
            self._slow_s, self._slot_ends = np.inf, recorder.start + recorder.warmup_s


class RecordFailure(Record):
    """Counts a request that has failed, or whose answer has failed a check."""

    def __init__(
        self, driver: Driver, recorder: Recorder, context: ShardContext, then: Operation | None
    ) -> None:
        Record.__init__(self, driver, recorder, then)
        self._context = context

    def run(self, user: Any) -> Operation | None:
        own: LoadUser = user
        answer, recorder = own.answer, self._recorder
        assert answer is not None
        own.outcome = answer.outcome
        if answer.outcome == NOT_SENT:
            self._wait_for_means(own)
            return None
        if is_answer(answer.outcome):
            self._note_answer(answer)
        else:
            self._note_no_answer(own, answer)
        at_s = (own.due or answer.began) - recorder.start  # As in the time line.
        recorder.evidence.failed(
            self.node_id, at_s, self._driver, own.request, answer, own.problem, own
        )
        self._add_sample(own, answer, -answer.outcome)
        return self.then

    def _note_no_answer(self, user: LoadUser, answer: Answer) -> None:
        if answer.error and name_of(answer.outcome) in ("tls", "failed", "denied"):
            self._recorder.warn(answer.error)  # These names alone do not say enough.
        # The time of a failed setup is counted as a whole, in `EndSetup`.
        if self._context.is_plain_load or user.is_set_up:
            user.lost_s += self._recorder.users_time_s(answer.began, answer.ended)

    def _wait_for_means(self, user: LoadUser) -> None:
        """Pause after running out of ports or descriptors. That is not the target's failure."""
        context = self._context
        if context.is_plain_load and not context.plan.load.profile.is_closed:
            self._recorder.miss(np.array([user.due]))
        user.due = 0.0
        context.sleepers.sleep(user, _EXHAUSTED_S)


class RecordUnbuildable(Operation):
    """Counts a request whose template has failed."""

    def __init__(self, node_id: str, recorder: Recorder, then: Operation) -> None:
        Operation.__init__(self, then, None, node_id)
        self._recorder = recorder

    def run(self, user: Any) -> Operation | None:
        recorder, at_s = self._recorder, clock() - self._recorder.start
        user.outcome, user.failed_at_once = FAILED, True
        recorder.warn(user.problem)
        recorder.evidence.failed(self.node_id, at_s, None, None, Answer(0), user.problem, user)
        recorder.steps[self.node_id].fail_unsent(at_s, FAILED)
        return self.then


class RecordLaterFailure(Operation):
    """Counts the failure of a later check against the pass's latest request.

    If there is none, or that request has failed already, it counts as a failed request of its own,
    so that `error_rate` shows it.
    """

    def __init__(self, node_id: str, recorder: Recorder, then: Operation) -> None:
        Operation.__init__(self, then, None, node_id)
        self._recorder = recorder

    def run(self, user: Any) -> Operation | None:
        recorder, at_s = self._recorder, clock() - self._recorder.start
        evidence, user.outcome = recorder.evidence, UNEXPECTED
        if user.acted_at < user.pass_began or user.answer is None:
            recorder.series(self.node_id, is_timed=False).fail_unsent(at_s, UNEXPECTED)
            evidence.failed(self.node_id, at_s, None, None, Answer(UNEXPECTED), user.problem, user)
            user.failed_at_once = True
        else:
            step = user.driver.node.id
            at_s = user.acted_at - recorder.start
            recorder.fail_afterwards(step, at_s, user.answer)
            evidence.failed(step, at_s, user.driver, user.request, user.answer, user.problem, user)
        return self.then
