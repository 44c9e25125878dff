"""Emulators and relays: Now, and their own views."""

import os
import re
import signal
import socket

import httpx
from playwright.sync_api import expect

from signallab.commands.emulators import EmulatorExchanges
from signallab.commands.relays import NetsimRead, NetsimSetProfile
from signallab.documents.relays import Impairments
from signallab.network.addresses import parse_bind
from signallab.wording import wording
from tests.hosts import EMULATOR, start
from tests.http_front.page.using import MARKUP, check_view, german, press

PAGE = {"headers": {"X-Served-By": "shop"}, "body": '<h1 class="title">Shop</h1>\n' + "x" * 3000}
ROUTES = [
    {"path": "/slow", "responses": [{"delay_ms": 60_000}]},
    {"path": "/page", "responses": [PAGE]},
    {"path": "/*", "responses": [{"body": "done"}]},
]
SHOP = EMULATOR | {"name": MARKUP, "routes": ROUTES}


def relay_to(remote, target, protocol, **more):
    config = {"listen": "127.0.0.1:0", "target": target, "protocol": protocol, "capture": True}
    return start(remote, "netsim_start", config=config | more)


def client_of(job):
    return httpx.Client(base_url=f"http://{job.params['local']}", trust_env=False)


def address_of(job):
    return tuple(parse_bind(job.params["local"]))


def finds(page, text, lines):
    """With this filter, the list has just these lines."""
    page.get_by_role("searchbox").fill(text)
    expect(page.locator("summary")).to_contain_text(lines)
    expect(page.locator("summary")).to_have_count(len(lines))


def test_now_shows_each_services_condition_and_changes_it_only_when_asked(page, phone, remote):
    outage = {"up_ms": 10, "down_ms": 3_600_000}
    start(remote, "emulator_start", emulator=EMULATOR | {"name": "Flaky", "outage": outage})
    emulator = start(remote, "emulator_start", emulator=SHOP)
    relay = relay_to(remote, emulator.params["local"], "tcp", profile={"latency_ms": 250})
    page.goto("/")
    flaky, shop, impaired = (page.locator(".job").nth(place) for place in range(3))
    expect(flaky.locator(".badge")).to_have_text("down by its schedule")
    expect(shop.locator(".badge")).to_have_text("up")
    shop.get_by_role("button", name="Take down").press("Enter")
    expect(shop.locator(".badge")).to_have_text("forced down")
    assert remote.call(EmulatorExchanges(emulator.id)).forced
    check_view(page, "now")
    page.keyboard.press("Enter")  # The button has kept the focus.
    expect(shop.locator(".badge")).to_have_text("up")

    box = page.get_by_label("profile")
    expect(box).to_have_value("latency_ms 250")
    press(page, "Apply")
    box.select_option("lan")
    press(page, "Apply")
    expect(impaired.locator(".badge")).to_have_text("lan")
    phases = remote.call(NetsimRead(relay.id)).phases
    assert [each.profile for each in phases] == ["latency_ms 250", "lan"]
    remote.call(NetsimSetProfile(relay.id, Impairments(offline=True)))
    expect(box).to_have_value("offline")
    assert page.locator("img").count() == 0

    phone.goto("/")
    expect(phone.get_by_text(german("page.in_outage"))).to_be_visible()
    check_view(phone, "now")


def test_an_emulators_list_stays_true_and_loses_nothing(page, remote):
    emulator = start(remote, "emulator_start", emulator=SHOP)
    page.goto(f"/#/emulator?job={emulator.id}")
    lines = page.locator("summary")
    with socket.create_connection(address_of(emulator)) as impatient:
        impatient.sendall(b"GET /slow HTTP/1.1\r\nHost: shop\r\n\r\n")
        expect(lines.locator(".badge")).to_have_text(["under way"])
    expect(lines.locator(".badge")).to_have_text(["client left"])

    press(page, "Pause")
    with client_of(emulator) as client:
        for number in range(150):
            client.post(f"/{number}", headers={"X-Request-Id": f"r-{number}"}, content=MARKUP)
        client.post("/page", content="y" * 70_000)
    expect(page.get_by_text("Paused. Shown: entries from 1 to 1, of 152.")).to_be_visible()
    press(page, "Resume")
    expect(page.get_by_text("Shown: entries from 53 to 152, of 152.")).to_be_visible()
    press(page, "Show older")
    expect(lines).to_have_count(52)
    expect(page.get_by_role("button", name="Show older")).to_be_hidden()
    press(page, "Resume")

    finds(page, "X-Request-ID: R-33", ["POST /33 → done"])
    finds(page, "body", [])
    finds(page, "Client left", ["GET /slow"])
    finds(page, 'class="title"', ["POST /page"])
    lines.press("Enter")
    request, answer = (page.locator(".entry .columns > div").nth(place) for place in range(2))
    expect(request).to_contain_text(re.compile(r"RequestPOST /page\nhost: .*Cut short", re.S))
    expect(answer).to_contain_text(re.compile(r"200\nX-Served-By: shop\n.*</h1>\nx+Cut sh", re.S))
    check_view(page, "emulator")

    press(page, "Stop")
    expect(page.locator("h1 .badge")).to_have_text("stopped")
    expect(page.locator("main button")).to_have_count(0)
    expect(answer).to_contain_text("X-Served-By")
    assert page.locator("img").count() == 0


def test_a_relays_packets_meet_their_fates_on_a_german_phone(phone, remote, udp):
    receiver, target = udp
    relay = relay_to(remote, target, "udp", profile={"latency_ms": 60_000})
    phone.goto(f"/#/relay?job={relay.id}")
    receiver.sendto(b"Late", address_of(relay))
    expect(phone.locator("summary")).to_contain_text(german("term.held"))
    remote.call(NetsimSetProfile(relay.id, Impairments()))
    for number in range(110):
        receiver.sendto(b"Datagram %03d." % number, address_of(relay))
    expect(phone.get_by_text(f"{german('term.bytes')} 1.430")).to_be_visible()
    phone.get_by_role("button", name=german("page.earlier")).tap()
    expect(phone.locator("summary")).to_have_count(11)
    expect(phone.locator("summary").last).to_contain_text(german("term.held"))

    press(phone, german("page.stop"))  # What a relay still holds then, it drops.
    expect(phone.locator("h1 .badge")).to_have_text(german("outcome.stopped"))
    expect(phone.locator("summary").last).to_contain_text(german("term.dropped"))
    finds(phone, "DATAGRAM 109", ["Datagram 109"])
    finds(phone, german("term.dropped").upper(), ["Late"])
    phone.locator("summary").tap()
    check_view(phone, "relay")


def test_http_through_a_relay_reads_as_http_also_in_arabic(browse, remote):
    emulator = start(remote, "emulator_start", emulator=SHOP | {"name": "Shop"})
    relay = relay_to(remote, emulator.params["local"], "tcp")
    with client_of(relay) as client:
        client.get("/page", headers={"X-Request-Id": "r-33"})
    page, arabic = browse(phone=True, locale="ar"), wording("ar").text
    page.goto(f"/#/relay?job={relay.id}")
    finds(page, "x-request-id: R-33", ["GET /page"])
    page.locator("summary").tap()
    expect(page.locator("pre")).to_contain_text(re.compile("^GET /page\n.*X-Request-Id", re.S))
    expect(page.locator("h2")).to_have_text(arabic("page.request"))
    check_view(page, "relay")
    # The addresses keep their order, in a line that runs the other way.
    assert page.locator("h1").evaluate("h1 => getComputedStyle(h1).direction") == "rtl"
    assert page.locator("h1 > bdi").evaluate("name => getComputedStyle(name).direction") == "ltr"

    page.goto(f"/#/emulator?job={emulator.id}")
    expect(page.get_by_text(f"{arabic('term.total')} 1")).to_be_visible()
    page.locator("summary").tap()
    check_view(page, "emulator")


def test_bytes_are_shown_in_hex_and_a_crash_in_the_pages_own_words(page, remote, udp):
    emulator = start(remote, "emulator_start", emulator={"protocol": "udp", "bind": "127.0.0.1:0"})
    udp[0].sendto(b"\xff\x00" * 600, address_of(emulator))
    page.goto(f"/#/emulator?job={emulator.id}")
    expect(page.locator(".columns")).to_contain_text(re.compile("ff 00 ff 00Cut short"))
    os.kill(emulator.pid, signal.SIGKILL)
    expect(page.locator("h1 .badge")).to_have_text("crashed")
    expect(page.locator("main")).to_contain_text(re.compile("Its process died.*SIGKILL"))
    expect(page.locator("main")).not_to_contain_text("job_logs")
