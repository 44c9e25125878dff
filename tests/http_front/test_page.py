"""The page in a real browser. One Chromium serves all these tests."""

import json
import re
import subprocess

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from bench.peers import program
from signallab.commands.emulators import EmulatorExchanges
from signallab.commands.relays import NetsimRead
from signallab.commands.runs import RunGet
from signallab.commands.saved import ExperimentSave
from signallab.problems import problem
from signallab.results.gates import Finding, GateResult
from tests.engines import PATIENCE_S, document, eventually, fixed_port
from tests.hosts import EMULATOR, SIGNALLAB, TOKEN, lab_host, load_on, start
from tests.made_up_runs import latencies, load_of, report_of, store
from tests.mcp_front.test_events import TOLD, eventful_load
from tests.signallab.exporting.browser import QUIET
from tests.signallab.exporting.test_evidence import full_load
from tests.signallab.exporting.test_levels import swept_load
from tests.test_verdict_fronts import FACTS, OURS, telling_report

pytestmark = pytest.mark.xdist_group("browser")

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        flags = [*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """A page that may log no error, except that a host which a test stopped is out of reach."""
    errors = []
    with browser.new_context(locale="en-US") as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("dialog", lambda dialog: dialog.accept())
        page.errors = errors
        yield page
    assert [error for error in errors if not re.search("net::ERR_(CONNECTION|EMPTY)", error)] == []


def sign_in(page, url):
    page.goto(url)
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def seconds_drawn(page):
    return page.locator("figure path.blue").first.get_attribute("d").count("H")


def test_sign_in_run_two_loads_compare_them_and_outlive_a_restart(page, tmp_path):
    port, services = fixed_port(), tmp_path / "services.json"
    target = f"127.0.0.1:{fixed_port()}"
    services.write_text(json.dumps({"emulators": [EMULATOR | {"bind": target, "name": "API"}]}))
    heading, notice = page.get_by_role("heading", level=1), page.get_by_role("status")

    def begin_a_load():
        page.get_by_role("link", name="Start").click()
        page.get_by_label("URL").fill(f"http://{target}/")
        page.get_by_label("Thresholds").fill("error_rate<50")
        page.get_by_label("Duration").fill("600")
        press(page, "Start the load")
        expect(page.locator("figure path.blue").first).to_have_attribute("d", re.compile("H.*H"))

    with lab_host(tmp_path, "--start", services, port=port) as host:
        sign_in(page, host.url)
        expect(page.get_by_text("started by --start")).to_be_visible()
        [cookie] = page.context.cookies()
        assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
        assert TOKEN not in cookie["value"] + page.url + page.content() + host.log

        begin_a_load()
        sent = page.locator("dd").first
        expect(sent).not_to_have_text(sent.inner_text())
        expect(page.get_by_text("holds so far")).to_be_visible()
        expect(page.get_by_text("Last second")).to_be_visible()
        before = seconds_drawn(page)
        page.reload()
        assert seconds_drawn(page) >= before
        press(page, "Stop")
        expect(heading).to_contain_text("stopped")

        begin_a_load()
        host.process.kill()
        expect(notice).to_contain_text("does not answer")
        eventually(lambda: len(list(host.data_dir.glob("runs/*.json"))) == 2)

    with lab_host(tmp_path, "--start", services, port=port):
        expect(notice).to_contain_text("is back")
        expect(heading).to_contain_text("interrupted")
        page.get_by_role("link", name="Runs").click()
        page.get_by_label(re.compile("^a: ")).last.check()
        page.get_by_label(re.compile("^b: ")).first.check()
        press(page, "Compare")
        expect(page.get_by_role("cell", name="p95_ms")).to_be_visible()
        press(page, "Sign out")
        expect(page.get_by_label("Token")).to_be_visible()
        assert page.context.cookies() == []


def test_services_are_steered_and_their_traffic_is_filtered(page, host, remote):
    emulator = start(remote, "emulator_start", emulator=EMULATOR | {"name": MARKUP})
    config = {"listen": "127.0.0.1:0", "target": emulator.params["local"], "protocol": "tcp"}
    relay = start(remote, "netsim_start", config=config | {"capture": True})
    sign_in(page, host.url)

    press(page, "Take down")
    expect(page.get_by_text("forced down")).to_be_visible()
    assert remote.call(EmulatorExchanges(emulator.id)).forced
    press(page, "Bring up")
    page.get_by_label("profile").select_option("lan")
    press(page, "Apply")
    expect(page.locator(".badge", has_text="lan")).to_be_visible()
    expect(page.get_by_text("forced down")).to_be_hidden()
    assert remote.call(NetsimRead(relay.id)).phases[-1].profile == "lan"

    for view, job in (("emulator", emulator), ("relay", relay)):
        page.goto(f"{host.url}/#/{view}?job={job.id}")
        page.get_by_label("Filter").fill(f"/{view}-wanted")
        for path in ("other", "wanted"):
            url = f"http://{relay.params['local']}/{view}-{path}"
            httpx.post(url, content=MARKUP, trust_env=False)
        entry = page.locator("details", has_text=MARKUP)
        expect(entry).to_contain_text(f"POST /{view}-wanted")
        expect(page.locator("summary", has_text="-other")).to_have_count(0)
        entry.locator("summary").press("Enter")
        expect(entry.locator("pre")).to_be_visible()
        assert page.locator("img").count() == 0


def test_a_stored_gate_is_listed_by_its_verdict_and_shows_its_findings(page, host):
    found = Finding(node=MARKUP, metric="p50_ms", a=53, b=1003, change=1792, verdict="regression")
    facts = {"tolerance": 5, "rounds": 6, "seconds": 11, "warnings": [problem("gate.no_pass")]}
    gate = GateResult(verdict="regression", findings=[found], **facts)
    store(
        host.data_dir, "gate-5-0.json", report_of(experiment="Gated", outcome="failed", gate=gate)
    )
    sign_in(page, f"{host.url}/#/runs?search=gate-5-")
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
    sign_in(page, f"{host.url}/#/runs")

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
    assert "422" in page.errors.pop()
    page.get_by_label("name").select_option("greeting")
    page.get_by_label("who").fill("Ann")
    press(page, "Start the experiment")
    expect(page.get_by_text("Hello, Ann")).to_be_visible()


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


def test_a_pass_with_failures_says_so_in_its_badge(page, host):
    store(host.data_dir, "run-77-1.json", telling_report())
    sign_in(page, f"{host.url}/#/runs?search=run-77-")
    expect(page.locator("tbody .badge")).to_have_text("passed, 3 % failed")
    page.get_by_role("link", name="Made up").click()
    expect(page.locator("h1 .badge")).to_have_text("passed, 3 % failed")
    for text in (*FACTS, OURS):
        expect(page.get_by_text(text)).to_be_visible()


def test_a_load_is_steered_to_its_end_and_its_report_deleted(page, host, remote):
    emulator = start(remote, "emulator_start", emulator=EMULATOR)
    job = start(remote, "experiment_start", document=load_on(emulator.params["local"]))
    sign_in(page, f"{host.url}/#/run?job={job.id}")
    page.get_by_label("rate", exact=True).fill("80")
    press(page, "Apply")
    eventually(lambda: remote.call(RunGet(job.id)).loads["http"].planned > 50 * 120)
    press(page, "Stop")
    expect(page.get_by_role("heading", level=1)).to_contain_text("stopped")
    report = host.data_dir / "runs" / remote.call(RunGet(job.id)).name
    assert report.exists()
    press(page, "Delete")
    expect(page.get_by_label("Search")).to_be_visible()
    assert not report.exists()


def test_a_sweep_shows_its_levels_and_its_knee(page, host):
    store(host.data_dir, "run-78-1.json", report_of(swept_load()))
    sign_in(page, f"{host.url}/#/run?name=run-78-1.json")
    expect(page.get_by_role("img", name="Latency against throughput")).to_contain_text("Knee 2")
    expect(page.get_by_role("row", name="Knee")).to_contain_text("200")


def test_a_loads_events_are_told_and_marked_with_what_moved(page, host):
    store(host.data_dir, "run-79-1.json", report_of(eventful_load()))
    sign_in(page, f"{host.url}/#/run?name=run-79-1.json")
    expect(page.locator("ul.events li")).to_have_text(TOLD)
    moved = page.get_by_role("img", name="db_queue")
    expect(moved.locator("path.span")).to_have_text(["slow", "recovered"])
