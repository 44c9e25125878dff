"""The step that sends a request, awaits its answer, checks it and records it."""

import asyncio
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np
from msgspec import Struct

from signallab.errors import LabError
from signallab.problems import Problem
from workers.load.answers import (
    FAILED,
    NOT_SENT,
    OUTCOME_LIMIT,
    RESET,
    STALE,
    TIMEOUT,
    UNPROCESSED,
    Answer,
    BodySink,
    failure_of,
    is_answer,
    name_of,
)
from workers.load.channel import Channel
from workers.load.driver import Driver, Endpoint, Outgoing
from workers.load.resources import note_exhaustion
from workers.load.series import SAMPLE
from workers.load.setting import Setting
from workers.load.user import User, Waiting

#: Gets the user, the request's driver, the answer and its latency. Raises LabError to fail.
Check = Callable[[User, Driver[Any], Answer, float], None]

#: A user that keeps meeting new hosts closes its oldest connection past this many.
MAX_CHANNELS = 32
#: How long a user waits after this machine had no descriptor or port for it.
_EXHAUSTED_S = 0.05
#: A target that keeps refusing to process one request is not asked for ever.
_MAX_HOPS = 50

_pack = SAMPLE.pack


class Latest(Struct, gc=False):
    """A user's latest response, for the checks that come later."""

    step: "Request"
    request: Outgoing
    answer: Answer
    took_s: float


class Request:
    """One sending step, which all users share. `run` gives whether the request was ok."""

    def __init__(self, driver: Driver[Any], setting: Setting) -> None:
        self.id: str = driver.node.id
        self.driver = driver
        self.series = setting.recorder.series(self.id, is_timed=driver.is_timed)
        self.timeout_s = driver.timeout_s
        self._setting = setting
        self._recorder = setting.recorder
        self._evidence = setting.recorder.evidence
        self._samples = self.series.samples
        self._in_journey = setting.plan.is_journey
        #: In a journey, `counter` counts this step's executions, and the shards take turns.
        self._counter = setting.plan.first_counter + setting.number
        self._stride = setting.plan.shards
        self._checks: Sequence[Check] = ()
        self._is_read_later = False
        self._ok = driver.ok
        self.read_by((), later=False, any_status=False)

    def read_by(self, checks: Sequence[Check], *, later: bool, any_status: bool) -> None:
        """Say which checks follow at once, and whether others read the answer later."""
        self._checks, self._is_read_later = checks, later
        if any_status:
            self._ok = frozenset(filter(is_answer, range(OUTCOME_LIMIT)))
        #: Outcomes that are ok, and need nothing more from the driver.
        self._plainly_ok = self._ok - self.driver.followed
        self._is_read = bool(checks) or later or self.driver.reads_answers

    def body_sink(self, user: User, answer: Answer) -> BodySink:
        return self.driver.sink_for(user, answer)

    def run(self, user: User, retried: Sequence[int] = ()) -> Waiting[bool]:
        """This is the hot path. An answer whose status is `retried` fails without its checks."""
        request = self.driver.fixed
        if request is None and not self._in_journey:
            request = self.varied(user)
        elif request is None:
            scope = user.scope
            scope.node_id, scope.counter = self.id, self._counter
            self._counter += self._stride
            try:
                request = self.driver.build(user)
            except LabError as error:
                return self._unbuildable(user, error)
        user.step, user.request = self, request
        user.began = user.acted_at = perf_counter()
        channel = user.channels.get(request.endpoint)
        if channel is not None and channel.is_open:
            user.awaited = channel
            answer = channel.send(request.message, user)
            if answer is None:
                answer = yield
            else:
                yield from self._give_way(user, answer)
        else:
            answer = yield from self._send(user, request)
        # The accelerator may have recorded that request itself, and sent others since.
        request, began, outcome = user.request, user.began, answer.outcome
        if outcome in self._plainly_ok and not answer.notable:
            ok, ended = True, perf_counter()
        else:
            request, answer = yield from self._follow(user, request, answer)
            outcome = answer.outcome
            if outcome == NOT_SENT:
                return (yield from self._not_sent(user))
            ok = outcome in self._ok
            began, ended = answer.span or (began, perf_counter())
        due, took_s = user.due or began, ended - began
        user.began = user.due = 0.0
        if took_s > self._evidence.slow_s or took_s > self.timeout_s:
            ok = self._note_slow(request, answer, began, took_s) and ok
        check = None
        if ok and (self._is_read or retried):
            try:
                ok = outcome not in retried and self._read(user, request, answer, took_s)
            except LabError as error:
                ok, check = False, error.problem
        if ok:
            self._recorder.answered_at = ended
            self._samples += _pack(due, began, answer.first_at, ended, outcome, answer.size)
        else:
            self._note_failure(user, request, answer, ended, check)
            self._samples += _pack(due, began, answer.first_at, ended, -answer.outcome, answer.size)
        return ok

    def varied(self, user: User) -> Outgoing:
        """The next request of a load of one node. A template that fails ends that load."""
        scope = user.scope
        scope.begin(user.counter)
        scope.due_s = user.due - self._recorder.start
        request = self.driver.build(user)
        if request.endpoint is not self.driver.endpoint and self.driver.endpoint:
            raise LabError("load.cannot_vary")
        return request

    def plain_statuses(self) -> frozenset[int]:
        """The outcomes after which there is nothing to do but record the request."""
        return frozenset() if self._is_read else self._plainly_ok

    def _send(self, user: User, request: Outgoing) -> Waiting[Answer]:
        """Send it, over a new connection if need be."""
        channel = user.channels.get(request.endpoint)
        if channel is None or not channel.is_open:
            connecting = connect(request.endpoint, user, self._setting)
            made = yield from user.wait_for(self._setting.tasks.start("connect", connecting))
            if isinstance(made, Answer):
                return made
            channel = made
            keep_channel(user, request.endpoint, channel)
            if not channel.is_open:
                return Answer(RESET)
        user.awaited = channel
        answer: Answer | None = channel.send(request.message, user)
        if answer is None:
            answer = yield
        else:
            yield from self._give_way(user, answer)
        return answer

    def _give_way(self, user: User, answer: Answer) -> Waiting[None]:
        """After a request that ended at once. A user who never waits would starve the loop."""
        user.failed_at_once = answer.outcome not in self._ok
        user.awaited = turn = _Turn(user)
        asyncio.get_running_loop().call_soon(turn.resume)
        yield

    def _follow(
        self, user: User, request: Outgoing, answer: Answer
    ) -> Waiting[tuple[Outgoing, Answer]]:
        """Redirects, challenges and second tries all count toward the request that met them."""
        for hops in range(_MAX_HOPS):
            try:
                following = self.driver.follow(user, request, answer, hops)
            except LabError as error:
                return request, Answer(FAILED, error=error.problem)
            if following is None and answer.outcome != UNPROCESSED:
                break
            request = following or request
            answer = yield from self._send(user, request)
        if answer.outcome in (STALE, UNPROCESSED):
            answer = Answer(RESET)
        return request, answer

    def _read(self, user: User, request: Outgoing, answer: Answer, took: float) -> bool:
        driver = self.driver
        if driver.reads_answers:
            if not driver.accepts(answer):
                return False
            driver.keep(user, request, answer, took)
        for check in self._checks:
            check(user, driver, answer, took)
        if self._is_read_later:
            user.latest = Latest(self, request, answer, took)
        return True

    def _note_slow(self, request: Outgoing, answer: Answer, began: float, took_s: float) -> bool:
        """Whether it came in time. Time-outs are found by a sweep, which an answer may get past."""
        if took_s > self.timeout_s:
            answer.outcome = TIMEOUT
        at_s = began - self._recorder.start
        is_timed = self.series.is_timed and at_s >= self._recorder.warmup_s
        if is_timed and took_s > self._evidence.slow_s:
            self._evidence.slow(self.id, at_s, took_s, self.driver, request, answer)
        return took_s <= self.timeout_s

    def _note_failure(
        self, user: User, request: Outgoing, answer: Answer, ended: float, check: Problem | None
    ) -> None:
        recorder = self._recorder
        user.outcome, user.failed_check = answer.outcome, check is not None
        if is_answer(answer.outcome):
            recorder.answered_at = ended
        elif answer.error and name_of(answer.outcome) in ("tls", "failed", "denied"):
            recorder.warn(answer.error)  # These names alone do not say enough.
        self._evidence.failed(self.id, ended - recorder.start, self.driver, request, answer, check)

    def _unbuildable(self, user: User, error: LabError) -> bool:
        """A template of a journey's step has failed."""
        now, problem = perf_counter(), error.problem.at(self.id)
        user.outcome, user.failed_check, user.failed_at_once = FAILED, True, True
        self._recorder.warn(problem)
        self._evidence.failed(self.id, now - self._recorder.start, None, None, Answer(0), problem)
        self.series.fail_unsent(now - self._recorder.start)
        return False

    def _not_sent(self, user: User) -> Waiting[bool]:
        """It never left this machine, so the target did not fail it."""
        if not self._setting.plan.load.profile.is_closed and not self._in_journey:
            self._recorder.miss(np.array([user.due]))
        user.began = user.due = 0.0
        user.outcome, user.failed_check = NOT_SENT, False
        yield from self._setting.sleepers.sleep(user, _EXHAUSTED_S)
        return False


class _Turn:
    """Resumes a user at the loop's next turn, unless it has given up by then."""

    def __init__(self, user: User) -> None:
        self._user: User | None = user

    def abandon(self, waiter: object) -> None:
        self._user = None

    def resume(self) -> None:
        if self._user:
            self._user.resume(None)


async def connect(endpoint: Endpoint, user: User, setting: Setting) -> Channel | Answer:
    """A new channel, or the answer that says why there is none."""
    try:
        return await endpoint.connect(user)
    except (OSError, LabError) as error:
        if note_exhaustion(error, setting.recorder):
            return Answer(NOT_SENT)
        return failure_of(error, getattr(endpoint, "address", setting.plan.target))


def keep_channel(user: User, endpoint: Endpoint, channel: Channel) -> None:
    """Give the user this connection, and close its oldest if it has too many."""
    user.channels[endpoint] = channel
    if len(user.channels) > MAX_CHANNELS:
        user.channels.pop(next(iter(user.channels))).release()
