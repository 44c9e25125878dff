import io
import json
import re

import msgspec
import numpy as np
import pytest
from matplotlib.image import imread

from signallab.commands.runs import ExperimentRun, RunReport
from signallab.comparison.judging import compare
from signallab.comparison.sides import Measured
from signallab.errors import LabError
from signallab.exporting.chart import chart_png
from signallab.exporting.page import page_html
from signallab.exporting.plotted import MarkedSpan, PlottedLoad
from signallab.library import bundle
from signallab.problems import problem
from signallab.results.loads import CapacityResult, LoadResult, Trial
from signallab.results.runs import Report, StepEvent
from signallab.results.series import Second
from signallab.results.services import Downtime, EmulatorCounts, EmulatorRecord, Phase, RelayRecord
from signallab.wording import wording
from tests.engines import fixed_port
from tests.made_up_runs import STARTED_MS, as_signal_lab_wrote_it, latencies, load_of, report_of
from tests.signallab.exporting.browser import open_page

SCRIPT = "<script>document.body.remove()</script>"
#: The first fault's tint, over white.
SHADE = np.array([254, 242, 224]) / 255


def page(*reports):
    runs = [("run.json", report) for report in reports]
    sides = [[Measured.of(*run)] for run in runs]
    return page_html(runs, wording(), compare(*sides) if runs[1:] else None)


def shaded(picture):
    """The columns of pixels that a fault shades."""
    pixels = imread(picture)[..., :3]
    return np.flatnonzero((abs(pixels - SHADE) < 0.01).all(axis=2).sum(axis=0) > 200)


def relay(*phases, node="link"):
    return RelayRecord(
        node=node,
        listen="",
        target="",
        opened_ms=STARTED_MS - 500,
        counts={},
        phases=[Phase(*each, {}) for each in phases],
    )


def emulator(*outages):
    down = [Downtime(STARTED_MS + start, STARTED_MS + end) for start, end in outages]
    return EmulatorRecord("api", "API", "http", "", EmulatorCounts(0, 0, 0), down)


def test_load_under_faults_in_a_browser(engine, tmp_path):
    text = json.dumps(bundle.template("load-under-faults"))
    for port in ("18110", "18111"):
        text = text.replace(port, str(fixed_port()))
    result = engine.call(ExperimentRun(json.loads(text) | {"name": SCRIPT}))
    path = tmp_path / "report.html"
    path.write_text(page(engine.call(RunReport(result.name))))

    shown = open_page(path, tmp_path / "report.png")

    assert "<h1>&lt;script&gt;document.body.remove()&lt;/script&gt;" in shown
    assert "<script" not in shown
    labels = set(re.findall(r">([^<>]+)</text>", shown))
    assert {"degraded", "Latency (ms)", "Rate (requests/s)", "Percentile (%)"} < labels
    assert "Time since the run began (s)" in labels
    assert not re.findall(r"\bsrc=|@import|url\((?!#)|href=\"(?!#)", shown)
    columns = shaded(tmp_path / "report.png")
    assert len(columns) > 200 and columns.min() > 200  # A wide band, after the clean phase.


def test_phases_and_outages_are_placed_on_the_loads_own_time():
    report = report_of(
        load_of(latencies(1)),
        impairments=[relay(("early", 0, 400), ("clean", 400, 4500), ("4g", 4500, 99_000))],
        emulators=[emulator((2000, 3000))],
    )
    assert PlottedLoad.of(report, "load").lanes == {
        "link": [MarkedSpan("clean", 0, 4), MarkedSpan("4g", 4, 10)],
        "api": [MarkedSpan(None, 2, 3)],
    }


def test_the_png_shades_a_fault_and_nothing_else():
    load = load_of(latencies(1))
    faulty = report_of(load, impairments=[relay(("clean", 0, 8000), ("4g", 8000, 10_500))])
    columns = shaded(io.BytesIO(chart_png(faulty, wording())))
    assert 150 < len(columns) < 250 and columns.min() > 600
    assert not len(shaded(io.BytesIO(chart_png(report_of(load), wording()))))
    with pytest.raises(LabError, match="no load"):
        chart_png(report_of(), wording())


def test_text_from_anywhere_stays_text():
    text = f"$x^$ 遅い\0{SCRIPT}"
    load = load_of(latencies(1), target=text, statuses={text: 1}, profile={text: text})
    report = report_of(
        loads={text: load},
        experiment=text,
        params={text: text},
        error=problem("runs.not_found", name=text),
        impairments=[relay((text, 0, 9000), node=text)],
    )
    html = page(report, report)
    assert "<script" not in html
    assert "$x^$ 遅い\\x00&lt;script&gt;" in html
    assert chart_png(report, wording()).startswith(b"\x89PNG")


def test_a_pair_is_overlaid_also_with_one_of_signal_labs_own():
    old = msgspec.convert(as_signal_lab_wrote_it(report_of(load_of(latencies(1))), 3), Report)
    html = page(old, report_of(load_of(latencies(2, 15))))
    assert {"a: mean", "b: p99", "a: achieved"} < set(re.findall(r">([^<>]+)</text>", html))
    assert "Regression: load mean_ms" in html


@pytest.mark.parametrize(
    ("load", "said"),
    [
        (None, "Steps"),
        (LoadResult(), "error_rate"),
        (LoadResult(duration_ms=2000, missed=9, seconds=[Second(missed=9), Second()]), "asked"),
        (LoadResult(sent=9, rps=90, duration_ms=100, seconds=[Second(sent=9)]), "achieved"),
        (
            LoadResult(capacity=CapacityResult(800, "max_rate", [Trial(800, True, 1, 2, 0, 0)])),
            "≥ 800",
        ),
    ],
)
def test_runs_with_little_to_show_still_have_a_page(load, said):
    assert said in page(report_of(load))


def test_a_failure_among_many_steps_is_kept():
    steps = [StepEvent(node_id="ping", state="passed", detail=f"#{n}") for n in range(5000)]
    steps[2500].state = "failed"
    html = page(report_of(steps=steps))
    assert all(text in html for text in ("#0<", "#2500<", "#4999<", "this page: 4800."))
