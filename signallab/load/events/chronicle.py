"""Keeps what a load's events are found from, and puts them into its result."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from signallab.commands.snapshots import Example
from signallab.load import diagnosis
from signallab.load.events.finder import Finder, Observed
from signallab.load.events.leads import Leads
from signallab.load.events.recovery import worst_recovery_ms
from signallab.load.events.tracks import Tracks
from signallab.load.scraping import TargetMetrics
from signallab.load.totals import Totals
from signallab.results.load_events import TROUBLE, EventSample, LoadEvent, most_telling
from signallab.results.loads import LoadResult
from signallab.results.samples import Failure
from signallab.results.services import EmulatorRecord, Phase, RelayRecord

#: A result lists at most this many. Thresholds judge all of them.
MAX_EVENTS = 100
#: While a load runs, the search for its events is repeated after one second per this many rows.
_ROWS_A_SECOND = 500
#: From this many rows on, a repeated search runs in a thread. For a day-long load it takes
#: seconds, and the supervisor's loop must not stand still for that long.
_ROWS_FOR_A_THREAD = 2000
_THREAD = ThreadPoolExecutor(1, "events")

_Findings = tuple[Finder, list[LoadEvent]]
Services = Iterable[RelayRecord | EmulatorRecord]


class Chronicle:
    """The events of one load. Add every row to `tracks`; the supervisor sets the other sources."""

    def __init__(self) -> None:
        self.tracks = Tracks()
        #: The run's relays and emulators, with times by the run's clock.
        self.services: Callable[[], Services] = tuple
        #: The watched process's memory in each second.
        self.memory_mb: Callable[[], ArrayLike] | None = None
        self.metrics: TargetMetrics | None = None
        self._found: _Findings | None = None
        self._searching: Future[_Findings] | None = None
        #: How far the load had got when the latest search began.
        self._searched_s = 0.0

    def look_again(self) -> None:
        """Make the next result wait for a new search, as a load's final result must."""
        self._found = self._searching = None

    def complete(self, result: LoadResult, totals: Totals) -> None:
        """Add the events to a result that has its time line, failures and steered changes."""
        end_s = min(totals.sending_s, totals.plan.load.profile.length_ms / 1000)
        finder, events = self._findings(result, totals, end_s)
        result.recovery_ms = worst_recovery_ms(events) if result.ok else None
        result.latency_drift = max(finder.latency_drift.values(), default=None)
        result.memory_drift = finder.memory_drift
        for step in result.steps:
            step.latency_drift = finder.latency_drift.get(step.step)
        shown = [_shown(each, totals) for each in events]
        result.events = most_telling([*result.events, *shown], MAX_EVENTS)
        if self.metrics:
            leads = Leads(self.metrics, (), end_s)
            result.scraped = leads.scraped(
                result.events, len(result.seconds), result.seconds_per_row
            )

    def _findings(self, result: LoadResult, totals: Totals, end_s: float) -> _Findings:
        """What the latest finished search found. This begins a new search if one is due."""
        if self._searching and self._searching.done():
            self._found, self._searching = self._searching.result(), None
        rows = end_s / self.tracks.seconds_per_row * len(self.tracks.steps)
        if self._found and (self._searching or end_s < self._searched_s + rows // _ROWS_A_SECOND):
            return self._found
        self._searched_s = end_s
        observed = self._observed(result, totals, end_s)
        examples = [each for snapshot in totals.snapshots for each in snapshot.examples]
        if self._found and rows >= _ROWS_FOR_A_THREAD:
            # The thread gets copies, because rows keep arriving meanwhile.
            observed.tracks, metrics = deepcopy((self.tracks, self.metrics))
            self._searching = _THREAD.submit(_search, observed, examples, metrics)
        else:
            self._found = _search(observed, examples, self.metrics)
        return self._found

    def _observed(self, result: LoadResult, totals: Totals, end_s: float) -> Observed:
        warning = diagnosis.limit(totals)[1]
        is_saturated = bool(warning and warning.code == "load.target_saturated")
        scraped_mb = self.metrics.memory_mb() if self.metrics else None
        return Observed(
            load=replace(totals.plan.load),  # A copy, since steering changes the profile.
            tracks=self.tracks,
            end_s=end_s,
            silences=diagnosis.silences(totals),
            pause=totals.pause,
            misses_are_targets=is_saturated,
            ends_behind=is_saturated and totals.has_backlog,
            faults=list(_faults(self.services(), totals.start_s)),
            memory_mb=np.array(self.memory_mb(), float) if self.memory_mb else scraped_mb,
            failures=[_in_load(each, totals) for each in result.failures],
        )


def _search(
    observed: Observed, examples: Sequence[Example], metrics: TargetMetrics | None
) -> _Findings:
    """Find the events, and give the most telling ones a sample and the series that moved."""
    finder = Finder(observed)
    events = finder.events()
    trouble = [each for each in events if each.kind in TROUBLE]
    leads = metrics and Leads(metrics, trouble, observed.end_s)
    for event in most_telling(events, MAX_EVENTS):
        if event.kind != "recovered" and event.metric != "memory_mb":
            event.sample = _sample(event, examples)
        if leads and event.kind in (*TROUBLE, "drift"):
            event.moved = leads.of(event)
    return finder, events


def _faults(services: Services, start_s: float) -> Iterator[LoadEvent]:
    """Each outage, and each phase that does something to the traffic, by the load's clock."""
    for service in services:
        is_relay = isinstance(service, RelayRecord)
        stretches = service.phases if isinstance(service, RelayRecord) else service.outages
        for each in stretches:
            event = LoadEvent(
                kind="phase" if is_relay else "outage",
                from_s=(each.from_s or 0) - start_s,
                to_s=(each.to_s or 0) - start_s,
                node=service.node,
            )
            if isinstance(each, Phase):
                # A relay's latest phase is still going on, although its last report gave it an end.
                event.to_s = math.inf if each is stretches[-1] else event.to_s
                event.profile = each.profile
            if not (isinstance(each, Phase) and each.is_clean):
                yield event


def _in_load(failure: Failure, totals: Totals) -> Failure:
    first_s, last_s = failure.first_s - totals.start_s, failure.last_s - totals.start_s
    return replace(failure, first_s=first_s, last_s=last_s)


def _sample(event: LoadEvent, examples: Sequence[Example]) -> EventSample | None:
    """A request to show for an event, if possible from the step that was hit hardest.

    For errors it is a failed request, and else the slowest.
    """
    inside = [
        each
        for each in examples
        if event.from_s - 0.1 <= each.sample.at_s <= event.to_s
        if each.has_failed or event.kind != "errors"
        if not event.steps or each.sample.step in event.steps
    ]

    def aptness(each: Example) -> tuple[bool, bool, float]:
        is_outage = event.kind == "outage" and each.has_failed
        return each.sample.step == event.step, is_outage, each.sample.ms or 0

    return max(inside, key=aptness).sample if inside else None


def _shown(event: LoadEvent, totals: Totals) -> LoadEvent:
    """The event as a result shows it: rounded, by the run's clock, with steps only if named."""

    def moment(seconds: float) -> float:
        return round(totals.start_s + seconds, 2)

    def size(value: float | None) -> float | None:
        return None if value is None else float(f"{value:.3g}")

    shown = replace(event, before=size(event.before), value=size(event.value))
    shown.from_s, shown.to_s = moment(event.from_s), moment(event.to_s)
    has_tail = event.eased_s is not None and event.to_s - event.eased_s >= 1
    shown.eased_s = moment(event.eased_s or 0) if has_tail else None
    if event.sample:
        shown.sample = replace(event.sample, at_s=moment(event.sample.at_s))
    if not totals.plan.names_steps:
        shown.step, shown.steps = None, []
        shown.sample = shown.sample and replace(shown.sample, step=None)
    return shown
