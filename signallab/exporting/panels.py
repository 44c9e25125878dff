"""Which charts a load has over time, and what is marked on them.

The report draws these with matplotlib, and the lab host's page in the browser.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from signallab.exporting.plotted import MarkedSpan, PlottedLoad
from signallab.results.measures import path_to, series_of
from signallab.results.services import CLEAN
from signallab.wording import Wording

#: In the order in which they stand. A `measure` is a user's metric or a stream's time.
Kind = Literal["rate", "latency", "measure", "usage", "scraped"]

#: Colours have the names that report.css gives them.
LATENCY_COLOURS = {"p99": "purple", "p95": "teal", "p50": "blue"}
_EVENT_COLOURS = {"errors": "red", "silent": "red", "recovered": "teal", "steered": "blue"}
_TINTS = ("orange", "sky", "lime", "lilac", "brown")
#: No mark is narrower than this share of the chart, and those that are closer together are joined.
_NARROWEST = 1 / 400


class Line(Struct):
    """A value for each of the load's points. NaN is a gap."""

    label: str
    colour: str
    values: list[float]


class Panel(Struct):
    """One chart over time."""

    kind: Kind
    title: str
    lines: list[Line]


class Mark(Struct):
    """A stretch of time, in seconds since the load began."""

    label: str
    colour: str
    start: float
    end: float


class Strip(Struct):
    """A row of marks: the faults of one relay or emulator, or the events of one kind."""

    name: str
    is_fault: bool
    marks: list[Mark]


def panels_of(plot: PlottedLoad, words: Wording) -> list[Panel]:
    """The charts that have something to show."""
    watched = plot.load.watched.name if plot.load.watched else ""
    usages = (
        (words.text("chart.users"), "users", plot.users()),
        ("CPU (%)", watched, plot.usage("cpu_percent")),
        (words.text("chart.memory"), watched, plot.usage("memory_mb")),
    )
    panels = [
        Panel("rate", words.text("chart.rate"), list(_rates(plot, words))),
        Panel("latency", words.text("chart.latency"), _latencies(plot)),
        *_measures(plot),
        *(Panel("usage", title, [Line(label, "teal", values)]) for title, label, values in usages),
        *(
            Panel("scraped", name, [Line("scrape", "purple", values)])
            for name, values in plot.scraped().items()
        ),
    ]
    return [
        panel
        for panel in panels
        if any(math.isfinite(value) for line in panel.lines for value in line.values)
    ]


def strips_of(plots: list[PlottedLoad], words: Wording) -> list[Strip]:
    """The faults of these loads, and then their events. A profile has one colour throughout."""
    end = max(plot.edges[-1] for plot in plots)
    colours: dict[str | None, str] = {CLEAN: "rule", None: "red"}
    tints = itertools.cycle(_TINTS)
    faults, events = [], []
    for plot in plots:
        for node, stretches in plot.lanes.items():
            marks = []
            for each in _joined(stretches, end):
                if each.label not in colours:
                    colours[each.label] = next(tints)
                label = each.label or words.text("chart.outage")
                marks.append(Mark(label, colours[each.label], each.start, each.end))
            faults.append(Strip(plot.named(node), True, marks))
        for kind, stretches in plot.events().items():
            label, colour = words.text(f"chart.{kind}"), _EVENT_COLOURS.get(kind, "purple")
            marks = [Mark(label, colour, each.start, each.end) for each in _joined(stretches, end)]
            events.append(Strip(plot.named(label), False, marks))
    return faults + events


def _rates(plot: PlottedLoad, words: Wording) -> Iterator[Line]:
    if (plot.load.profile or {}).get("shape") not in ("max", "users"):
        yield Line(words.text("chart.asked"), "asked", plot.asked())
    yield Line(words.text("chart.achieved"), "blue", plot.achieved())
    if plot.load.failed:
        yield Line(words.text("outcome.failed"), "red", plot.rate("failed"))
    if plot.load.missed:
        yield Line(words.text("page.missed"), "amber", plot.rate("missed"))


def _latencies(plot: PlottedLoad) -> list[Line]:
    """Signal Lab's own reports have only the mean of each second."""
    has_percentiles = any(row.p50_ms for row in plot.load.seconds)
    colours = LATENCY_COLOURS if has_percentiles else {"mean": "blue"}
    return [Line(name, colour, plot.latency(f"{name}_ms")) for name, colour in colours.items()]


def _measures(plot: PlottedLoad) -> Iterator[Panel]:
    """Those that a threshold judges come first."""
    judged = {".".join(path_to(each.metric)[:-1]) for each in plot.load.thresholds}
    for name in sorted(series_of(plot.load), key=lambda name: name not in judged):
        unit = "" if name.startswith("metrics.") else " (ms)"
        lines = [Line(key, LATENCY_COLOURS[key], plot.measure(name, key)) for key in ("p95", "p50")]
        yield Panel("measure", name.rpartition(".")[2] + unit, lines)


def _joined(stretches: list[MarkedSpan], end: float) -> list[MarkedSpan]:
    """None is too thin to see, and those with one label that nearly touch become one."""
    least = end * _NARROWEST
    by_label: dict[str | None, list[MarkedSpan]] = {}
    for each in stretches:
        same, start = by_label.setdefault(each.label, []), min(each.start, end - least)
        if same and start - same[-1].end < least:
            start = same.pop().start
        same.append(MarkedSpan(each.label, start, min(max(each.end, start + least), end)))
    return sorted(itertools.chain(*by_label.values()), key=lambda each: each.start)
