"""Stored runs: their list, their trend and their comparison."""

import re

from msgspec.structs import replace
from playwright.sync_api import expect

from signallab.problems import problem
from signallab.results.gates import Finding, GateResult
from signallab.results.loads import ThresholdResult
from signallab.wording import wording
from tests.http_front.page.using import (
    MARKUP,
    check_fit,
    check_view,
    german,
    on_screen_together,
    press,
    readout,
)
from tests.made_up_runs import STARTED_MS, latencies, load_of, report_of, store


def store_at(host, second, report):
    """Store a run as if it had begun this much later, and give its name."""
    started_ms = STARTED_MS + 1000 * second
    report = replace(report, started_ms=started_ms, ended_ms=started_ms + 900)
    return store(host.data_dir, f"run-{started_ms}-2.json", report).name


def test_the_list_refreshes_pages_back_and_keeps_its_place(page, host):
    page.goto("/#/runs?search=nIGHTLY")
    expect(page.get_by_text("Nothing matches.")).to_be_visible()
    load = load_of(latencies(1, seconds=2))
    names = [store_at(host, 1000 + n, report_of(load, experiment="Nightly")) for n in range(53)]
    rows, boxes = page.locator("tbody tr"), page.get_by_role("checkbox")
    expect(page.get_by_text("Only the newest 50 are shown.")).to_be_visible()
    press(page, "Show older runs")
    expect(rows).to_have_count(53)

    boxes.nth(51).check()
    boxes.nth(52).check()
    link = rows.nth(50).get_by_role("link", name="Nightly")
    link.focus()
    top = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.get_by_text(names[2])).to_be_visible()
    page.go_back()
    expect(link).to_be_focused()
    expect(page.get_by_text("before: 1, after: 1")).to_be_visible()
    assert page.evaluate("scrollY") == top > 1000

    questions = []
    page.on("dialog", lambda dialog: questions.append(dialog.message))
    page.get_by_role("button", name="Delete").press("Enter")
    expect(rows).to_have_count(51)
    assert re.findall(r"Nightly · Nov .*:(\d\d)\D*?$", questions[0], re.MULTILINE) == ["01", "00"]
    assert [(host.data_dir / "runs" / name).exists() for name in names[:3]] == [False, False, True]
    assert page.evaluate("scrollY") > top - 200
    expect(page.get_by_role("button", name="Delete")).to_be_focused()


def test_a_search_finds_what_rows_show_and_hidden_ticks_do_not_count(page, host):
    load = load_of(latencies(1, seconds=2))
    store_at(host, 2000, report_of(load, experiment="Straße 170000"))
    store_at(host, 2001, report_of(load, experiment="STRASSE", outcome="interrupted"))
    page.goto("/#/runs?search=straße")
    rows, search = page.locator("tbody tr"), page.get_by_role("searchbox")
    expect(rows).to_have_count(2)
    for box in page.get_by_role("checkbox").all():
        box.check()
    expect(page.get_by_role("button", name="Compare")).to_be_enabled()
    check_fit(page, "runs")

    search.fill("170000")  # Every run has this in its file's name.
    expect(rows).to_have_text([re.compile("Straße 170000")])
    expect(page.get_by_role("button", name="Compare")).to_be_disabled()
    search.fill("Interr")
    expect(rows.filter(has_text="STRASSE")).to_be_visible()
    expect(rows.filter(has_not_text="interrupted")).to_have_count(0)


def test_the_older_run_is_the_baseline_and_a_failed_one_shows_its_threshold(phone, page, host):
    broken = [ThresholdResult("p95_ms", "lt", 20.5, 24.5, False)]
    slower = load_of(latencies(1) * 1.478, thresholds=broken)
    before = store_at(host, 3000, report_of(load_of(latencies(1)), experiment="Checkout old"))
    cut_short = problem("load.cut_short", node="load", sent=7)
    crashed = store_at(
        host, 2999, report_of(load_of(latencies(2)), outcome="failed", error=cut_short)
    )
    after = store_at(host, 3001, report_of(slower, experiment="Checkout new", outcome="failed"))
    phone.goto("/#/runs?search=checkout")
    on_screen_together(phone.locator("tbody tr").last, "Checkout old", "300", "16,")
    for name in ("Checkout new", "Checkout old"):
        phone.get_by_role("checkbox", name=name).tap()
    check_view(phone, "runs")
    press(phone, german("page.compare"))

    expect(phone.locator("h1 .badge")).to_have_text(german("verdict.regression"))
    expect(phone.locator(".reason.failed")).to_contain_text(re.compile("p95_ms < 20,5.*24,5"))
    expect(phone.locator(".compared")).to_have_text(
        [
            re.compile(rf"Checkout old1\d.11.2023, .*:20{german('outcome.passed')}"),
            re.compile(rf"Checkout new1\d.11.2023, .*:21{german('outcome.failed')}"),
        ]
    )
    on_screen_together(phone.get_by_role("row", name="mean_ms"), "mean_ms", "+47,8 %", "…")
    check_view(phone, "compare")

    phone.go_back()
    for letter in ("b", "a"):  # The newer run is the first row.
        phone.get_by_role("button", name=letter, exact=True).last.tap()
    press(phone, german("page.compare"))
    expect(phone.locator("h1 .badge")).to_have_text(german("verdict.improvement"))

    page.goto(f"/#/compare?a={after}&b={before}")
    page.get_by_role("link", name="Swap the sides").click()
    expect(page.locator("h1")).to_have_text("Checkout new regression")
    download = page.get_by_role("link", name="Download HTML")
    expect(download).to_have_attribute("download", re.compile("^Checkout-new-comparison-2023-"))
    check_fit(page, "compare")
    page.goto(f"/#/compare?a={crashed}&b={before}")
    expect(page.locator(".reason.failed")).to_have_text(f"a {wording().problem(cut_short)}")


def test_a_trend_has_every_load_counts_only_successes_and_opens_its_runs(page, phone, host):
    good = load_of(latencies(1, seconds=2))
    refused = load_of(latencies(1, 0.2, seconds=2, rate=900), failed=900)
    loads = {f"load-{n}": good for n in range(1, 6)}
    first = store_at(host, 4000, report_of(loads=loads, experiment="Trendy"))
    page.goto("/#/runs?experiment=Trendy")
    expect(page.get_by_role("heading", name="Trend: load-5")).to_be_visible()
    failing = report_of(loads={"load-1": refused}, experiment="Trendy", outcome="failed")
    names = [first, store_at(host, 4007, failing)]

    section = page.locator("section", has_text="load-1").first
    rates = section.get_by_role("slider", name="Throughput")
    expect(rates.locator(".tick")).to_have_text([re.compile(":00$"), re.compile(":07$")])
    rates.press("End")
    expect(section.locator(".readout .key")).to_have_text(
        ["ok_rps 0", "ok_p95_ms –", "error_rate 100"]
    )
    check_fit(page, "trend")
    rates.press("ArrowLeft")
    rates.press("Enter")
    expect(page.get_by_text(names[0])).to_be_visible()
    page.go_back()
    expect(rates).to_be_focused()
    rates.click(position={"x": 800, "y": 60})
    expect(page.get_by_text(names[1])).to_be_visible()

    names = [store_at(host, n, report_of(good, experiment="Small")) for n in (4100, 4107)]
    phone.goto("/#/runs?experiment=Small")
    rates = phone.get_by_role("slider").first
    rates.tap(position={"x": 100, "y": 60})
    expect(readout(phone, german("chart.throughput")).first).to_contain_text("ok_rps 300")
    check_view(phone, "trend")
    rates.tap(position={"x": 100, "y": 60})
    expect(phone.get_by_text(names[0])).to_be_visible()


def test_a_stored_gate_is_listed_by_its_verdict_and_shows_its_findings(phone, host):
    found = Finding(node=MARKUP, metric="p50_ms", a=53, b=1003, change=1792, verdict="regression")
    facts = {"tolerance": 5, "rounds": 6, "seconds": 11, "warnings": [problem("gate.no_pass")]}
    gate = GateResult(verdict="regression", findings=[found], **facts)
    report = report_of(experiment="Gated", outcome="failed", gate=gate)
    store(host.data_dir, "gate-5-0.json", report)
    phone.goto(f"/#/runs?search={german('verdict.regression').upper()}")
    expect(phone.locator("tbody .badge")).to_have_text(german("verdict.regression"))
    phone.get_by_role("link", name="Gated").tap()
    on_screen_together(phone.get_by_role("row", name="p50_ms"), MARKUP, "+1792 %")
    expect(phone.locator(".notice")).to_have_count(1)
    assert phone.locator("img").count() == 0
    check_view(phone, "gate")
