"""A run as the page draws it: worded, and with each load's charts in place of its rows."""

from typing import Any

from msgspec.structs import replace

from http_front.worded import worded
from signallab.exporting.panels import panels_of, strips_of
from signallab.exporting.plotted import PlottedLoad
from signallab.exporting.progress import may_end_early, seconds_left
from signallab.results.runs import RunResult, StepEvent
from signallab.wording import Wording


def charted(run: RunResult, words: Wording) -> dict[str, Any]:
    """`charts` has an entry for each load, by its node. One under way also has its time left."""
    charts = {}
    for node, step in {step.node_id: step for step in run.steps if step.load}.items():
        is_live = run.outcome == "running" and step.state == "load"
        plot = PlottedLoad.of(run, node, is_live=is_live)
        charts[node] = {
            "edges": plot.edges,
            "panels": panels_of(plot, words),
            "strips": strips_of([plot], words),
            "left_s": seconds_left(plot.load) if is_live else None,
            "may_end_early": may_end_early(plot.load),
        }
    fields: dict[str, Any] = worded(replace(run, steps=list(map(_without_rows, run.steps))), words)
    return fields | {"charts": charts}


def _without_rows(step: StepEvent) -> StepEvent:
    if not step.load:
        return step
    return replace(step, load=replace(step.load.without_lists(), failures=step.load.failures))
