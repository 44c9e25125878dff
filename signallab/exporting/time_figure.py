"""The figure of a load over time, or of two laid over each other."""

import math
from collections.abc import Sequence
from typing import Any, get_args

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MultipleLocator

from signallab.exporting.figures import COLOURS, is_narrow, latency_axis, legend, look, numbers_in
from signallab.exporting.panels import Kind, Line, Mark, Strip, panels_of, strips_of
from signallab.exporting.plotted import PlottedLoad
from signallab.text import cut, printable
from signallab.wording import Wording
from signallab.wording.numbers import number

#: Each kind of chart's height in inches, and how many of that kind are drawn.
_HEIGHTS = {"rate": 1.7, "latency": 2.6, "measure": 1.3, "usage": 1.1, "scraped": 1.1}
_MOST = {"measure": 6, "scraped": 4}
_MOST_FAULT_STRIPS = 8
_STRIP_HEIGHT = 0.26

_Lines = list[tuple[PlottedLoad, Line]]


def timeline(figure: Figure, plots: Sequence[PlottedLoad], words: Wording) -> None:
    """Faults and events, rates, latencies, other measures, users and what the target used."""
    panels = _overlaid(plots, words)
    strips = strips_of(list(plots), words)
    faults = [each for each in strips if each.is_fault][:_MOST_FAULT_STRIPS]
    strips = faults + [each for each in strips if not each.is_fault]
    heights = [_STRIP_HEIGHT * len(strips)] * bool(strips) + [_HEIGHTS[kind] for kind, _ in panels]
    rows = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    charts = list(rows[bool(strips) :])
    for_legends = 0.3 * len(panels) * len(plots) * is_narrow(charts[0])
    figure.set_figheight(sum(heights) + 0.8 + for_legends)
    end = max(plot.edges[-1] for plot in plots) or 1
    for axes, ((kind, title), lines) in zip(charts, panels.items(), strict=True):
        _panel(axes, kind, title, lines, words)
    if strips:
        _strips(rows[0], charts, strips, end)
    # Two runs are laid over each other from their loads' starts. One has its run's own clock.
    _time_axis(charts[-1], plots[0].load.start_s if len(plots) == 1 else 0, end, words)
    figure.align_ylabels(charts)


def _overlaid(plots: Sequence[PlottedLoad], words: Wording) -> dict[tuple[Kind, str], _Lines]:
    """The lines of all the loads, by the kind and the title of their chart."""
    found: dict[tuple[Kind, str], _Lines] = {("rate", words.text("chart.rate")): []}
    for plot in plots:
        for panel in panels_of(plot, words):
            # In a pair, six latencies would be too many to tell apart.
            left_out = "p95" if panel.kind == "latency" and len(plots) > 1 else None
            lines = found.setdefault((panel.kind, panel.title), [])
            lines += [(plot, line) for line in panel.lines if line.label != left_out]
    return {
        key: found[key]
        for kind in get_args(Kind)
        for key in [key for key in found if key[0] == kind][: _MOST.get(kind)]
    }


def _panel(axes: Axes, kind: Kind, title: str, lines: _Lines, words: Wording) -> None:
    for plot, line in lines:
        style: dict[str, Any] = look(plot, line.colour)
        if line.colour == "asked":
            grey = COLOURS["rule" if plot.side == "a" else "asked"]
            style = {"color": grey, "linewidth": 6, "zorder": 1.5}
        # Each value holds for its whole second, so it is drawn as a step.
        values = [*line.values, *line.values[-1:]] or [math.nan] * len(plot.edges)
        axes.plot(plot.edges, values, drawstyle="steps-post", label=plot.named(line.label), **style)
    axes.yaxis.set_major_formatter(numbers_in(words))
    if kind == "latency":
        latency_axis(axes, words)
    elif kind in ("rate", "usage"):
        axes.set_ylim(0, axes.get_ylim()[1] * 1.12)
        axes.set_ylabel(title)
    else:  # These may go below 0.
        axes.axhline(0, color=COLOURS["rule"], linewidth=0.8, zorder=0)
    if kind == "measure":
        axes.set_ylabel(cut(title, 21))
    if kind == "scraped":  # Such a name is too long for the axis.
        room = 36 if is_narrow(axes) else 110
        axes.set_title(cut(printable(title), room), loc="left", fontsize="medium", pad=2)
    elif kind != "usage" and lines:
        legend(axes)


def _strips(above: Axes, charts: list[Axes], strips: list[Strip], end: float) -> None:
    """A row of bars for each. Faults also shade the charts, and events rule dotted lines."""
    characters = 38 if is_narrow(above) else 130
    keys: dict[str, str] = {}
    explained = {"rule"}
    for level, strip in enumerate(strips):
        for mark in strip.marks if strip.is_fault else ():
            keys.setdefault(mark.colour, cut(printable(mark.label), 16))
            room = int((mark.end - mark.start) / end * characters)
            if room >= min(len(mark.label), 6):
                explained.add(mark.colour)
                middle = (mark.start + mark.end) / 2
                label = cut(printable(mark.label), room)
                above.text(middle, level, label, ha="center", va="center")
        for colour in dict.fromkeys(mark.colour for mark in strip.marks):
            marks = [mark for mark in strip.marks if mark.colour == colour]
            height = 0.84 if strip.is_fault else 0.6
            _bars(above, marks, (level - height / 2, height), alpha=0.55)
            for axes in charts if colour != "rule" else ():
                (_shade if strip.is_fault else _rule)(axes, marks)
    # What was nowhere wide enough for its label goes into the legend.
    narrow = [
        Patch(color=COLOURS[c], alpha=0.55, label=keys[c]) for c in keys if c not in explained
    ]
    if narrow:
        legend(charts[0], *narrow)
    above.set_yticks(range(len(strips)), [cut(printable(each.name), 14) for each in strips])
    above.set_ylim(len(strips) - 0.5, -0.5)
    above.tick_params(length=0)
    above.grid(False)
    above.spines[:].set_visible(False)


def _bars(axes: Axes, marks: list[Mark], upright: tuple[float, float], **style: Any) -> None:
    spans = [(mark.start, mark.end - mark.start) for mark in marks]
    axes.broken_barh(spans, upright, color=COLOURS[marks[0].colour], linewidth=0, **style)


def _shade(axes: Axes, marks: list[Mark]) -> None:
    limits = axes.get_ylim()
    _bars(axes, marks, (0, 1), transform=axes.get_xaxis_transform(), alpha=0.14, zorder=0)
    axes.set_ylim(limits)


def _rule(axes: Axes, marks: list[Mark]) -> None:
    if len(marks) <= 10:  # More would hide the chart.
        edges = [edge for mark in marks for edge in (mark.start, mark.end)]
        across, colour = axes.get_xaxis_transform(), COLOURS[marks[0].colour]
        axes.vlines(edges, 0, 1, transform=across, colors=colour, linewidth=0.8, linestyles=":")


def _time_axis(axes: Axes, start_s: float, end: float, words: Wording) -> None:
    """The data counts from the load's start, which is labelled as `start_s`."""
    unit, seconds = ("h", 3600) if end > 4 * 3600 else ("min", 60) if end > 600 else ("s", 1)
    steps, most = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120), 6 if is_narrow(axes) else 12
    step = next((each for each in steps if end / seconds / each <= most), end / seconds / most)
    axes.xaxis.set_major_locator(MultipleLocator(step * seconds, offset=-start_s))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda value, _: number(round(value + start_s, 6) / seconds, words.language))
    )
    axes.set_xlim(0, end)
    axes.set_xlabel(words.text("chart.run_time" if start_s else "chart.time", unit=unit))
