"""Times the events of streamed answers, and cuts streams off."""

import asyncio
from itertools import accumulate
from typing import NamedTuple

from signallab.problems import Problem, problem
from signallab.protocols.http.commands import StreamTimes
from signallab.runtime.clock import after_next_poll
from workers.engine.answers import Answer, BodySink
from workers.engine.channel import Channel
from workers.engine.observer import Observer
from workers.engine.outcomes import TIMEOUT
from workers.engine.system import clock
from workers.engine.user import User

#: The pauses between the events of a stream that runs once are taken from its first this many.
MAX_TIMED_EVENTS = 1_000_000


class StreamLimits(NamedTuple):
    """When the streams of one step are cut off."""

    step: str
    max_ms: int | None
    max_events: int | None


class EventSink(BodySink):
    """Takes one stream. A protocol supplies `feed`, which says how many events have `arrived`."""

    def __init__(
        self, limit: int, limits: StreamLimits, observer: Observer, user: User, answer: Answer
    ) -> None:
        BodySink.__init__(self, limit)
        self.count = 0
        self.is_cut_off = False
        self.failure: Problem | None = None
        #: Once it has been cut off or has failed, what else comes is ignored.
        self.is_over = False
        #: The wait for the first event, and then for each further token.
        self.first_event_s = self.per_token_s = 0.0
        self._max_events = limits.max_events
        self._step, self._observer = limits.step, observer
        self._user, self._answer = user, answer
        assert isinstance(user.awaited, Channel)
        self._channel = user.awaited
        self._counts = observer.counts(limits.step)
        self._counts["streams"] += 1
        self._first_events = observer.times("first_event", limits.step)
        self._pauses = observer.times("between_events", limits.step)
        #: Before the first event, `_last_event_at` is when the request began.
        self._began = self._last_event_at = user.began + user.own_s
        #: If the stream ended while we awaited an event: when that wait ended.
        self._waited_until = 0.0
        self._is_timed = self._last_event_at >= observer.start + observer.warmup_s
        self._timer: asyncio.Handle | None = None
        if limits.max_ms:
            cut_at = self._last_event_at + limits.max_ms / 1000
            self._timer = asyncio.get_running_loop().call_later(
                cut_at - clock(), after_next_poll, self._cut_by_time, cut_at
            )

    def arrived(self, count: int) -> None:
        """This many events have just come. A hot path."""
        now, most = max(self._channel.arrived(), self._last_event_at), self._max_events
        if most and self.count + count >= most:
            count, self.is_cut_off = most - self.count, True
            self.give_up()
        if self._is_timed and len(self._pauses) < MAX_TIMED_EVENTS:
            (self._pauses if self.count else self._first_events).append(now - self._last_event_at)
            if count > 1:
                self._pauses += [0.0] * (count - 1)
        if not self.count:
            self.first_event_s = now - self._began
        self._last_event_at = now
        self.count += count
        self._counts["events"] += count

    def fail(self, failure: Problem) -> None:
        self.failure = failure
        self.give_up()

    def give_up(self) -> None:
        """End the request at the loop's next turn, when its channel has done with this read."""
        self._stop()
        self._timer = asyncio.get_running_loop().call_soon(
            self._end_request, self._channel.arrived()
        )

    def close(self, answer: Answer) -> None:
        self._stop()
        if self.failure and not (self.count or self.is_cut_off):
            self._note_wait(self._channel.arrived())
        BodySink.close(self, answer)

    def drop(self, failure: Answer) -> None:
        self._stop()
        if failure.outcome == TIMEOUT or not self.count:
            self._note_wait(clock())
        if failure.outcome == TIMEOUT:
            failure.error = problem("http.stream_open", events=self.count)

    def count_tokens(self, read: int, written: int, unseen: int) -> None:
        """Count the tokens that a model has `read` and `written`, once its stream has ended.

        If `written` is 0, each event counts as a token. `unseen` is how many of the written tokens
        were reasoning that the server did not send.
        """
        tokens, counts = written or self.count, self._counts
        if not tokens:
            return
        counts["with_usage" if written else "without_usage"] += 1
        counts["input_tokens"] += read
        counts["output_tokens"] += tokens
        if not self.count:
            return
        first, seen = self._began + self.first_event_s, max(tokens - unseen, 1)
        if seen > 1:
            self.per_token_s = (self._last_event_at - first) / (seen - 1)
        # If the stream stalled, its next token would have come no sooner than our wait ended.
        self.per_token_s = max(self.per_token_s, (self._waited_until - first) / seen)
        took_s = max(self._last_event_at, self._waited_until) - self._began
        if self._is_timed and (seen > 1 or self.per_token_s):
            self._observer.times("per_token", self._step).append(self.per_token_s)
        if self._is_timed and took_s > 0:
            self._observer.values("tokens_per_s", self._step).append(tokens / took_s)

    def summary(self) -> StreamTimes:
        """Only for a stream that ran once. Under load, all streams share the lists of times."""
        times_s = list(accumulate(self._first_events + self._pauses))
        silent_s = self._pauses[-1] if 0 < self.count < len(times_s) else None
        return StreamTimes.of(
            times_s[: self.count], self.count, cut_off=self.is_cut_off, silent_s=silent_s
        )

    def _stop(self) -> None:
        self.is_over = True
        if self._timer:
            self._timer.cancel()

    def _note_wait(self, until: float) -> None:
        """The wait for an event that never came counts, or a stalled stream would look smooth."""
        self._waited_until = until
        if self._is_timed and until > self._last_event_at:
            (self._pauses if self.count else self._first_events).append(until - self._last_event_at)

    def _cut_by_time(self, cut_at: float) -> None:
        user = self._user
        if user.sink is not self or self.is_cut_off or self.failure:
            return  # The bytes that were read just now have ended the stream.
        self.is_cut_off = self.is_over = True
        self._note_wait(cut_at)
        if not self.count:
            self.failure = problem("http.stream_empty")
        self._end_request(max(cut_at, self._last_event_at))

    def _end_request(self, ended: float) -> None:
        user, answer = self._user, self._answer
        if user.sink is self and user.awaited is self._channel:
            self._channel.abandon(user)
            self.close(answer)
            answer.ended = ended
            user.resume(answer)
