"""Times the events of streamed answers under load, and cuts streams off."""

import asyncio
from time import perf_counter

from workers.load.answers import Answer, BodySink
from workers.load.channel import Channel
from workers.load.recorder import Recorder
from workers.load.user import User


class Streams:
    """What the streams of one step share: their limits, and where their numbers go."""

    def __init__(
        self, step: str, recorder: Recorder, max_ms: int | None, max_events: int | None
    ) -> None:
        self.step = step
        self.recorder = recorder
        self.max_s = max_ms and max_ms / 1000
        self.max_events = max_events
        self.first_events = recorder.times("first_event", step)
        self.pauses = recorder.times("between_events", step)


class EventSink(BodySink):
    """Takes one stream. A protocol supplies `feed`, which says how many events have `arrived`.

    Its driver's `follow` must `close` it, and put what it has `kept` into the answer.
    """

    def __init__(self, limit: int, streams: Streams, user: User, answer: Answer) -> None:
        super().__init__(limit)
        recorder = streams.recorder
        #: What is kept collects here, because a stream has many small pieces.
        self.seen = bytearray()
        self.count = 0
        self.is_cut_off = False
        #: Once it has been cut off or has failed, what else comes is ignored.
        self.is_over = False
        self._streams = streams
        self._counts = recorder.steps[streams.step].tally.counts
        self._counts["streams"] += 1
        self._user = user
        self._request_began = user.began
        self._began = self._latest = answer.span[0] if answer.span else user.began
        self._is_timed = self._began >= recorder.start + recorder.warmup_s
        self._pauses = streams.pauses
        self._timer: asyncio.Handle | None = None
        if streams.max_s:
            left_s = self._began + streams.max_s - perf_counter()
            self._timer = asyncio.get_running_loop().call_later(left_s, self._cut_by_time)

    def arrived(self, count: int) -> None:
        """This many events have just come. A hot path."""
        now, most = perf_counter(), self._streams.max_events
        if most and self.count + count >= most:
            count, self.is_cut_off = most - self.count, True
            self.give_up()
        if self._is_timed:
            (self._pauses if self.count else self._streams.first_events).append(now - self._latest)
            if count > 1:
                self._pauses += [0.0] * (count - 1)
        self._latest = now
        self.count += count
        self._counts["events"] += count

    def give_up(self) -> None:
        """End the request at the loop's next turn, when its channel has done with this read."""
        self.close()
        self._timer = asyncio.get_running_loop().call_soon(self._end_request)

    def close(self) -> None:
        """The request has ended."""
        self.is_over, self.kept = True, bytes(self.seen)
        if self._timer:
            self._timer.cancel()

    def _cut_by_time(self) -> None:
        self.is_cut_off = True
        self.close()
        self._end_request()

    def _end_request(self) -> None:
        user = self._user
        if user.began != self._request_began or not isinstance(user.awaited, Channel):
            return  # It has timed out, or its connection has been lost.
        answer = user.awaited.answer_so_far()
        if answer and answer.sink is self:
            user.awaited.abandon(user)
            answer.span, answer.notable = (self._began, perf_counter()), True
            user.resume(answer)
