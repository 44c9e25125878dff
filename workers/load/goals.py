"""Counts the requests that meet a load's goal. `SampleSeries` counts those that it judges."""

import math
from typing import Any

from signallab.documents.loads import Goal
from workers.engine.answers import Answer
from workers.engine.events import EventSink
from workers.engine.user import Operation
from workers.load.recorder import Recorder


class MeetGoal(Operation):
    """Counts a successful request if it meets the goal. It runs just before `Record`."""

    def __init__(self, goal: Goal, step: str, recorder: Recorder, then: Operation) -> None:
        Operation.__init__(self, then, None, step)
        self._latency_s, self._first_event_s, self._per_token_s = (
            (ms or math.inf) / 1000
            for ms in (goal.latency_ms, goal.first_event_ms, goal.per_token_ms)
        )
        self._recorder = recorder
        self._series = recorder.steps[step]
        self._series.meets_goal = self._is_met

    def run(self, user: Any) -> Operation | None:
        answer = user.answer
        is_warm = self._recorder.is_warm(user.due or answer.began)
        if is_warm and self._is_met(answer):
            self._series.tally.counts["goal_met"] += 1
        return self.then

    def _is_met(self, answer: Answer) -> bool:
        latency_s, sink = answer.ended - answer.began, answer.sink
        if not isinstance(sink, EventSink):  # The whole answer is then its first event.
            return latency_s <= min(self._latency_s, self._first_event_s)
        return (
            latency_s <= self._latency_s
            and sink.first_event_s <= self._first_event_s
            and sink.per_token_s <= self._per_token_s
        )
