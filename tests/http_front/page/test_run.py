"""The view of one run."""

import json
import re
import subprocess

import httpx
from msgspec.structs import replace
from playwright.sync_api import expect

from signallab.results.metrics import MetricResult, MetricSecond
from signallab.results.runs import StepEvent
from signallab.results.series import StepResult
from tests.engines import PATIENCE_S
from tests.hosts import EMULATOR, SIGNALLAB, load_on, start
from tests.http_front.page.using import (
    MARKUP,
    check_fit,
    check_view,
    german,
    on_screen_together,
    press,
    readout,
)
from tests.made_up_runs import report_of, store
from tests.mcp_front.test_events import TOLD, eventful_load
from tests.signallab.exporting.test_evidence import full_load
from tests.signallab.exporting.test_levels import swept_load
from tests.signallab.exporting.test_page import emulator as outages
from tests.signallab.exporting.test_page import relay
from tests.test_verdict_fronts import FACTS, OURS, telling_report


def shop_report():
    """A journey with faults, events, a group, a metric that goes below 0, and a scraped series."""
    eventful = eventful_load()
    rows = [MetricSecond(5, at - 5, at - 5, at + 0.5) for at in range(10)]
    load = replace(
        full_load(MARKUP),
        events=eventful.events,
        scraped=eventful.scraped,
        offered_rps=300,
        groups=[StepResult(step="checkout", sent=40, ok=40, p95_ms=88.5)],
        metrics={"balance": MetricResult(count=50, mean=-3.5, seconds=rows)},
    )
    return report_of(
        load,
        experiment="Shop: Größe 1/2",
        impairments=[relay(("clean", 0, 7500), ("4g", 7500, 9500))],
        emulators=[replace(outages((2000, 4000)), node="db")],
    )


def test_a_commands_own_page_shows_its_run_to_the_end(page, remote, tmp_path):
    emulator = start(remote, "emulator_start", emulator=EMULATOR)
    (tmp_path / "load.json").write_text(json.dumps(load_on(emulator.params["local"])))
    command = [SIGNALLAB, "run", tmp_path / "load.json", "--dashboard", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            page.goto(f"{url}".replace("/#", "/?lang=de#"))
            expect(page.locator("figure").first).to_contain_text("Rate")
            api = url.partition("#")[0] + "api"
            for route in ("start", "run", "invoke/experiment_start"):
                refused = httpx.post(f"{api}/{route}", json={"template": "empty"}, trust_env=False)
                assert refused.json()["code"] in ("api.not_found", "command.unknown")
            press(page, "Stoppen")
            process.communicate(timeout=PATIENCE_S)
        finally:
            process.kill()
    expect(page.get_by_role("status")).to_contain_text("Der Befehl ist beendet")
    expect(page.get_by_role("heading", level=1)).to_contain_text("gestoppt")


def test_a_slow_target_is_still_asked_at_the_rate_and_the_run_can_be_repeated(page, remote):
    slow = EMULATOR | {"routes": [{"path": "/", "responses": [{"delay_ms": 9000}]}]}
    emulator = start(remote, "emulator_start", emulator=slow)
    document = load_on(emulator.params["local"], "Slow target")
    next(node for node in document["nodes"] if "load" in node)["load"]["concurrency"] = 1000
    job = start(remote, "experiment_start", document=document)
    page.goto(f"/#/run?job={job.id}")

    # No request of the latest second can have been answered yet.
    rates = page.get_by_role("slider", name="Rate")
    expect(rates).to_have_attribute("aria-valuetext", re.compile("asked 50, "))
    expect(page.get_by_text(re.compile(r"^1:\d\d left$"))).to_be_visible()
    check_view(page, "run-live")
    page.get_by_role("button", name="Stop").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("stopped")
    expect(page.get_by_role("progressbar")).to_be_hidden()
    expect(page.locator("main :focus")).to_contain_text("Slow target")  # Where the button was.
    press(page, "Run again")
    expect(page.get_by_role("heading", level=1)).to_have_text("Slow target running")


def test_a_run_shows_its_events_groups_and_metrics_and_is_saved_under_its_name(page, host):
    name = store(host.data_dir, "run-79-1.json", shop_report()).name
    page.goto(f"/#/run?name={name}")
    expect(page.locator("ul.events li")).to_have_text(TOLD)
    rates = page.get_by_role("slider", name="Rate")
    expect(rates.locator("text.mark")).to_have_text(["link: 4g", "db: outage", "slow", "recovered"])
    expect(page.get_by_role("row", name="checkout")).to_contain_text("88.5")
    expect(page.get_by_role("row", name="balance")).to_contain_text("-3.5")

    page.get_by_role("slider", name="db_queue").focus()
    for key in ("Home", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(readout(page, "db_queue")).to_have_text("2 sscrape 40")
    expect(readout(page, "balance")).to_have_text("2 sp95 2.5p50 -3")
    expect(readout(page, "Rate")).to_contain_text("db: outageslow")
    check_view(page, "run")

    for kind, held in (("CSV", "metrics.balance.p95"), ("JSON", '"Shop')):
        with page.expect_download() as download:
            page.get_by_role("link", name=f"Download {kind}").click()
        named = rf"Shop-Größe-1-2-2023-11-1\d-\d{{4}}20\.{kind.lower()}"
        assert re.fullmatch(named, download.value.suggested_filename)
        assert held in download.value.path().read_text()

    questions = []
    page.on("dialog", lambda dialog: questions.append(dialog.message))
    press(page, "Delete")
    expect(page.get_by_role("searchbox")).to_be_visible()
    assert "Shop: Größe 1/2 · Nov 1" in questions[0]
    assert not (host.data_dir / "runs" / name).exists()


def test_a_run_its_report_and_a_sweep_can_be_read_on_a_phone(phone, host):
    store(host.data_dir, "run-80-1.json", shop_report())
    phone.goto("/#/run?name=run-80-1.json")
    expect(phone.locator("ul.events")).to_contain_text("6,5 s")
    expect(phone.locator("summary").first).to_contain_text(f"{MARKUP} 7 × · 2,5 – 4 s")
    for figure in ("2.468", "147", "4.990"):  # Of a step, a stream and a delivery.
        expect(phone.get_by_role("cell", name=figure)).to_be_visible()
    assert phone.locator("img").count() == 0
    phone.get_by_role("slider", name="balance").tap(position={"x": 66, "y": 40})
    expect(readout(phone, "balance")).to_have_text("0 sp95 0,5p50 -5")
    on_screen_together(phone.get_by_role("row", name="checkout"), "checkout", "88,5")
    check_fit(phone, "run")

    phone.locator("summary").first.tap()
    report = phone.get_by_role("link", name=german("page.report"))
    report.press("Enter")
    on_screen_together(phone.get_by_role("row", name="checkout"), "checkout", "88,5")
    label = phone.get_by_role("img").get_by_text(german("chart.achieved"))
    assert label.bounding_box()["height"] >= 12
    assert not re.findall(r"\d\.\d+ (?:s|ms|%)", phone.locator("main").inner_text())
    expect(phone.get_by_role("img").first).to_contain_text("balance")
    check_fit(phone, "report")
    with phone.context.new_page() as copy:  # The host forbids scripts in a report, so axe-core too.
        copy.set_viewport_size({"width": 1100, "height": 800})
        copy.set_content(phone.content())
        check_view(copy, "report")

    phone.go_back()  # The report is a document of its own, so this loads the page anew.
    expect(report).to_be_focused()
    expect(phone.locator("details pre").first).to_be_visible()

    store(host.data_dir, "run-78-1.json", report_of(swept_load()))
    phone.goto("/#/run?name=run-78-1.json")
    title, knee = german("report.against_throughput"), german("label.knee")
    expect(phone.get_by_role("slider", name=title)).to_contain_text(f"{knee} 2")
    phone.get_by_role("slider", name=title).tap()
    expect(readout(phone, title)).to_contain_text("users 1ok_rps 100")
    on_screen_together(phone.get_by_role("row", name=knee), knee, "200")
    check_fit(phone, "sweep")


def test_a_pass_with_failures_says_so_and_a_long_runs_steps_page_back(page, host):
    store(host.data_dir, "run-77-1.json", telling_report())
    page.goto("/#/runs?search=run-77-")
    expect(page.locator("tbody .badge")).to_have_text("passed, 3 % failed")
    page.get_by_role("link", name="Made up").click()
    expect(page.locator("h1 .badge")).to_have_text("passed, 3 % failed")
    for text in (*FACTS, OURS):
        expect(page.get_by_text(text)).to_be_visible()

    steps = [StepEvent(node_id="ping", state="passed", detail=f"#{n}") for n in range(130)]
    store(host.data_dir, "run-81-1.json", report_of(steps=steps))
    page.goto("/#/run?name=run-81-1.json")
    expect(page.get_by_text("left out of this page: 30.")).to_be_visible()
    press(page, "Show more")
    expect(page.locator("td.long")).to_have_text([step.detail for step in steps])
