"""Starting a load or an experiment from the page."""

import re

from playwright.sync_api import expect

from signallab.commands.emulators import EmulatorExchanges
from signallab.commands.runs import RunGet
from signallab.commands.saved import ExperimentSave
from tests.engines import PATIENCE_S, document, eventually
from tests.hosts import EMULATOR, TOKEN, start
from tests.http_front.page.firefox import BACKSPACE, END, ENTER, TAB, firefox
from tests.http_front.page.using import check_view, german, press

RATE, SECONDS, THRESHOLDS = map(german, ("chart.rate", "page.seconds", "report.thresholds"))
HEADERS, BODY = german("page.headers"), german("page.body")


def type_in(page, texts):
    for label, text in texts.items():
        page.get_by_label(label, exact=True).fill(text)


def shown_job(page):
    expect(page).to_have_url(re.compile(r"#/run\?job="))
    return int(page.url.rpartition("=")[2])


def test_a_german_load_is_refused_corrected_started_and_come_back_to(phone, remote):
    page = phone
    emulator = start(remote, "emulator_start", emulator=EMULATOR)
    page.goto("/#/start")
    wrong = {RATE: "1.000", SECONDS: "0", HEADERS: "X-Run", THRESHOLDS: "p95<1"}
    type_in(page, {"URL": f"{emulator.params['local']}/", **wrong})
    page.get_by_label(THRESHOLDS).press("Enter")
    expect(page.locator(".refusal")).to_contain_text([f"{label}: " for label in wrong])
    expect(page.get_by_label(RATE)).to_be_focused()
    expect(page.get_by_label(SECONDS)).to_have_accessible_description(re.compile("0,1 bis 86.?400"))
    check_view(page, "start")

    right = {RATE: "2,5", SECONDS: "0,8", HEADERS: "X-Run: 7", THRESHOLDS: "error_rate<0,5"}
    right[BODY] = '{"price": 1.10}'
    type_in(page, right)
    page.get_by_label(german("page.method")).select_option("POST")
    press(page, german("page.start_load"))
    [load] = remote.call(RunGet(shown_job(page), wait_seconds=PATIENCE_S)).loads.values()
    assert (load.planned, load.thresholds[0].value) == (2, 0.5)
    sent = remote.call(EmulatorExchanges(emulator.id)).exchanges[0].data
    assert (sent["method"], sent["body"], sent["headers"]["x-run"]) == ("POST", right[BODY], "7")
    assert sent["headers"]["content-type"] == "application/json"

    page.go_back()
    for label, text in (right | {german("page.method"): "POST"}).items():
        expect(page.get_by_label(label, exact=True)).to_have_value(text)
    expect(page.locator(".refusal")).to_have_count(0)


def test_stages_and_an_experiment_are_started_and_run_again(page, remote):
    emulator = start(remote, "emulator_start", emulator=EMULATOR)
    greeting = document({"type": "log", "message": "Hello, {{who}}"}, params={"who": "you"})
    remote.call(ExperimentSave("hello", greeting, replace=True))
    page.goto("/#/start")
    type_in(page, {"URL": emulator.params["local"]})
    page.get_by_label("Pace").select_option("users")
    expect(page.get_by_label("Users")).to_have_value("10")
    page.get_by_label("Pace").select_option("stages")
    expect(page.get_by_label("Duration")).to_be_hidden()
    type_in(page, {"Stages": "0.2s:20/s, 0.2s:20/s"})
    check_view(page, "start")
    press(page, "Start the load")
    [load] = remote.call(RunGet(shown_job(page), wait_seconds=PATIENCE_S)).loads.values()
    assert load.planned == 6

    page.go_back()
    page.get_by_label("Experiment").select_option("hello")
    type_in(page, {"who": "Ann"})
    press(page, "Start the experiment")
    first = shown_job(page)
    press(page, "Run again")
    expect(page).not_to_have_url(re.compile(f"={first}$"))
    expect(page.get_by_text("Hello, Ann")).to_be_visible()


def test_the_form_works_in_firefox_by_keyboard_alone(host, remote, tmp_path):
    url = start(remote, "emulator_start", emulator=EMULATOR).params["local"]
    with firefox(tmp_path) as tab:

        def wait_for(expression):
            return eventually(lambda: tab.evaluate(expression))

        tab.goto(f"{host.url}/#/start")
        wait_for("document.activeElement.id === 'token'")
        tab.type(TOKEN + ENTER)
        wait_for("document.getElementById('load-url').focus() ?? true")
        erase = END + BACKSPACE * 3
        tab.type(f"{url}{TAB * 3}{erase}2,5{TAB}{erase}0{TAB * 3}error_rate<0,5{ENTER}")
        assert wait_for("document.querySelector('.refusal').textContent").startswith(SECONDS)
        assert tab.evaluate("document.activeElement.id") == "load-seconds"
        tab.type(f"{erase}0,8{ENTER}")
        job_id = int(wait_for("location.hash.split('job=')[1]"))
        [load] = remote.call(RunGet(job_id, wait_seconds=PATIENCE_S)).loads.values()
        assert (load.planned, load.thresholds[0].value) == (2, 0.5)
        tab.back()
        assert wait_for("document.getElementById('load-rate').value") == "2,5"
