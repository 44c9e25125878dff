"""Drawing with matplotlib."""

import io
import itertools
import math
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MultipleLocator, NullFormatter

from signallab.exporting.levels import Level, levels_of
from signallab.exporting.series import Series, Stretch
from signallab.load.histogram import Histogram
from signallab.results.loads import LoadResult
from signallab.results.measures import path_to, series_of
from signallab.results.services import CLEAN
from signallab.text import cut, printable
from signallab.wording import Wording
from signallab.wording.numbers import number

Draw = Callable[[Figure, Sequence[Series], Wording], None]

_INK, _FAINT, _ASKED, _RULE = "#1f2933", "#6b7785", "#c9d1da", "#e3e7ec"
_BLUE, _TEAL, _PURPLE, _RED = "#1d63d8", "#0f9488", "#8b3fc7", "#d92d20"
_TINTS = ("#f5a623", "#4fb3d9", "#7cb342", "#a78bda", "#b08968")
_LATENCIES = {"p99_ms": _PURPLE, "p95_ms": _TEAL, "p50_ms": _BLUE}
#: Each colour's name in report.css.
_VARIABLES = {"#ffffff": "card", _INK: "ink", _FAINT: "faint", _ASKED: "asked", _RULE: "rule"}
_VARIABLES |= {_BLUE: "blue", _TEAL: "teal", _PURPLE: "purple", _RED: "red"}
_WIDTH = 10
#: How many metrics and times of streams get a chart.
_MOST_MEASURES = 6
_MOST_SCRAPED = 4
_EVENT_COLOURS = {"errors": _RED, "silent": _RED, "recovered": _TEAL, "steered": _BLUE}
#: How many characters of a label fit across the chart.
_CHARACTERS = 130
_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "text.color": _INK,
    "text.parse_math": False,  # A name with $ in it is not a formula.
    "axes.edgecolor": "#c5ccd4",
    "axes.labelcolor": _INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": _RULE,
    "xtick.color": _FAINT,
    "ytick.color": _FAINT,
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser draws the text, in any script.
    "svg.hashsalt": "signallab",
}
#: matplotlib's settings and Python's warning filters belong to the whole process.
_drawing = threading.Lock()


def render(
    draw: Draw, runs: Sequence[Series], words: Wording, kind: Literal["png", "svg"], title: str = ""
) -> bytes:
    """Draw a figure in our style, and return it as PNG or SVG."""
    picture = io.BytesIO()
    with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.05))
        draw(figure, runs, words)
        if title:
            figure.suptitle(printable(title), x=0.01, ha="left", fontweight="bold")
        bare = dict.fromkeys(("Creator", "Date", "Format", "Type")) if kind == "svg" else None
        figure.savefig(picture, format=kind, dpi=100, metadata=bare)
    return picture.getvalue()


def themed(svg: str) -> str:
    """The picture in the page's own colours, so that it turns dark with the page."""
    for colour, variable in _VARIABLES.items():
        for painted in ("fill", "stroke"):
            svg = svg.replace(f"{painted}: {colour}", f"{painted}: var(--{variable})")
    return svg


def timeline(figure: Figure, runs: Sequence[Series], words: Wording) -> None:
    """Faults and events, rates, latencies, other measures, users and what the target used."""
    lanes = [(_named(run, node), each) for run in runs for node, each in run.lanes.items()]
    timed = any(ms > 0 for run in runs for ms in run.latency("mean_ms"))
    levels = [
        (label, values)
        for label, values in (
            (words.text("chart.users"), [run.users() for run in runs]),
            ("CPU (%)", [run.usage("cpu_percent") for run in runs]),
            (words.text("chart.memory"), [run.usage("memory_mb") for run in runs]),
        )
        if any(values)
    ]
    measures = _measures_of(runs)
    events = [(run, kind, each) for run in runs for kind, each in run.events().items()]
    scraped = list(dict.fromkeys(name for run in runs for name in run.scraped()))[:_MOST_SCRAPED]
    strips = [0.26 * len(each) for each in (lanes, events) if each]
    heights = [*strips, 1.7] + [2.6] * timed
    heights += [1.3] * len(measures) + [1.1] * len(levels) + [1.1] * len(scraped)
    figure.set_size_inches(_WIDTH, sum(heights) + 0.8)
    rows = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    charts = list(rows[len(strips) :])
    end = max(run.edges[-1] for run in runs) or 1
    _rates(charts[0], runs, words)
    if timed:
        _latencies(charts[1], runs, words)
    for axes, name in zip(charts[1 + timed :], measures, strict=False):
        _measure(axes, runs, name, words)
    for axes, (label, values) in zip(charts[1 + timed + len(measures) :], levels, strict=False):
        _level(axes, runs, values, label, words)
    for axes, name in zip(charts[len(charts) - len(scraped) :], scraped, strict=True):
        _scraped(axes, runs, name)
    if events:
        _events(rows[len(strips) - 1], charts, events, end, words)
    if lanes:
        _lanes(rows[0], charts, lanes, end, words)
    # Two runs are laid over each other from their loads' starts. One has its run's own clock.
    _time_axis(charts[-1], runs[0].load.start_s if len(runs) == 1 else 0, end, words)
    figure.align_ylabels(charts)


def percentile_curve(figure: Figure, runs: Sequence[Series], words: Wording) -> None:
    """Latency against the percentile, on a scale that gives each further 9 the same room."""
    figure.set_size_inches(_WIDTH, 2.9)
    axes = figure.subplots()
    for run in runs:
        shares, values = zip(*curve_of(run.load), strict=True)
        nines = [-math.log10(1 - share) for share in shares]
        marker = "o" if len(shares) < 10 else ""
        axes.plot(nines, values, marker=marker, label=run.side, **_look(run, _BLUE))
    reach = axes.get_xlim()[1]
    marks = [(0, "0"), (math.log10(2), "50"), (1, "90"), (2, "99")]
    marks += [(nines, f"99.{'9' * (nines - 2)}") for nines in range(3, 7)]
    axes.set_xticks(*zip(*(mark for mark in marks if mark[0] <= reach), strict=True))
    axes.set_xlim(left=0)
    axes.grid(axis="x")
    axes.set_xlabel(words.text("chart.percentile"))
    _latency_axis(axes, words)
    if len(runs) > 1:
        _legend(axes)


def against_throughput(figure: Figure, runs: Sequence[Series], words: Wording) -> None:
    """The latencies of a sweep's levels, or of a search's trials, over what succeeded."""
    figure.set_size_inches(_WIDTH, 4)
    axes = figure.subplots()
    for run in runs:
        levels = levels_of(run.load)
        for key in ("p95_ms", "p50_ms"):
            axes.plot(
                [each.ok_rps for each in levels],
                [getattr(each, key) for each in levels],
                marker="o",
                label=_named(run, key.removesuffix("_ms")),
                **_look(run, _LATENCIES[key]),
            )
        for each in levels:
            _mark_level(axes, each, words, is_swept=bool(run.load.sweep))
    axes.set_xlim(0, axes.dataLim.intervalx[1] * 1.08 or 1)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, words.language)))
    axes.set_xlabel(words.text("chart.throughput"))
    _latency_axis(axes, words)
    _legend(axes)


def _mark_level(axes: Axes, level: Level, words: Wording, *, is_swept: bool) -> None:
    """A level that failed is red. Trials lie too close together for each to have its label."""
    place, label = (level.ok_rps, level.p95_ms), number(level.level, words.language)
    if not level.held:
        axes.scatter(*place, color=_RED, zorder=3)
    if level.is_found:
        label = f"{words.text('label.knee' if is_swept else 'label.capacity')} {label}"
        axes.scatter(*place, s=170, facecolors="none", edgecolors=_INK, zorder=3)
    if level.is_found or is_swept:
        axes.annotate(label, place, xytext=(-7, 7), textcoords="offset points", ha="right")


def curve_of(load: LoadResult) -> list[tuple[float, float]]:
    """(share, ms), as far into the tail as there were requests."""
    if not load.buckets:
        named = {0: load.min_ms, 0.5: load.p50_ms, 0.9: load.p90_ms, 0.95: load.p95_ms}
        named |= {0.99: load.p99_ms, 0.999: load.p999_ms}
        return [(share, value) for share, value in named.items() if value]
    histogram = Histogram.of_buckets(load.buckets)
    tail = min(math.log10(max(histogram.count, 2)), 6)
    shares = [1 - 10 ** (-tail * step / 240) for step in range(241)]
    return list(zip(shares, histogram.percentiles(*(100 * each for each in shares)), strict=False))


def _rates(axes: Axes, runs: Sequence[Series], words: Wording) -> None:
    for run in runs:
        if (run.load.profile or {}).get("shape") not in ("max", "users"):
            label = _named(run, words.text("chart.asked"))
            grey = _RULE if run.side == "a" else _ASKED
            _line(axes, run, run.rate("sent", "missed"), label, color=grey, linewidth=6, zorder=1.5)
        _line(
            axes,
            run,
            run.achieved(),
            _named(run, words.text("chart.achieved")),
            **_look(run, _BLUE),
        )
        if run.load.failed:
            _line(
                axes,
                run,
                run.rate("failed"),
                _named(run, words.text("outcome.failed")),
                **_look(run, _RED),
            )
    axes.set_ylim(0, axes.get_ylim()[1] * 1.1)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, words.language)))
    axes.set_ylabel(words.text("chart.rate"))
    _legend(axes)


def _level(
    axes: Axes, runs: Sequence[Series], values: list[list[float]], label: str, words: Wording
) -> None:
    """A small chart of one quantity, such as the users under way."""
    for run, its_values in zip(runs, values, strict=True):
        if its_values:
            _line(axes, run, its_values, run.side, **_look(run, _TEAL))
    axes.set_ylim(0, axes.get_ylim()[1] * 1.15)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, words.language)))
    axes.set_ylabel(label)


def _scraped(axes: Axes, runs: Sequence[Series], name: str) -> None:
    """A small chart of one of the target's own series. Its name is too long for the axis."""
    for run in runs:
        if values := run.scraped().get(name):
            _line(axes, run, values, run.side, **_look(run, _PURPLE))
    axes.axhline(0, color=_RULE, linewidth=0.8, zorder=0)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.4g}"))
    axes.set_title(cut(printable(name), 110), loc="left", fontsize="medium", pad=2)


def _events(
    strip: Axes,
    charts: list[Axes],
    kinds: list[tuple[Series, str, list[Stretch]]],
    end: float,
    words: Wording,
) -> None:
    """A row of bars for each kind, and dotted lines down the charts at the times of trouble."""
    for level, (_, kind, stretches) in enumerate(kinds):
        colour = _EVENT_COLOURS.get(kind, _PURPLE)
        spans = _spans(stretches, {kind: colour}, end)[colour]
        strip.broken_barh(spans, (level - 0.3, 0.6), color=colour, alpha=0.7, linewidth=0)
        edges = [edge for start, width in spans for edge in (start, start + width)]
        for axes in charts if kind not in ("drift", "recovered") and len(spans) <= 10 else ():
            across = axes.get_xaxis_transform()
            axes.vlines(edges, 0, 1, transform=across, colors=colour, linewidth=0.8, linestyles=":")
    _name_strip(strip, [_named(run, words.text(f"chart.{kind}")) for run, kind, _ in kinds])


def _name_strip(strip: Axes, names: list[str]) -> None:
    strip.set_yticks(range(len(names)), [cut(printable(name), 14) for name in names])
    strip.set_ylim(len(names) - 0.5, -0.5)
    strip.tick_params(length=0)
    strip.grid(False)
    strip.spines[:].set_visible(False)


def _measures_of(runs: Sequence[Series]) -> list[str]:
    """The series that have values, and of those first the ones that a threshold judges."""
    found = (each for run in runs for each in series_of(run.load).items())
    names = dict.fromkeys(name for name, rows in found if any(row.count for row in rows))
    judged = {".".join(path_to(each.metric)[:-1]) for run in runs for each in run.load.thresholds}
    return sorted(names, key=lambda name: name not in judged)[:_MOST_MEASURES]


def _measure(axes: Axes, runs: Sequence[Series], name: str, words: Wording) -> None:
    """A small chart of a user's metric or of a stream's time. It may go below 0."""
    for run in runs:
        for statistic, colour in (("p95", _TEAL), ("p50", _BLUE)):
            if values := run.measure(name, statistic):
                _line(axes, run, values, _named(run, statistic), **_look(run, colour))
    axes.axhline(0, color=_RULE, linewidth=0.8, zorder=0)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, words.language)))
    unit = "" if name.startswith("metrics.") else " (ms)"
    axes.set_ylabel(cut(name.rpartition(".")[2], 16) + unit)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _latencies(axes: Axes, runs: Sequence[Series], words: Wording) -> None:
    for run in runs:
        detailed = any(row.p50_ms for row in run.load.seconds)
        for key, colour in (_LATENCIES if detailed else {"mean_ms": _BLUE}).items():
            if key != "p95_ms" or len(runs) == 1:  # Six lines are too many to tell apart.
                label = _named(run, key.removesuffix("_ms"))
                _line(axes, run, run.latency(key), label, **_look(run, colour))
    _latency_axis(axes, words)
    _legend(axes)


def _lanes(
    strip: Axes,
    charts: list[Axes],
    lanes: list[tuple[str, list[Stretch]]],
    end: float,
    words: Wording,
) -> None:
    """A labelled bar for each relay and emulator, whose faults also shade the charts below."""
    colours: dict[str | None, str] = {CLEAN: _RULE, None: _RED}
    tints = itertools.cycle(_TINTS)
    keys: dict[str, str] = {}
    explained = {_RULE}
    for level, (_, stretches) in enumerate(lanes):
        for each in stretches:
            if each.label not in colours:
                colours[each.label] = next(tints)
            colour, label = colours[each.label], printable(each.label or words.text("chart.outage"))
            keys.setdefault(colour, cut(label, 16))
            room = int((each.end - each.start) / end * _CHARACTERS)
            if room >= 4:
                explained.add(colour)
                middle = (each.start + each.end) / 2
                strip.text(middle, level, cut(label, room), ha="center", va="center")
        for colour, spans in _spans(stretches, colours, end).items():
            strip.broken_barh(spans, (level - 0.42, 0.84), color=colour, alpha=0.55, linewidth=0)
            for axes in charts if colour != _RULE else ():
                across = axes.get_xaxis_transform()
                limits = axes.get_ylim()
                axes.broken_barh(
                    spans, (0, 1), transform=across, color=colour, alpha=0.14, linewidth=0, zorder=0
                )
                axes.set_ylim(limits)
    # What was nowhere wide enough for its label goes into the legend.
    narrow = [Patch(color=c, alpha=0.55, label=keys[c]) for c in keys if c not in explained]
    _legend(charts[0], *narrow)
    _name_strip(strip, [name for name, _ in lanes])


def _spans(
    stretches: list[Stretch], colours: dict[str | None, str], end: float
) -> dict[str, list[tuple[float, float]]]:
    """(start, width) by colour. None is too thin to see, and those that nearly touch are joined."""
    least = end / 400
    spans: dict[str, list[tuple[float, float]]] = {}
    for each in stretches:
        same, start = spans.setdefault(colours[each.label], []), each.start
        if same and start - sum(same[-1]) < least:
            start = same.pop()[0]
        same.append((start, max(each.end - start, least)))
    return spans


def _line(axes: Axes, run: Series, values: list[float], label: str, **look: Any) -> None:
    """Each value holds for its whole second, so it is drawn as a step."""
    axes.plot(
        run.edges,
        [*values, *values[-1:]] or [math.nan],
        drawstyle="steps-post",
        label=label,
        **look,
    )


def _look(run: Series, colour: str) -> dict[str, Any]:
    before = {"linestyle": (0, (3, 1.5)), "alpha": 0.6} if run.side == "a" else {}
    return {"color": colour, "linewidth": 1.7 if len(run.points) < 150 else 1, **before}


def _named(run: Series, label: str) -> str:
    return f"{run.side}: {label}" if run.side else label


def _legend(axes: Axes, *more: Patch) -> None:
    axes.legend(handles=[*axes.get_lines(), *more], loc="upper left", bbox_to_anchor=(1, 1))


def _latency_axis(axes: Axes, words: Wording) -> None:
    low, high = axes.dataLim.intervaly
    if high > 20 * low:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 2000 * low else (1,)))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_ylim(low / 1.4, high * 1.4)
    else:
        axes.set_ylim(0, high * 1.12)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, words.language)))
    axes.set_ylabel(words.text("chart.latency"))


def _time_axis(axes: Axes, start_s: float, end: float, words: Wording) -> None:
    """The data counts from the load's start, which is labelled as `start_s`."""
    unit, seconds = ("h", 3600) if end > 4 * 3600 else ("min", 60) if end > 600 else ("s", 1)
    steps = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60)
    step = next((each for each in steps if end / seconds / each <= 12), end / seconds / 10)
    axes.xaxis.set_major_locator(MultipleLocator(step * seconds, offset=-start_s))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda value, _: number(round(value + start_s, 6) / seconds))
    )
    axes.set_xlim(0, end)
    axes.set_xlabel(words.text("chart.run_time" if start_s else "chart.time", unit=unit))
