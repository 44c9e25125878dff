import csv

import pytest

from signallab.comparison.judging import compare
from signallab.errors import LabError
from signallab.exporting import exported, format_of
from signallab.results.load_events import Scraped, ScrapedSeries
from signallab.results.metrics import MetricResult, MetricSecond
from signallab.results.series import Second, StepResult
from signallab.wording import wording
from tests.made_up_runs import latencies, load_of, report_of, side


def rows_of(step):
    steps = [StepResult(step=step, seconds=[Second(sent=4), Second(sent=5)], seconds_per_row=2)]
    content = exported(
        "csv", [("run", report_of(load_of(latencies(1, seconds=3), steps=steps)))], wording()
    )
    return list(csv.DictReader(content.decode("utf-8-sig").splitlines()))


def test_csv_has_a_row_for_each_second_and_step():
    assert [(row["step"], row["second"], row["sent"]) for row in rows_of("pay")] == [
        *(("", str(second), "300") for second in range(3)),
        ("pay", "0", "4"),
        ("pay", "2", "5"),
    ]


def test_csv_has_columns_for_named_metrics_and_scraped_series_in_the_loads_own_rows():
    depth = MetricResult(seconds=[MetricSecond(2, -1.5, -1, 4, 4), MetricSecond()])
    moved = [ScrapedSeries("queue", [None, 40])]
    load = load_of(
        latencies(1, seconds=2),
        metrics={"depth": depth},
        scraped=Scraped(url="", scrapes=2, failed=1, series=1, moved=moved),
        steps=[StepResult(step="pay", seconds=[Second(sent=4)])],
    )
    content = exported("csv", [("run", report_of(load))], wording())
    rows = csv.DictReader(content.decode("utf-8-sig").splitlines())
    wanted = ("step", "metrics.depth.count", "metrics.depth.mean", "scraped.queue")
    assert [[row[key] for key in wanted] for row in rows] == [
        ["", "2", "-1.5", ""],
        ["", "0", "", "40"],
        ["pay", "", "", ""],
    ]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("\t-1", "\\t-1"),
        ("a;+1", "a;'+1"),
        ("a-b", "a-b"),
    ],
)
def test_text_never_becomes_a_formula(text, cell):
    assert rows_of(text)[-1]["step"] == cell


def test_markdown_shows_a_users_text_as_text():
    a, b = (load_of(latencies(1, ms)) for ms in (10, 20))
    runs = [("run", report_of(b, experiment="<img src=x> [a](http://b)\n# @all"))]
    text = exported("md", runs, wording(), compare(side(a), side(b))).decode()
    assert text.startswith("## Regression: load p50_ms")
    assert r"## \<img src=x\> \[a\](http\://b)\\n\# @&#8203;all: passed" in text
    assert "| load | 3,000 | 0 | 0 | 300 |" in text


def test_the_ending_chooses_the_format():
    assert list(map(format_of, ("a.PNG", "a.csv", "a.md", "a.htm", "a"))) == [
        "png",
        "csv",
        "md",
        "html",
        "html",
    ]
    with pytest.raises(LabError, match="no load"):
        exported("csv", [("run", report_of())], wording())
