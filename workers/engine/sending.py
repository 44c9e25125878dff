"""The operations that make a request, exchange it and try again. All are hot paths."""

import asyncio
from typing import Any

from signallab.documents.nodes import Retry
from signallab.errors import LabError
from workers.engine.answers import Answer, BodySink
from workers.engine.channel import Channel, Waiter
from workers.engine.driver import Driver
from workers.engine.outcomes import (
    FAILED,
    REFUSED_STREAM,
    RESET,
    STALE,
    TIMEOUT,
    UNPROCESSED,
    is_answer,
)
from workers.engine.system import clock
from workers.engine.user import Operation, Outgoing, User

#: How often a request is sent again that the server has not processed: because it was closing the
#: connection, and because it refused the stream.
MAX_RESENDS, MAX_REFUSALS = 50, 3


class Render(Operation):
    """Makes a step's request from the user's variables. A retry draws the same values again."""

    def __init__(self, driver: Driver, then: Operation, otherwise: Operation | None) -> None:
        Operation.__init__(self, then, otherwise, driver.node.id)
        self._driver = driver

    def run(self, user: User) -> Operation | None:
        if user.is_dismissed:
            return user.home
        if user.is_retrying:
            user.scope.position, user.is_retrying = user.drawn_from, False
        else:
            user.drawn_from, user.attempt = user.scope.position, 1
        request = self._driver.fixed
        user.request = self._driver.build(user) if request is None else request
        return self.then


class RoundTrip(Operation):
    """Sends the user's request and awaits its answer, which is then the user's `answer`.

    Connecting, redirects, challenges and second tries all count toward the request that met them.
    """

    def __init__(
        self, driver: Driver, retry: Retry | None, then: Operation, otherwise: Operation
    ) -> None:
        Operation.__init__(self, then, otherwise, driver.node.id)
        self._driver = driver
        self._gives_response = driver.node.gives_response
        #: An answer with one of these statuses fails each attempt but the last.
        self._retried = retry.statuses if retry else []
        self._attempts = retry.attempts if retry else 1

    def run(self, user: User) -> Operation | None:
        assert user.request is not None
        user.first_endpoint = user.request.endpoint
        user.problem, user.timeout_s = None, self._driver.timeout_s
        user.own_s = user.resends = user.refusals = 0
        if user.tracer is not None:
            user.tracer.sending()
        user.began = user.acted_at = clock()
        following = self._send(user)
        # No write takes a quarter of a second, so this process was paused while it was sending.
        if clock() - user.began > 0.25:
            user.own_s = clock() - user.began
        return following

    def resume(self, user: User, value: Any) -> Operation | None:
        if not isinstance(value, Answer):
            return self._connected(user, value.result())
        answer, user.awaited = value, None
        if user.sink is not None and user.sink is not answer.sink:
            user.sink.drop(answer)
        user.sink = None
        if not answer.ended:
            answer.ended = clock()
            self._driver.observer.counts()["timed_by_reading"] += is_answer(answer.outcome)
        outcome = answer.outcome
        try:
            following = self._following(user, answer)
        except LabError as error:
            answer, following = Answer(FAILED, error=error.problem), None
        if user.tracer is not None:
            user.tracer.exchanged(self._driver, value, outcome)
        if following is None:
            return self._conclude(user, answer)
        user.request = following
        if user.tracer is not None:
            user.tracer.sending_on()
        user.own_s += clock() - answer.ended
        return self._send(user)

    def body_sink(self, user: User, answer: Answer) -> BodySink:
        return self._driver.body_sink(user, answer)

    def _send(self, user: User) -> Operation | None:
        request = user.request
        assert request is not None
        channel = user.channels.get(request.endpoint)
        if channel is None or not channel.is_open:
            connecting = request.endpoint.try_to_connect(user)
            user.wait_for(self._driver.context.tasks.start("connect", connecting))
            user.connecting_since = clock()
            return None
        user.awaited = channel
        answer = channel.send(request.message, user)
        if answer is not None:
            user.failed_at_once = answer.outcome not in self._driver.ok
            answer.ended = answer.ended or clock()
            user.awaited = _NextTurn(user, answer)  # Resuming it now could starve other users.
        return None

    def _connected(self, user: User, made: Channel | Answer) -> Operation | None:
        if isinstance(made, Answer):
            return self.resume(user, made)
        assert user.request is not None
        user.keep_channel(user.request.endpoint, made)
        if user.tracer is not None:
            user.tracer.sending_on()
        if made.setup_s >= 0:
            user.own_s += max(clock() - user.connecting_since - made.setup_s, 0)
        return self._send(user) if made.is_open else self.resume(user, Answer(RESET))

    def _following(self, user: User, answer: Answer) -> Outgoing | None:
        request, outcome = user.request, answer.outcome
        assert request is not None
        if outcome == UNPROCESSED and user.resends < MAX_RESENDS:
            user.resends += 1
            return request
        if outcome == REFUSED_STREAM:
            self._driver.observer.counts()["refused_streams"] += 1
            user.refusals += 1
            if user.refusals <= MAX_REFUSALS:
                return request
        return self._driver.follow(user, request, answer)

    def _conclude(self, user: User, answer: Answer) -> Operation | None:
        driver, request = self._driver, user.request
        assert request is not None
        answer.ended = max(answer.ended or clock(), answer.began or user.began)
        answer.began = answer.began or min(user.began + user.own_s, answer.ended)
        user.answer, user.began = answer, 0.0
        user.scope.let_time_pass()
        if answer.ended - answer.began > user.timeout_s and answer.outcome != TIMEOUT:
            answer.outcome, answer.error = TIMEOUT, None  # The answer beat our check for time-outs.
        elif answer.outcome == STALE or answer.outcome == UNPROCESSED:
            answer.outcome = RESET
        is_retried = user.attempt < self._attempts and answer.outcome in self._retried
        if is_retried or answer.outcome not in driver.ok or not driver.accepts(answer):
            return self.otherwise
        if self._gives_response:
            user.response = answer
        if not driver.is_plain_load:
            driver.keep(user, request, answer)
        if user.tracer is not None:
            driver.report(user.tracer, request, answer)
        return self.then


class TryAgain(Operation):
    """After a failed attempt, goes on at `then` if the step's `retry` allows another.

    An answer with a status is tried again only if the retry lists that status.
    """

    def __init__(self, retry: Retry, then: Operation, otherwise: Operation) -> None:
        Operation.__init__(self, then, otherwise)
        self._retry = retry

    def run(self, user: User) -> Operation | None:
        answer, retry = user.answer, self._retry
        is_final = (
            answer is not None
            and is_answer(answer.outcome)
            and answer.error is None
            and answer.outcome not in retry.statuses
        )
        if is_final or user.attempt >= retry.attempts or user.is_dismissed:
            return self.otherwise
        user.pause_ms = retry.pause_ms(user.attempt)
        user.attempt, user.is_retrying = user.attempt + 1, True
        return self.then


class _NextTurn:
    """Resumes a user at the loop's next turn, unless it has given up by then."""

    def __init__(self, user: User, answer: Answer) -> None:
        self._handle = asyncio.get_running_loop().call_soon(user.resume, answer)

    def abandon(self, waiter: Waiter) -> None:
        self._handle.cancel()
