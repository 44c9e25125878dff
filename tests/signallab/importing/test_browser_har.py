"""A recording that Chromium made, with all the headers and assets that a browser adds."""

import pytest
from playwright.sync_api import sync_playwright

from bench.peers import program
from tests.signallab.exporting.browser import QUIET
from tests.signallab.importing.bank import PASSWORD, bank

pytestmark = pytest.mark.xdist_group("browser")


def record_a_payment(url, path):
    chromium = program("chromium")
    flags = [*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=flags) as browser,
        browser.new_context(record_har_path=path) as context,
    ):
        page = context.new_page()
        page.goto(f"{url}/login")
        page.fill("[name=name]", "ann")
        page.fill("[name=password]", PASSWORD)
        page.get_by_text("Log in").click()
        page.get_by_text("Pay").click()
        page.wait_for_function("document.title === 'paid'")


def test_a_browsers_login_with_csrf_tokens_replays_for_fifty_users(lab, secrets_dir, tmp_path):
    with bank() as app:
        record_a_payment(app.url, tmp_path / "bank.har")
        result = lab.import_document(tmp_path / "bank.har", users=50, seconds=60)
        assert (result.secrets, result.warnings) == (["PASSWORD"], [])
        (secrets_dir / "PASSWORD").write_text(PASSWORD)
        result.document["nodes"][0]["load"]["count"] = 200  # It ends by a count, not by a clock.
        load = lab.run(result.document).loads["journey"]
    assert (load.failed, load.journeys.completed) == (0, 200)
    # The browser itself made one login and one payment.
    assert (set(app.statuses), app.statuses[303], len(app.payments)) == ({200, 201, 303}, 51, 201)
