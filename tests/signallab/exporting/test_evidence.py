"""What the chart and the page show of overload, failures and journeys."""

import math
import re

import pytest

from signallab.exporting.plotted import PlottedLoad
from signallab.exporting.progress import may_end_early, seconds_left
from signallab.problems import problem
from signallab.results.loads import (
    Delivery,
    LoadResult,
    Passes,
    Phases,
    ThresholdResult,
    Usage,
    Watched,
)
from signallab.results.samples import Failure, Sample, SlowRequest
from signallab.results.series import Latencies, Second, StepResult, StreamResult
from tests.made_up_runs import latencies, load_of, report_of
from tests.signallab.exporting.test_page import SCRIPT, page


def drawn(rows, sending_s, duration_s):
    sent = sum(row.sent for row in rows)
    load = LoadResult(
        sent=sent,
        rps=sent / duration_s,
        offered_rps=sent / sending_s,
        duration_ms=duration_s * 1000,
        seconds=rows,
    )
    return PlottedLoad.of(report_of(load), "load")


def test_a_saturated_target_is_drawn_at_the_rate_it_answered():
    rows = (
        [Second(sent=600, answered=180)] * 2 + [Second(answered=180)] * 4 + [Second(answered=120)]
    )
    series = drawn(rows, 2, 6 + 2 / 3)
    assert series.achieved() == pytest.approx([180] * 7)
    assert series.rate("sent")[:2] == [600, 600]
    assert all(map(math.isnan, series.rate("sent")[2:]))


def test_the_last_few_answers_are_not_drawn_as_a_dip():
    series = drawn(
        [Second(sent=100, answered=99), Second(100, answered=100), Second(answered=1)], 2, 2.01
    )
    assert (series.edges, series.achieved()) == ([0, 1, 2], [99, 100])


def test_a_report_without_answered_draws_what_was_sent():
    assert PlottedLoad.of(report_of(load_of(latencies(1))), "load").achieved() == [300] * 10


@pytest.mark.parametrize(
    ("more", "asked"),
    [
        ({"planned": 500}, [5, 15, 25, 35]),
        ({"planned": 50}, [5, 15, 25, 5]),  # A count ends it early.
        ({"planned": 20, "journeys": Passes()}, [5, 15, math.nan, math.nan]),
    ],
)
def test_requests_that_are_under_way_were_asked_for_too(more, asked):
    load = LoadResult(
        sent=20,
        offered_rps=20 / 4.2,
        duration_ms=4200,
        profile={"shape": "ramp", "from": 0, "to": 100, "duration_ms": 10_000},
        seconds=[Second(sent=sent, answered=0) for sent in (5, 15, 0, 0, 0)],
        unanswered_ages=Latencies(max_ms=2100),
        **more,
    )
    plot = PlottedLoad.of(report_of(load), "load", is_live=True)
    assert plot.asked() == pytest.approx(asked, nan_ok=True)
    assert (seconds_left(load), may_end_early(load)) == (5.8, more["planned"] < 500)


def test_a_replay_has_a_time_left_although_its_result_lacks_the_log():
    profile = {"shape": "replay", "file": "access.log", "speed": 1, "duration_ms": 9000}
    assert seconds_left(LoadResult(profile=profile, duration_ms=2000)) == 7
    assert seconds_left(LoadResult()) is None


def full_load(text):
    """A journey with every kind of evidence, and `text` wherever a user or a target has a say."""
    sample = Sample(count=7, first_s=2.5, last_s=4, request=text, headers=[(text, text)], body=text)
    check = Sample(
        count=1, first_s=3, last_s=3, request="GET /", error=problem("runs.not_found", name=text)
    )
    load = load_of(
        latencies(1),
        failed=1,
        offered_rps=612,
        limited_by="target",
        profile={"shape": "users", "stages": [{"to": 5, "duration_ms": 10_000}]},
        successful=Latencies(p95_ms=71.5),
        thresholds=[ThresholdResult("p95_ms", "lt", 300, 20, True, text)],
        failures=[
            Failure(
                status="500", step=text, count=8, first_s=2.5, last_s=4, samples=[sample, check]
            )
        ],
        slowest=[
            SlowRequest(ms=912, at_s=1.25, status="200", request=text, headers=[("id", "r9")])
        ],
        phases=Phases(connections=33, connect=Latencies(p50_ms=0.42)),
        watched=Watched(pid=77, name=text, cpu_s=1, peak_memory_mb=64, seconds=[Usage(9, 64)] * 9),
        cpu_us_per_request=333,
        steps=[StepResult(step=text, sent=2468)],
        stream=StreamResult(events=80, events_per_s=8, first_event=Latencies(p50_ms=147)),
        delivery=Delivery(
            expected=5000, delivered=4990, lost=10, loss_rate=0.2, duplicated=0, unconfirmed=0
        ),
        journeys=Passes(started=1357),
    )
    for row in load.seconds:
        row.users, row.answered = 5, row.sent
    return load


def test_the_page_shows_the_evidence_as_text():
    html = page(report_of(full_load(SCRIPT)))
    shown = {text.strip() for text in re.findall(r">([^<>]+)<", html)}
    assert {"612", "71.5", "912", "1.250", "id: r9", "0.42", "333", "2,468", "1,357"} < shown
    assert {"limited by the target", "7 × · 2.5 – 4 s", "Connections opened: 33."} < shown
    assert {"events 80 · events_per_s 8", "147", "4,990"} < shown
    assert {"Users", "CPU (%)", "Memory (MB)"} < shown
    assert "asked" not in shown
    assert "<script" not in html
