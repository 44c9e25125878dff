"""Stored runs: their list and their trend."""

import json

from playwright.sync_api import expect

from signallab.commands.saved import ExperimentSave
from signallab.problems import problem
from signallab.results.gates import Finding, GateResult
from tests.engines import document
from tests.http_front.page.using import MARKUP, press
from tests.made_up_runs import latencies, load_of, report_of, store
from tests.signallab.exporting.test_evidence import full_load
from tests.test_verdict_fronts import FACTS, OURS, telling_report


def test_a_stored_gate_is_listed_by_its_verdict_and_shows_its_findings(page, host):
    found = Finding(node=MARKUP, metric="p50_ms", a=53, b=1003, change=1792, verdict="regression")
    facts = {"tolerance": 5, "rounds": 6, "seconds": 11, "warnings": [problem("gate.no_pass")]}
    gate = GateResult(verdict="regression", findings=[found], **facts)
    store(
        host.data_dir, "gate-5-0.json", report_of(experiment="Gated", outcome="failed", gate=gate)
    )
    page.goto("/#/runs?search=gate-5-")
    expect(page.locator("tbody .badge")).to_have_text("regression")
    page.get_by_role("link", name="Gated").click()
    expect(page.get_by_role("cell", name="+1792 %")).to_be_visible()
    expect(page.get_by_text("No pass of the journey")).to_be_visible()
    assert page.locator("img").count() == 0


def test_stored_runs_on_a_phone(page, host, remote):
    names = [f"run-{1000 + number}-1.json" for number in range(3)]
    for name, load in zip(names, [load_of(latencies(1))] * 2 + [full_load(MARKUP)], strict=True):
        store(host.data_dir, name, report_of(load, experiment=f"Nightly {MARKUP}"))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/#/runs")

    page.get_by_label("Search").fill("nightly <")
    expect(page.locator("tbody tr")).to_have_count(3)
    page.get_by_role("link", name="Nightly").first.click()
    for figure in ("2,468", "147", "4,990"):  # Of a step, a stream and a delivery.
        expect(page.get_by_role("cell", name=figure)).to_be_visible()
    expect(page.locator("summary").first).to_contain_text(f"{MARKUP} 7 × · 2.5 – 4 s")
    expect(page.locator("summary").last).to_contain_text(f"There is no run “{MARKUP}”")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("img").count() == 0
    with page.expect_download() as download:
        page.get_by_role("link", name="Download JSON").click()
    saved = json.loads(download.value.path().read_bytes())
    assert saved["experiment"] == f"Nightly {MARKUP}"
    page.get_by_role("link", name="Trend").click()
    expect(page.locator("circle")).to_have_count(6)

    greeting = document({"type": "log", "message": "Hello, {{who}}"}, params={"who": "you"})
    remote.call(ExperimentSave("greeting", greeting, replace=True))
    page.get_by_role("link", name="Start").click()
    page.get_by_label("URL").fill("gopher://127.0.0.1/")
    press(page, "Start the load")
    expect(page.get_by_role("alert")).to_contain_text("gopher")
    page.get_by_label("name").select_option("greeting")
    page.get_by_label("who").fill("Ann")
    press(page, "Start the experiment")
    expect(page.get_by_text("Hello, Ann")).to_be_visible()


def test_a_pass_with_failures_says_so_in_its_badge(page, host):
    store(host.data_dir, "run-77-1.json", telling_report())
    page.goto("/#/runs?search=run-77-")
    expect(page.locator("tbody .badge")).to_have_text("passed, 3 % failed")
    page.get_by_role("link", name="Made up").click()
    expect(page.locator("h1 .badge")).to_have_text("passed, 3 % failed")
    for text in (*FACTS, OURS):
        expect(page.get_by_text(text)).to_be_visible()
