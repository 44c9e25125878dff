"""One shard's failed and slowest requests, within fixed limits."""

import heapq
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from itertools import count
from typing import Any, Protocol

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from signallab.commands.snapshots import Example
from signallab.credentials import Found
from signallab.credentials.flows import Flow, credentials_in, credentials_in_cookies, without_bulk
from signallab.load.evidence import (
    MAX_FAILURES,
    MAX_SAMPLE_BYTES,
    MAX_SAMPLES,
    MAX_SLOWEST,
    most_different,
    wording_of,
)
from signallab.load.feeding import Feeder
from signallab.load.histogram import shown
from signallab.problems import Problem
from signallab.results.load_events import EventSample
from signallab.results.samples import Failure, Sample, SlowRequest
from signallab.text import cut
from workers.engine.answers import Answer
from workers.engine.outcomes import name_of
from workers.engine.user import User
from workers.load.examples import Describe, EventExamples

#: A shard keeps more samples than are shown, so that merging them has a choice.
_KEPT_SAMPLES = 3 * MAX_SAMPLES


class Describer(Protocol):
    """Puts a protocol's requests and answers into words."""

    def request_line(self, request: Any) -> str: ...

    def trace_id(self, request: Any) -> str | None: ...

    def sent_credentials(self, request: Any) -> list[Found]: ...

    def sample_body(self, answer: Answer) -> str: ...


class _UserState:
    """A user's variables and cookies when its request was kept.

    They are searched for credentials only if the request is reported.
    """

    def __init__(
        self, user: User | None, describer: Describer | None, request: Any, flows: Sequence[Flow]
    ) -> None:
        self._variables = dict(user.scope.variables) if user else {}
        self._cookies = user.cookies.pairs() if user else []
        self._describer, self._request, self._flows = describer, request, flows

    @cached_property
    def credentials(self) -> list[str]:
        values = credentials_in(without_bulk(self._variables, self._flows), self._flows)
        values += credentials_in_cookies(self._cookies)
        if self._describer and self._request:
            values += (found.value for found in self._describer.sent_credentials(self._request))
        return values


class _FailureGroup:
    """The failures of one step that have the same status."""

    def __init__(self, step: str | UnsetType, status: str, at_s: float) -> None:
        self.failure = Failure(status=status, step=step, count=0, first_s=at_s, last_s=at_s)
        self._samples: dict[Hashable, Sample] = {}
        #: The state of the user who sent each sample's request, by the sample's body.
        self.states: dict[str, _UserState] = {}
        #: Bodies are told apart exactly at first, and by their words once there are too many.
        self._key_of: Callable[[str], Hashable] = str

    def add(self, at_s: float, body: str, make: Callable[[], tuple[Sample, _UserState]]) -> None:
        key = self._key_of(body)
        if key not in self._samples:
            self._samples[key], self.states[body] = make()
        sample = self._samples[key]
        sample.count += 1
        sample.varies |= sample.body != body
        _widen(sample, at_s)
        if len(self._samples) > _KEPT_SAMPLES:
            self._key_of = wording_of
            kept = most_different(self._samples.values())
            self._samples = {wording_of(each.body): each for each in kept}
            self.states = {each.body: self.states[each.body] for each in kept}

    def shown(self) -> Failure:
        return replace(self.failure, samples=[replace(each) for each in self._samples.values()])


class Evidence:
    """Keeps a shard's failure samples and slowest requests.

    Times are in seconds from the load's start.
    """

    def __init__(self, *, names_steps: bool, flows: Sequence[Flow] = ()) -> None:
        #: Set for a journey, so that samples can name their user's rows.
        self.feeder: Feeder | None = None
        self._flows = flows
        #: A request that took no longer than this is not among the slowest.
        self._slow_s = 0.0
        self._examples = EventExamples()
        self._names_steps = names_steps
        self._failures: dict[tuple[str, str], _FailureGroup] = {}
        self._slowest: list[tuple[float, int, float, str, Describer, Any, Answer, _UserState]] = []
        self._order = count()

    def failed(
        self,
        step: str,
        at_s: float,
        describer: Describer | None,
        request: Any,
        answer: Answer,
        check: Problem | None = None,
        user: User | None = None,
    ) -> None:
        """Note a request that failed, or whose answer failed a `check`."""
        status, at_s = check.code if check else name_of(answer.outcome), round(at_s, 3)
        if check and status == "script.failed":
            status = check.params["place"]
        kind = self._failures.get((step, status))
        if kind is None:
            kind = self._failures[step, status] = _FailureGroup(self._named(step), status, at_s)
        kind.failure.count += 1
        _widen(kind.failure, at_s)

        def example() -> Describe:
            sample = EventSample(at_s=at_s, step=step, request="", status=status)
            return self._keep(Example(sample, True), describer, request, user)

        self._examples.failed(step, at_s, example)
        if len(self._failures) > MAX_FAILURES and kind.failure.count > 1:
            return  # With this many kinds, one sample of each must do.
        body = describer.sample_body(answer) if describer else ""

        def sample() -> tuple[Sample, _UserState]:
            kept = Sample(
                count=0,
                first_s=at_s,
                last_s=at_s,
                request=cut(describer.request_line(request)) if describer and request else "",
                headers=_headers(answer),
                body=body,
                error=check or answer.error,
            )
            if describer and request:
                kept.trace_id = describer.trace_id(request) or UNSET
            if user and self.feeder:
                kept.user, kept.rows = user.scope.user, self.feeder.rows_of(user.scope.user)
            return kept, _UserState(user, describer, request, self._flows)

        kind.add(at_s, body, sample)

    def slow(
        self, step: str, at_s: float, describer: Describer, request: Any, answer: Answer, user: User
    ) -> tuple[float, float]:
        """Note a request that may be among the slowest. It is put into words only if it stays.

        Returns a latency and a time. Until that time, this step's quicker requests need not be
        noted.
        """
        took_s = answer.ended - answer.began
        if took_s > self._slow_s:
            state = _UserState(user, describer, request, self._flows)
            entry = took_s, next(self._order), at_s, step, describer, request, answer, state
            heapq.heappush(self._slowest, entry)
            if len(self._slowest) > MAX_SLOWEST:
                heapq.heappop(self._slowest)
                self._slow_s = self._slowest[0][0]
        sample = EventSample(
            at_s=at_s,
            step=step,
            request="",
            status=name_of(answer.outcome),
            ms=shown(took_s * 1000),
        )
        keep = partial(self._keep, Example(sample, False), describer, request, user)
        slowest_s = self._examples.slow(step, at_s + took_s, took_s, keep)
        return min(self._slow_s, slowest_s), self._examples.slot_end(at_s + took_s)

    def examples(self) -> list[Example]:
        return [example for example, _ in self._examples.described()]

    def failures(self) -> list[Failure]:
        return [kind.shown() for kind in self._commonest()]

    def slowest(self) -> list[SlowRequest]:
        return [
            SlowRequest(
                ms=shown(took_s * 1000),
                at_s=round(at_s, 3),
                step=self._named(step),
                status=name_of(answer.outcome),
                request=cut(describer.request_line(request)),
                headers=_headers(answer),
                trace_id=describer.trace_id(request) or UNSET,
            )
            for took_s, _, at_s, step, describer, request, answer, _ in self._slowest
        ]

    def credentials(self) -> list[str]:
        """The values that all the kept requests must be masked for."""
        states = [each for kind in self._commonest() for each in kind.states.values()]
        states += (entry[-1] for entry in self._slowest)
        values = [value for each in states for value in each.credentials]
        values += (value for _, its_own in self._examples.described() for value in its_own)
        return list(dict.fromkeys(values))

    def _keep(
        self, example: Example, describer: Describer | None, request: Any, user: User | None
    ) -> Describe:
        """Save the user's state now, and return a function that completes the example later."""
        state = _UserState(user, describer, request, self._flows)

        def describe() -> tuple[Example, list[str]]:
            if describer and request:
                example.sample.request = cut(describer.request_line(request))
                example.sample.trace_id = describer.trace_id(request)
            return example, state.credentials

        return describe

    def _commonest(self) -> list[_FailureGroup]:
        kinds = self._failures.values()
        return heapq.nlargest(MAX_FAILURES, kinds, key=lambda kind: kind.failure.count)

    def _named(self, step: str) -> str | UnsetType:
        return step if self._names_steps else UNSET


def _widen(failures: Failure | Sample, at_s: float) -> None:
    """Extend the time span. Failures are dated by their due time, so they come out of order."""
    if at_s > failures.last_s:
        failures.last_s = at_s
    elif at_s < failures.first_s:
        failures.first_s = at_s


def _headers(answer: Answer) -> list[tuple[str, str]]:
    """The answer's headers, as many as fit into a sample."""
    headers, room = [], MAX_SAMPLE_BYTES
    for name, value in answer.headers():
        text = cut(value.decode(errors="replace"), 256)
        room -= len(name) + len(text)
        if room < 0:
            break
        headers.append((name.decode(errors="replace"), text))
    return headers
