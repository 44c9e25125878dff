"""A stored run with events, as a model and the reports tell it."""

import pytest
from msgspec.structs import asdict, replace

from mcp_front.results import result_of
from mcp_front.tools.outcomes import outcome_of
from signallab.exporting.markdown import runs_markdown
from signallab.exporting.page import page_html
from signallab.results.load_events import EventSample, Lead, LoadEvent, Scraped, ScrapedSeries
from signallab.results.series import Latencies
from signallab.wording import wording
from supervisor.runs import result_of as run_result
from tests.made_up_runs import latencies, load_of, report_of

EVENTS = [
    LoadEvent(kind="outage", from_s=2, to_s=4, node="db"),
    LoadEvent(
        kind="slow",
        from_s=2.04,
        to_s=6.5,
        steps=["pay", "<b>"],
        metric="p50_ms",
        before=12,
        value=1480,
        requests=225,
        sample=EventSample(at_s=3, request="POST /pay", status="200", ms=1900, trace_id="ab12"),
        moved=[Lead("db_queue", 1, 40)],
    ),
    LoadEvent(kind="recovered", from_s=4, to_s=6.5, node="db", recovery_ms=2500),
]
TOLD = [
    "From 2 s to 4 s, the emulator “db” was down.",
    "From 2 s to 6.5 s, answers were slow: p50_ms rose from 12 to 1,480 (requests: 225). "
    "Steps, the worst first: pay, <b>. For example: POST /pay → 200, 1,900 ms, trace_id ab12. "
    "Moved with it (a lead, not a cause): db_queue 1 → 40.",
    "Recovered at 6.5 s, 2.5 s after the fault of “db” ended.",
]


def eventful_load():
    plain = load_of(latencies(1, 10))
    series = ScrapedSeries("db_queue", [1, None, 40, *[1] * (len(plain.seconds) - 3)])
    scraped = Scraped(url="", scrapes=10, failed=1, series=9, moved=[series])
    return replace(plain, events=EVENTS, scraped=scraped)


@pytest.fixture
def load():
    return eventful_load()


def for_a_model(load):
    return result_of(outcome_of(run_result(report_of(load)), wording()), wording())


def test_events_lead_the_text_for_a_model(load):
    result = for_a_model(load)
    lines = result["content"][0]["text"].splitlines()
    assert lines[1:5] == ["load: What happened", *(f"- {each}" for each in TOLD)]
    assert [each["kind"] for each in result["structuredContent"]["events"]] == [
        each.kind for each in EVENTS
    ]


def test_the_text_drops_percentiles_that_repeat_the_loads_own(load):
    own = Latencies(**{key: getattr(load, key) for key in Latencies.__struct_fields__})
    later = Latencies(**asdict(own) | {"max_ms": 2 * own.max_ms})
    text = for_a_model(replace(load, successful=own, corrected=later))["content"][0]["text"]
    assert '"same_latencies":["successful"]' in text
    assert '"corrected":{' in text and '"successful":{' not in text


def test_the_reports_tell_them_and_draw_what_moved(load):
    runs = [("a.json", report_of(load))]
    html = page_html(runs, wording())
    assert f"<li>{TOLD[1].replace('<b>', '&lt;b&gt;')}</li>" in html
    assert all(f">{label}</text>" in html for label in ("slow", "recovered", "db_queue"))
    assert f"- {TOLD[2]}\n" in runs_markdown(runs, wording(), None)
