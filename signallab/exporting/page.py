"""One self-contained HTML page for a run, or for a pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from signallab.comparison import gate_sentences, sentences
from signallab.exporting.levels import levels_of
from signallab.load import sentences as load_sentences
from signallab.load.events.sentences import event_lines
from signallab.load.sentences import sent_by
from signallab.results.comparisons import Comparison, StepComparison
from signallab.results.loads import LoadResult
from signallab.results.runs import RunRecord, StepEvent
from signallab.results.series import Latencies
from signallab.text import cut
from signallab.version import __version__
from signallab.wording import Wording, numbers

#: These keep a page small, however long its run.
MAX_CHARTED_LOADS = 6
MAX_LOADS = 50
MAX_ROWS = 200

STYLE = Path(__file__).with_name("report.css")


@dataclass(frozen=True)
class _Section:
    node: str
    loads: dict[str, LoadResult]
    comparison: StepComparison | None
    step_comparisons: list[StepComparison]
    charts: dict[str, dict[str, str]]


def page_html(
    runs: Sequence[tuple[str, RunRecord]], words: Wording, comparison: Comparison | None = None
) -> str:
    """`runs` has each run with its name: one, or the first of each side of the comparison."""
    import jinja2

    sides = dict(zip("ab" if len(runs) > 1 else [""], (run for _, run in runs), strict=True))
    compared = comparison.steps if comparison else []
    loads = {side: run.loads for side, run in sides.items()}
    nodes = list(dict.fromkeys(node for each in loads.values() for node in each))
    sections = [
        _Section(
            node,
            {side: each[node] for side, each in loads.items() if node in each},
            next((each for each in compared if each.node == node and not each.journey), None),
            [each for each in compared if each.journey == node and each.metrics],
            _charts(sides, node, words) if place < MAX_CHARTED_LOADS else {},
        )
        for place, node in enumerate(nodes[:MAX_LOADS])
    ]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    number = partial(numbers.number, language=words.language)
    environment.filters |= {"number": number, "cut": cut, "moment": _moment}
    environment.filters["exactly"] = lambda value: numbers.in_language(
        f"{value:.3f}", words.language
    )
    return environment.get_template("page.html").render(
        runs=[(side, name, run) for side, (name, run) in zip(sides, runs, strict=True)],
        comparison=comparison,
        sections=sections,
        loads_left_out=len(nodes) - len(sections),
        asked_of=_asked_of,
        latency_rows=_latency_rows,
        zip=zip,
        shown_steps=_shown_steps,
        max_rows=MAX_ROWS,
        sentences=sentences,
        sent_by=sent_by,
        event_lines=event_lines,
        gate_sentences=gate_sentences,
        load_sentences=load_sentences,
        words=words,
        t=words.text,
        version=__version__,
    )


def _charts(sides: dict[str, RunRecord], node: str, words: Wording) -> dict[str, dict[str, str]]:
    """By its caption's key, each chart as SVG for a wide screen and for a narrow one."""
    from signallab.exporting.curve_figures import against_throughput, curve_of, percentile_curve
    from signallab.exporting.figures import NARROW, WIDE, render, themed
    from signallab.exporting.plotted import PlottedLoad
    from signallab.exporting.time_figure import timeline

    plots = [PlottedLoad.of(run, node, side) for side, run in sides.items() if node in run.loads]
    charts: dict[str, dict[str, str]] = {}
    for caption, draw, drawable in (
        ("report.against_throughput", against_throughput, [p for p in plots if levels_of(p.load)]),
        ("report.over_time", timeline, [plot for plot in plots if plot.points]),
        ("report.percentiles", percentile_curve, [plot for plot in plots if curve_of(plot.load)]),
    ):
        for screen, width in (("wide", WIDE), ("narrow", NARROW)) if drawable else ():
            svg = render(draw, drawable, words, "svg", width=width).decode()
            charts.setdefault(caption, {})[screen] = themed(svg[svg.index("<svg") :])
    return charts


def _asked_of(load: LoadResult, words: Wording) -> list[str]:
    """The target, the shape and the slots, for a load's heading."""
    parts = [load.target] if load.target else []
    for key, value in (load.profile or {}).items():
        if isinstance(value, int | float):
            parts.append(f"{key} {numbers.number(value, words.language)}")
        elif isinstance(value, list):
            parts.append(f"{key} {len(value)}")
        elif value is not None:
            parts.append(str(value) if key == "shape" else f"{key} {value}")
    if load.concurrency:
        parts.append(f"concurrency {load.concurrency}")
    return list(map(cut, parts))


def _latency_rows(load: LoadResult, words: Wording) -> list[tuple[str, Latencies | None]]:
    rows = [
        (words.text("report.all_requests"), load),
        (words.text("report.successful"), load.successful),
        (words.text("label.corrected"), load.corrected),
    ]
    if load.phases:
        rows += [
            (words.text("report.connect"), load.phases.connect),
            ("TLS", load.phases.tls),
            (words.text("report.first_byte"), load.phases.first_byte),
        ]
    return rows


def _shown_steps(run: RunRecord) -> tuple[list[StepEvent], int]:
    """The steps that fit, failures first and then from both ends, and how many do not."""
    steps = [step for step in run.steps if step.state != "running"]
    order = sorted(
        range(len(steps)), key=lambda at: (steps[at].state != "failed", min(at, len(steps) - at))
    )
    kept = sorted(order[:MAX_ROWS])
    return [steps[at] for at in kept], len(steps) - len(kept) + run.steps_omitted


def _moment(unix_ms: int) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=unix_ms)
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
