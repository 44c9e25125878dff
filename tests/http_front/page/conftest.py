"""The page in a real browser. One Chromium and one lab host, over HTTPS, serve all these tests."""

import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from bench.peers import program
from http_front.sessions import Sessions
from tests.engines import PATIENCE_S
from tests.hosts import TOKEN, lab_host
from tests.signallab.exporting.browser import QUIET

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1100, "height": 800}}
#: Chromium logs each refusal, and each call to a host that a test stopped.
_EXPECTED = re.compile(r"net::ERR_(CONNECTION|EMPTY)|responded with a status of 4(01|22)")


@pytest.fixture(scope="package")
def host(tmp_path_factory, certificates):
    """`remote` and `api` speak to this host here. Its stored runs stay from test to test."""
    with lab_host(tmp_path_factory.mktemp("page"), "--tls-cert", certificates.server) as shared:
        yield shared


# Playwright keeps an event loop running, which must be gone before other folders' tests begin.
@pytest.fixture(scope="package")
def browser():
    chromium = program("chromium")
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        flags = [*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def browse(browser, host):
    """Makes pages, each in a context of its own. They accept every dialog and may log no error.

    `page.goto("/#/runs")` goes to the shared host. The cookie suits any host that has TOKEN.
    """
    errors = []

    def new_page(*, phone=False, locale="en-US", signed_in=True):
        options = {"locale": locale, "base_url": host.url, "ignore_https_errors": True}
        context = stack.enter_context(
            browser.new_context(**options, **(PHONE if phone else DESKTOP))
        )
        if signed_in:
            sessions = Sessions(TOKEN)
            cookie = {"name": sessions.cookie_name, "value": sessions.begin()}
            context.add_cookies([cookie | {"domain": "127.0.0.1", "path": "/"}])
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("dialog", lambda dialog: dialog.accept())
        page.errors = errors
        return page

    with ExitStack() as stack:
        yield new_page
    assert [error for error in errors if not _EXPECTED.search(error)] == []


@pytest.fixture
def page(browse):
    """A desktop's page, in English."""
    return browse()


@pytest.fixture
def phone(browse):
    """A page of 390 px with a touch screen, in German."""
    return browse(phone=True, locale="de-DE")
