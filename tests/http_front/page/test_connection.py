"""Signing in, and a host that goes away and comes back."""

import json
import re

from playwright.sync_api import expect

from tests.engines import eventually, fixed_port
from tests.hosts import EMULATOR, TOKEN, lab_host
from tests.http_front.page.using import press, sign_in


def seconds_drawn(page):
    return page.locator("figure path.blue").first.get_attribute("d").count("H")


def test_sign_in_run_two_loads_compare_them_and_outlive_a_restart(browse, tmp_path):
    page = browse(signed_in=False)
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
