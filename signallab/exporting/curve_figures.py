"""The figures of latency against something other than time."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from signallab.exporting.figures import COLOURS, is_narrow, latency_axis, legend, look, numbers_in
from signallab.exporting.levels import Level, levels_of
from signallab.exporting.panels import LATENCY_COLOURS
from signallab.exporting.plotted import PlottedLoad
from signallab.load.histogram import Histogram
from signallab.results.loads import LoadResult
from signallab.wording import Wording
from signallab.wording.numbers import in_language, number


def percentile_curve(figure: Figure, plots: Sequence[PlottedLoad], words: Wording) -> None:
    """Latency against the percentile, on a scale that gives each further 9 the same room."""
    figure.set_figheight(2.9)
    axes = figure.subplots()
    for plot in plots:
        shares, values = zip(*curve_of(plot.load), strict=True)
        nines = [-math.log10(1 - share) for share in shares]
        marker = "o" if len(shares) < 10 else ""
        axes.plot(nines, values, marker=marker, label=plot.side, **look(plot, "blue"))
    reach = axes.get_xlim()[1]
    marks = [(0, "0"), (math.log10(2), "50"), (1, "90"), (2, "99")]
    marks += [
        (nines, in_language(f"99.{'9' * (nines - 2)}", words.language)) for nines in range(3, 7)
    ]
    axes.set_xticks(*zip(*(mark for mark in marks if mark[0] <= reach), strict=True))
    if is_narrow(axes) and reach > 4:
        axes.tick_params("x", labelrotation=90)
    axes.set_xlim(left=0)
    axes.grid(axis="x")
    axes.set_xlabel(words.text("chart.percentile"))
    latency_axis(axes, words)
    if len(plots) > 1:
        legend(axes)


def against_throughput(figure: Figure, plots: Sequence[PlottedLoad], words: Wording) -> None:
    """The latencies of a sweep's levels, or of a search's trials, over what succeeded."""
    figure.set_figheight(4)
    axes = figure.subplots()
    for plot in plots:
        levels = levels_of(plot.load)
        for name in ("p95", "p50"):
            axes.plot(
                [each.ok_rps for each in levels],
                [getattr(each, f"{name}_ms") for each in levels],
                marker="o",
                label=plot.named(name),
                **look(plot, LATENCY_COLOURS[name]),
            )
        for each in levels:
            _mark_level(axes, each, words, is_swept=bool(plot.load.sweep))
    axes.set_xlim(0, axes.dataLim.intervalx[1] * 1.08 or 1)
    axes.xaxis.set_major_formatter(numbers_in(words))
    axes.set_xlabel(words.text("chart.throughput"))
    latency_axis(axes, words)
    legend(axes)


def _mark_level(axes: Axes, level: Level, words: Wording, *, is_swept: bool) -> None:
    """A level that failed is red. Trials lie too close together for each to have its label."""
    place, label = (level.ok_rps, level.p95_ms), number(level.level, words.language)
    if not level.held:
        axes.scatter(*place, color=COLOURS["red"], zorder=3)
    if level.is_found:
        label = f"{words.text('label.knee' if is_swept else 'label.capacity')} {label}"
        axes.scatter(*place, s=170, facecolors="none", edgecolors=COLOURS["ink"], zorder=3)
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
