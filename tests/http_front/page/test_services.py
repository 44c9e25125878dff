"""Emulators and relays: Now, and their own views."""

import httpx
from playwright.sync_api import expect

from signallab.commands.emulators import EmulatorExchanges
from signallab.commands.relays import NetsimRead
from tests.hosts import EMULATOR, start
from tests.http_front.page.using import MARKUP, press


def test_services_are_steered_and_their_traffic_is_filtered(page, host, remote):
    emulator = start(remote, "emulator_start", emulator=EMULATOR | {"name": MARKUP})
    config = {"listen": "127.0.0.1:0", "target": emulator.params["local"], "protocol": "tcp"}
    relay = start(remote, "netsim_start", config=config | {"capture": True})
    page.goto("/")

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
