"""Signing in, and a host that goes away and comes back."""

import json

from playwright.sync_api import expect

from signallab.wording import wording
from tests.engines import eventually, fixed_port
from tests.hosts import EMULATOR, TOKEN, lab_host, load_on, start
from tests.http_front.page.using import check_view, german, press, sign_in
from tests.made_up_runs import report_of, store


def test_a_shared_address_and_its_language_outlive_signing_in(browse, host):
    store(host.data_dir, "run-12-1.json", report_of(experiment="Shared"))
    page = browse(phone=True, signed_in=False)
    page.goto("/?lang=de#/start")
    page.get_by_label("Token").fill("not the token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text(german("page.token_wrong"))
    check_view(page, "sign-in")
    page.keyboard.type(TOKEN + "\n")
    page.get_by_label("URL").fill("left behind")
    assert page.url == f"{host.url}/?lang=de#/start"
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], cookie["secure"]) == (True, "Lax", True)
    assert TOKEN not in cookie["value"] + page.content() + host.log

    press(page, german("page.sign_out"))
    expect(page.get_by_role("button", name=german("page.sign_in"))).to_be_visible()
    assert (page.context.cookies(), page.evaluate("sessionStorage.length")) == ([], 0)
    sign_in(page, "/api/report?a=run-12-1.json")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Shared")

    arabic = wording("ar").text
    page.goto("/api/report?a=run-13-1.json&lang=ar")
    expect(page.get_by_text(arabic("runs.not_found", name="run-13-1.json"))).to_be_visible()
    check_view(page, "error")
    page.get_by_role("link").tap()
    expect(page.get_by_role("heading", level=1)).to_have_text(arabic("page.now"))
    # Arabic has six plural forms, and a number with its unit keeps its order.
    said = page.evaluate("""async () => {
      const { amount, facts, t } = await import("./page/words.js");
      facts.messages.forms = [..."012345"];
      return [[0, 1, 2, 3, 11, 100].map((count) => t("forms", { count })).join(""), amount(2, "s")];
    }""")
    assert said == ["012345", "\u20682 s\u2069"]


def test_open_views_outlive_a_restart(browse, tmp_path):
    port, services = fixed_port(), tmp_path / "services.json"
    services.write_text(json.dumps({"emulators": [EMULATOR | {"name": "API"}]}))
    page, run = browse(), browse()
    notice = page.get_by_role("status")

    with lab_host(tmp_path, "--start", services, port=port) as host, host.client() as client:
        page.goto(host.url)
        expect(page.get_by_text("started by --start")).to_be_visible()
        page.get_by_role("link", name="API").click()
        expect(page.locator("h1")).to_have_text("API up")
        first = page.url
        [standing] = start(client, "jobs_list")
        job = start(client, "experiment_start", document=load_on(standing.params["local"]))
        run.goto(f"{host.url}/#/run?job={job.id}")
        expect(page.locator("summary").first).to_contain_text("GET /")
        expect(run.locator("h1")).to_contain_text("running")

        host.process.kill()
        expect(notice).to_contain_text("does not answer")
        press(page, "Take down")
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        eventually(lambda: list(host.data_dir.glob("runs/*.json")))

    with lab_host(tmp_path, "--start", services, port=port):
        expect(notice).to_contain_text("is back")
        expect(page.get_by_text("This service was started again.")).to_be_visible()
        expect(page.get_by_text("does not answer")).to_have_count(0)
        expect(page.get_by_text("Nothing has arrived yet.")).to_be_visible()
        assert page.url != first
        expect(run.locator("h1")).to_contain_text("interrupted")

        page.goto(f"{host.url}/#/emulator?job={standing.id}")
        expect(page.get_by_text("no longer knows this service")).to_be_visible()
        page.get_by_role("link", name="See what runs now").click()
        expect(page.get_by_role("link", name="API")).to_be_visible()
