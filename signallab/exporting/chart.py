"""A run's main chart as a PNG."""

from signallab.errors import LabError
from signallab.exporting.levels import levels_of
from signallab.results.runs import RunRecord
from signallab.text import cut
from signallab.wording import Wording, wording

#: The one font that comes with matplotlib has no glyphs for these, or cannot join them.
_UNDRAWABLE = ("zh", "ja", "ko", "hi", "ar")


def chart_png(report: RunRecord, words: Wording) -> bytes:
    """Rates and latencies over time, of the first load that broke a threshold, else the first.

    For a sweep or a capacity search it is latency against throughput.
    """
    from signallab.exporting.curve_figures import against_throughput
    from signallab.exporting.figures import render
    from signallab.exporting.plotted import PlottedLoad
    from signallab.exporting.time_figure import timeline

    loads = {node: load for node, load in report.loads.items() if load.seconds}
    if not loads:
        raise LabError("report.no_load")
    node = min(loads, key=lambda node: all(each.held for each in loads[node].thresholds))
    return render(
        against_throughput if levels_of(loads[node]) else timeline,
        [PlottedLoad.of(report, node)],
        wording() if words.language in _UNDRAWABLE else words,
        "png",
        f"{cut(report.experiment, 60)} · {cut(node, 30)}",
    )
